"""A page's characters, joined into lines in the order they are drawn, without those that a clip hides."""

import ctypes
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Matrix

from faraday.taskgen.box import Box, height, hull

raw = pdfium.raw

_ASCENT = 0.7  # of a font's size
_WIDEST_SPACE = 1.5  # of a font's size
_LEAST_LINE_NUMBERS = 7
_NEGATED = str.maketrans("∈∋=≡⊂⊃⊆⊇≤≥∼≈→", "∉∌≠≢⊄⊅⊈⊉≰≱≁≉↛")
_POWER = "\n"  # stands before what may be an exponent, since no word holds one
_EXPONENT = re.compile(rf" ?{_POWER}(?=[-−–]? ?\d)")
_LABEL = re.compile(r"(?i)(fig\.?|figure|table) ?\d+:")


@dataclass(frozen=True)
class Placement:
    """Where a text object can show. A clip hides the rest, as in a graphic cropped from a larger page."""

    included: bool  # drawn by a form, as the text of an included graphic is
    window: Box  # where it can show, in the page's own coordinates


def place_text(page: pdfium.PdfPage) -> dict[int, Placement]:
    """The placement of each text object, by its address."""
    items = (raw.FPDFPage_GetObject(page.raw, index) for index in range(raw.FPDFPage_CountObjects(page.raw)))
    return dict(_place(items, Matrix(), Placement(False, Box(*page.get_bbox()))))


def _place(items: Iterator[Any], to_page: Matrix, outer: Placement) -> Iterator[tuple[int, Placement]]:
    for item in items:
        kind = raw.FPDFPageObj_GetType(item)
        if kind not in (raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_FORM):
            continue
        window = outer.window
        for clip in _clips(item):
            window &= clip.through(to_page)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            yield ctypes.addressof(item.contents), Placement(outer.included, window)
            continue
        raw.FPDFPageObj_GetMatrix(item, own := raw.FS_MATRIX())
        inner = (
            raw.FPDFFormObj_GetObject(item, index) for index in range(raw.FPDFFormObj_CountObjects(item))
        )
        matrix = Matrix(own.a, own.b, own.c, own.d, own.e, own.f) @ to_page
        yield from _place(inner, matrix, Placement(True, window))


def _clips(item: Any) -> Iterator[Box]:
    clip, x, y = raw.FPDFPageObj_GetClipPath(item), ctypes.c_float(), ctypes.c_float()
    for path in range(raw.FPDFClipPath_CountPaths(clip)):
        points = [
            (x.value, y.value)
            for index in range(raw.FPDFClipPath_CountPathSegments(clip, path))
            if raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path, index), x, y)
        ]
        if points:
            yield Box.around(points)


@dataclass(frozen=True, eq=False)
class Line:
    """Words on one baseline with no wide gap, so that each cell of a table is a line of its own."""

    text: str
    box: Box
    baseline: float
    size: float
    turn: int  # degrees clockwise by which to turn the page to read it, to the nearest 90
    order: int  # of drawing
    included: bool  # drawn by a form, as the text of an included graphic is
    typed: str  # the text with its powers of numbers marked: 10^4, where `text` has 104


def read_lines(
    text: pdfium.PdfTextPage, to_display: Matrix, placements: dict[int, Placement]
) -> tuple[list[Line], set[Line]]:
    """The page's lines, and apart from them any numbers with which its margins count them."""
    words = list(_words(text, to_display, placements))
    numbers = _line_numbers(words)
    words = [word for word in words if word not in numbers]
    runs: list[list[Line]] = []
    for index, word in enumerate(words):
        label = word.text[0] in "FT" and _LABEL.match(" ".join(w.text for w in words[index : index + 2]))
        if runs and _continues(runs[-1], word, 0.7 if label else _WIDEST_SPACE):
            runs[-1].append(word)
        else:
            runs.append([word])
    return [_join(run) for run in runs], numbers


def _line_numbers(words: list[Line]) -> set[Line]:
    upright = [word for word in words if not word.turn]
    if not (prose := [word.box for word in upright if word.text.isalpha()]):
        return set()
    text, found = hull(prose), set()
    numbers = sorted((w for w in upright if w.text.isdecimal() and len(w.text) < 6), key=lambda w: w.baseline)
    for margin in ([w for w in numbers if w.box.x1 < text.x0], [w for w in numbers if w.box.x0 > text.x1]):
        steps = sum(int(lower.text) - int(upper.text) == 1 for upper, lower in pairwise(margin))
        if steps >= max(_LEAST_LINE_NUMBERS, 0.8 * len(margin)) and _is_beside_prose(margin, upright):
            found.update(margin)
    return found


def _is_beside_prose(numbers: list[Line], words: list[Line]) -> bool:
    """Unlike the labels of a heat map's rows, on a page that the figure has to itself."""
    top, bottom = numbers[0].baseline, numbers[-1].baseline
    return (
        sum(top < word.baseline < bottom and word.text.isalpha() and not word.included for word in words)
        >= 30
    )


def _continues(run: list[Line], word: Line, space: float) -> bool:
    first, last = run[0], run[-1]
    if (word.turn, word.included) != (last.turn, last.included):
        return False
    size = max(first.size, last.size, word.size)
    if word.turn:
        return word.box.grown(0.6 * size).touches(last.box)
    level = min(abs(word.baseline - first.baseline), abs(word.baseline - last.baseline)) < 0.6 * size
    return level and word.box.x0 > last.box.x0 - size and word.box.x0 - last.box.x1 < space * size


