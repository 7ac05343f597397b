"""Verifies a redaction from the saved bytes. PDFium reads them, so the redactor isn't taken on trust."""

import ctypes
import io
import math
import re
import unicodedata

import numpy as np
import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Matrix, Name
from scipy import ndimage

from faraday.envs.replication.paper import page_text
from faraday.errors import FaradayError
from faraday.taskgen.box import Box, display_matrix
from faraday.taskgen.content.figure_mask import MARGIN
from faraday.taskgen.content.program import Objects, fingerprint
from faraday.taskgen.content.sanitize import dictionaries
from faraday.taskgen.redact import Redaction

_SCALE = 2  # pixels a point, on the figure's page
_OTHER_SCALE = 0.5
_NOISE = 24  # of 255: anti-aliasing and JPEG decoders differ by less
_GRAIN = 64  # of 255: a scan's paper and lighting vary by less
_SCAN = 0.5  # of the page's area: an image that is a picture of the page
_MAX_PIXELS = 50_000_000  # in one rendering

_DRIFT = 0.05  # points


class Checker:
    """Checks redactions of one paper, and remembers what it has proved of the parts that they share."""

    def __init__(self, paper: bytes) -> None:
        self._paper = paper
        with pikepdf.open(io.BytesIO(paper)) as pdf:
            # Each page's index, with the digests of the forms in which it is known to look as it did.
            self._sound = set(enumerate(map(Objects(pdf).page_digest, pdf.pages)))
        self._fingerprints: dict[bytes, str] = {}

    def check(self, redaction: Redaction, page: int, box: Box, caption: str) -> None:
        """Raise, with the reason, unless the figure is gone and all else is as it was."""
        with (
            pdfium.PdfDocument(self._paper) as before,
            pdfium.PdfDocument(redaction.pdf) as after,
            pikepdf.open(io.BytesIO(redaction.pdf)) as pdf,
        ):
            if not len(before) == len(after) == len(pdf.pages):
                raise FaradayError("the number of pages changed. The PDF may be damaged")
            old, new = before[page - 1], after[page - 1]
            _check_caption(old, new, caption)
            check_picture(old, new, box, redaction)
            _check_objects(new, box)
            _check_characters(old, new, box, redaction.cropped)
            objects = Objects(pdf)
            for index, other in enumerate(pdf.pages):
                if index != page - 1 and (key := (index, objects.page_digest(other))) not in self._sound:
                    if not same_page(before[index], after[index]):
                        raise FaradayError(f"removing the figure would change page {index + 1}")
                    self._sound.add(key)
            self._check_file(pdf, objects, redaction.banned)

    def _check_file(self, pdf: pikepdf.Pdf, objects: Objects, banned: frozenset[str]) -> None:
        if "/Prev" in pdf.trailer:
            raise FaradayError("an earlier revision stays in the file")
        for item in dictionaries(pdf, ("/Thumb", "/EmbeddedFile")):
            if "/Thumb" in item or item.get("/Type") == "/EmbeddedFile":
                raise FaradayError("a thumbnail or an attachment stays in the file")
        for item in pdf.objects if banned else []:
            if isinstance(item, pikepdf.Stream) and item.get("/Subtype") in (Name.Image, Name.Form):
                if (digest := objects.stream_digest(item)) not in self._fingerprints:
                    self._fingerprints[digest] = fingerprint(item)
                if self._fingerprints[digest] in banned:
                    raise FaradayError(
                        "a graphic of the figure stays in the file, since something else uses it"
                    )


def _check_caption(old: pdfium.PdfPage, new: pdfium.PdfPage, caption: str) -> None:
    def letters(text: str) -> str:
        return re.sub(r"\W", "", unicodedata.normalize("NFKC", text)).casefold()

    whole, before, after = letters(caption), letters(page_text(old)), letters(page_text(new))
    # A few words may as well be the plot's title.
    if len(whole) >= 20 and any(end in before and end not in after for end in (whole[:40], whole[-40:])):
        raise FaradayError("the box takes in the caption, which must stay in the paper. Make the box smaller")