def _join(words: list[Line]) -> Line:
    # By letter, so that subscripts and symbols don't count for much.
    sizes = sorted(word.size for word in words for _ in word.text)
    baselines = sorted(word.baseline for word in words for _ in word.text)
    return Line(
        " ".join(word.text for word in words),
        hull(word.box for word in words),
        baselines[len(baselines) // 2],
        sizes[len(sizes) * 2 // 3],
        words[0].turn,
        words[0].order,
        words[0].included,
        _EXPONENT.sub("^", " ".join(word.typed for word in words)).replace(_POWER, ""),
    )


def _words(text: pdfium.PdfTextPage, to_display: Matrix, placements: dict[int, Placement]) -> Iterator[Line]:
    raw, handle = pdfium.raw, text.raw
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
    a, b, c, d, e, f = to_display.shorthand
    for start, letters, (x0, y0, x1, y1) in _spellings(text):
        owner = ctypes.c_void_p.from_buffer(raw.FPDFText_GetTextObject(handle, start)).value
        if placement := placements.get(owner or 0):
            if (shown := placement.window & Box(x0, y0, x1, y1)).empty:
                continue
            x0, y0, x1, y1 = shown
        xs, ys = (a * x0 + c * y0 + e, a * x1 + c * y1 + e), (b * x0 + d * y0 + f, b * x1 + d * y1 + f)
        box = Box(min(xs), min(ys), max(xs), max(ys))
        raw.FPDFText_GetCharOrigin(handle, start, x, y)
        raw.FPDFText_GetMatrix(handle, start, matrix)
        baseline = b * x.value + d * y.value + f
        angle = math.atan2(b * matrix.a + d * matrix.b, a * matrix.a + c * matrix.b)
        turn = round(-math.degrees(angle) / 90) * 90 % 360
        size = abs(raw.FPDFText_GetFontSize(handle, start)) * math.hypot(matrix.c, matrix.d)
        tall = box.x1 - box.x0 if turn % 180 else height(box)
        if not tall / 4 < size < max(20, 4 * tall):  # Type 3 fonts state any size they like
            size = max(tall / 2 if turn else baseline - box.y0, tall / 2, 1) / _ASCENT
        included = bool(placement and placement.included)
        yield Line(letters.replace(_POWER, ""), box, baseline, size, turn, start, included, letters)


def _is_exponent(letter: str, box: Box, digit: Box) -> bool:
    """Whether a letter is set small and high, just after a digit. Here y grows upwards."""
    tall, rise = digit.y1 - digit.y0, box.y0 - digit.y0
    if not (-0.1 * tall < box.x0 - digit.x1 < 0.6 * tall and rise < 1.3 * tall):
        return False
    if letter in "-−–":
        return rise > 0.65 * tall
    return letter.isdecimal() and rise > 0.3 * tall and box.y1 - box.y0 < 0.9 * tall


def _codes(text: pdfium.PdfTextPage) -> dict[int, int]:
    """Each character's code by its index. TeX draws ∉ as ∈ with a slash over it, and those become one."""
    codes = {index: raw.FPDFText_GetUnicode(text.raw, index) for index in range(text.count_chars())}
    for index in [index for index, code in codes.items() if code in _NEGATED]:
        for other in range(index - 3, index + 4):
            is_slash = codes.get(other) in (ord("/"), 0x338)
            if is_slash and Box(*text.get_charbox(other)).centre.within(Box(*text.get_charbox(index))):
                codes[index] = _NEGATED[codes[index]]
                del codes[other]
                break
    return codes


def _spellings(text: pdfium.PdfTextPage) -> Iterator[tuple[int, str, tuple[float, float, float, float]]]:
    """Each word's first index, its letters, and its box in the page's own coordinates."""
    handle, box_at = text.raw, pdfium.raw.FPDFText_GetCharBox
    left, right, bottom, top = (ctypes.c_double() for _ in range(4))
    start, letters, x0, y0, x1, y1 = 0, "", 0.0, 0.0, 0.0, 0.0
    digit = None  # the last letter's box, if it was a digit
    for index, code in _codes(text).items():
        if space := code in (10, 13, 32, 160):
            apart = True
        else:
            box_at(handle, index, left, right, bottom, top)
            a, b, c, d = left.value, bottom.value, right.value, top.value
            apart = a > x1 + 6 or c < x0 - 6 or b > y1 + 6 or d < y0 - 6
        if letters and (apart or letters[-1] == "\x02"):  # PDFium's hyphen at the end of a line
            yield start, letters, (x0, y0, x1, y1)
            letters = ""
        if space:
            continue
        if letters:
            x0, y0, x1, y1 = min(x0, a), min(y0, b), max(x1, c), max(y1, d)
        else:
            start, x0, y0, x1, y1 = index, a, b, c, d
        letter = chr(code) if code <= 0x10FFFF else "\ufffd"
        letters += _POWER + letter if digit and _is_exponent(letter, Box(a, b, c, d), digit) else letter
        digit = Box(a, b, c, d) if letter.isdecimal() else None
    if letters:
        yield start, letters, (x0, y0, x1, y1)