def _to_display(page: pdfium.PdfPage) -> Matrix:
    return display_matrix(Box(*page.get_bbox()), page.get_rotation())


def _check_objects(page: pdfium.PdfPage, box: Box) -> None:
    """Refuse what stays in the box without showing: covered, white or transparent marks, and empty fills."""
    matrices = [_to_display(page)]
    for item in page.get_objects(max_depth=64):
        del matrices[item.level + 1 :]
        if item.type == pdfium.raw.FPDF_PAGEOBJ_FORM:
            matrices.append(Matrix(*item.get_matrix().get()) @ matrices[-1])
        elif (place := Box(*item.get_bounds()).through(matrices[-1])).within(box):
            raise FaradayError(f"an object of the figure stays in the file, at {place}")


def _characters(page: pdfium.PdfPage) -> set[tuple[str, Box]]:
    """A page's characters and their boxes. PDFium is called directly, since a page has thousands."""
    text, found = page.get_textpage(), set()
    left, right, bottom, top = (ctypes.c_double() for _ in range(4))
    for index in range(text.count_chars()):
        character = chr(pdfium.raw.FPDFText_GetUnicode(text.raw, index))
        # PDFium guesses at spaces and at hyphens from the neighbours, which may have gone.
        if character > " " and character != "-" and not pdfium.raw.FPDFText_IsGenerated(text.raw, index):
            pdfium.raw.FPDFText_GetCharBox(text.raw, index, left, right, bottom, top)
            found.add((character, Box(left.value, bottom.value, right.value, top.value)))
    return found


def _check_characters(old: pdfium.PdfPage, new: pdfium.PdfPage, box: Box, cropped: tuple[Box, ...]) -> None:
    """Refuse what a picture can't show: shifts of under a pixel, and the unseen text layer of a scan."""
    after, matrix = _characters(new), _to_display(new)
    inside = box.grown(-MARGIN).through(matrix.inverse())
    for character, place in after:
        if place.within(inside):
            raise FaradayError(f"text stays in the box ({character!r} at {place.through(matrix)})")
    if _to_display(old) != matrix:
        raise FaradayError("the page's edges would move. The PDF may be damaged")
    free = [area.grown(MARGIN).through(matrix.inverse()) for area in (box, *cropped)]
    for character, place in _characters(old) - after:
        if any(place.touches(area) for area in free):
            continue
        if not any(other == character and math.dist(place, there) < _DRIFT for other, there in after):
            raise FaradayError(
                f"text outside the box would move or go ({character!r} at {place.through(matrix)})"
            )


def check_picture(old: pdfium.PdfPage, new: pdfium.PdfPage, box: Box, redaction: Redaction) -> None:
    """Raise unless the box is now blank and the rest of the page looks as it did."""
    # At half a JPEG's size or less, PDFium decodes it roughly, and it wouldn't match its lossless copy.
    finer = int(redaction.jpeg_scale / 2 / _SCALE) + 1
    finer = max(1, min(finer, int(math.sqrt(_MAX_PIXELS / math.prod(old.get_size())) / _SCALE)))
    before, after = (_picture(page, _SCALE, finer) for page in (old, new))
    inside = _pixels(box.grown(-MARGIN))
    if _ink(before[_pixels(box)]) is None:
        raise FaradayError("the box holds nothing. Its origin is the top left of the page, and y runs down")
    if (ink := _ink(after[inside])) is not None:
        left = ink.through(Matrix().translated(box.x0 + MARGIN, box.y0 + MARGIN))
        culprits = [mark for mark in redaction.crossing if mark.grown(1).touches(left)] or [left]
        raise FaradayError(
            f"the box cuts through text or a drawing at {min(culprits, key=lambda mark: mark.area)}. "
            "Move its edge to take that in or leave it out"
        )
    changed = _differs(before, after)
    # Overwriting pixels always empties the box, so look for ink that runs on beyond its edge.
    for image in redaction.cut_images:
        background = _background(after[inside])
        if image.area >= _SCAN * math.prod(old.get_size()):
            cut = _ink_crossing(before, background, box)
        else:
            on_edge = changed.copy()
            on_edge[_pixels(box.grown(-1))] = False
            area = _pixels(image & box.grown(MARGIN))
            cut = bool(_differs(after[area], background).any() and on_edge[area].any())
        if cut:
            raise FaradayError(
                f"the box cuts through the picture at {image}. Move its edges onto blank space"
            )
    changed[_pixels(box.grown(MARGIN + 1))] = False
    if changed.any():
        changed &= ~_shifted_letters(new, before, after)
    if (place := _extent(changed)) is not None:
        raise FaradayError(f"the page would change outside the box, at {place}. Make the box take that in")


def same_page(old: pdfium.PdfPage, new: pdfium.PdfPage) -> bool:
    # Without annotations, since the icons of attached files are meant to go.
    before, after = (_picture(page, _OTHER_SCALE, annotations=False) for page in (old, new))
    return before.shape == after.shape and not _differs(before, after).any()


def _ink_crossing(scan: np.ndarray, background: np.ndarray, box: Box) -> bool:
    """Whether a stroke runs from a point inside the box to 1.5 outside. Dust and grain don't."""
    ink = np.pad(_differs(scan, background, _GRAIN), 3)
    rows, columns = _pixels(box)
    around = ink[rows.start : rows.stop + 6, columns.start : columns.stop + 6]
    for side in (around, around[::-1], around.T, around.T[::-1]):
        reached = side[0]
        for line in side[1:5]:
            reached = line & (np.convolve(reached, [1, 1, 1], "same") > 0)
        if reached.any():
            return True
    return False


def _pixels(box: Box) -> tuple[slice, slice]:
    x0, y0, x1, y1 = (max(0, math.ceil(edge * _SCALE)) for edge in box)
    return slice(y0, y1), slice(x0, x1)


def _picture(page: pdfium.PdfPage, scale: float, finer: int = 1, annotations: bool = True) -> np.ndarray:
    """Render a page as rows, columns and three colours, averaged from one `finer` times as large."""
    bitmap = page.render(scale * finer, draw_annots=annotations)
    picture: np.ndarray = np.asarray(bitmap.to_pil().reduce(finer)) if finer > 1 else bitmap.to_numpy()
    return picture[..., :3]


def _differs(one: np.ndarray, other: np.ndarray, noise: int = _NOISE) -> np.ndarray:
    apart = np.maximum(one, other) - np.minimum(one, other) > noise
    mask: np.ndarray = apart[..., 0] | apart[..., 1] | apart[..., 2]  # ten times as fast as any()
    return mask


def _shifted_letters(page: pdfium.PdfPage, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The pixels of letters that look the same to within a pixel.

    PDFium draws a letter at the nearest third of a pixel, and may round it either way. Its true place is
    checked with the characters.
    """
    shifted, matrix = np.zeros(before.shape[:2], bool), _to_display(page)
    for _, place in _characters(page):
        shifted[_pixels(place.through(matrix).grown(1))] = True
    for one, other in ((before, after), (after, before)):
        bounds = (bound(other, (3, 3, 1)) for bound in (ndimage.minimum_filter, ndimage.maximum_filter))
        shifted &= ~_differs(one, one.clip(*bounds), _GRAIN)
    return shifted


def _background(picture: np.ndarray) -> np.ndarray:
    colour: np.ndarray = np.median(picture[::4, ::4], axis=(0, 1)).astype(np.uint8)
    return colour


def _ink(picture: np.ndarray) -> Box | None:
    """Where a picture differs from its background."""
    return _extent(_differs(picture, np.tile(_background(picture), (picture.shape[1], 1))))


def _extent(mask: np.ndarray) -> Box | None:
    xs, ys = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return Box(*(float(x) / _SCALE for x in (xs[0], ys[0], xs[-1], ys[-1]))) if len(xs) else None
