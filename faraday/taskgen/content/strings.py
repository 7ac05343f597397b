"""Where a program's strings land. PDFium knows the fonts, so it sets the text and we read off the result."""

import ctypes
import io
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Dictionary

from faraday.taskgen.box import Box
from faraday.taskgen.content.program import TEXT_MOVES, Program

_NEW_LINE = TEXT_MOVES | {"BT", "ET"}
_TEXT_STATE = _NEW_LINE | {"q", "Q", "cm", "Tf", "Tc", "Tw", "Tz", "TL", "Ts"}


class String(NamedTuple):
    ink: Box  # in the program's own coordinates
    advance: float | None  # to the next string in thousandths of the font size, if that one follows on


def measure_strings(program: Program) -> dict[int, dict[int, String]]:
    """Each string's ink and advance, by its TJ instruction's index and its place in that array."""
    if "TJ" not in program.operators:
        return {}
    probe, places = _tag_strings(program)
    with pdfium.PdfDocument(probe) as document:
        found = [
            (places[number], ink, matrix, size) for number, ink, matrix, size in _set_strings(document[0])
        ]
    strings: dict[int, dict[int, String]] = {}
    for ((index, part, line), ink, matrix, size), following in zip_longest(found, found[1:]):
        advance = None
        a, b, c, d, x, y = matrix
        if following and following[0][2] == line and size and a * d != b * c:
            *_, next_x, next_y = following[2]
            advance = ((next_x - x) * d - (next_y - y) * c) / (a * d - b * c) / size * 1000
        strings.setdefault(index, {})[part] = String(ink, advance)
    return strings


def _set_strings(page: pdfium.PdfPage) -> Iterator[tuple[int, Box, tuple[float, ...], float]]:
    """Each string's number, ink, matrix and font size. PDFium is called directly, as a page has thousands."""
    left, bottom, right, top, size = (ctypes.c_float() for _ in range(5))
    m = pdfium.raw.FS_MATRIX()
    for index in range(pdfium.raw.FPDFPage_CountObjects(page.raw)):
        text = pdfium.raw.FPDFPage_GetObject(page.raw, index)
        if not (
            pdfium.raw.FPDFPageObj_GetBounds(text, left, bottom, right, top)
            and pdfium.raw.FPDFPageObj_GetMatrix(text, m)
            and pdfium.raw.FPDFTextObj_GetFontSize(text, size)
        ):
            raise pdfium.PdfiumError("a string can't be measured")
        number = pdfium.raw.FPDFPageObj_GetMarkedContentID(text)
        ink = Box(left.value, bottom.value, right.value, top.value)
        yield number, ink, (m.a, m.b, m.c, m.d, m.e, m.f), size.value


def _tag_strings(program: Program) -> tuple[bytes, list[tuple[int, int, int]]]:
    """A PDF of the text alone with each string numbered, and for each number (instruction, part, line)."""
    steps: list[bytes] = []
    places: list[tuple[int, int, int]] = []
    line = 0
    for index, operator in enumerate(program.operators):
        if operator in _TEXT_STATE:
            steps.append(program.instructions[index])
            line += operator in _NEW_LINE
        elif operator == "TJ":
            for part, item in enumerate(program.items(index)):
                if item.startswith((b"(", b"<")):
                    steps.append(b"/Span <</MCID %d>> BDC [%s] TJ EMC" % (len(places), item))
                    places.append((index, part, line))
                else:
                    steps.append(b"[%s] TJ" % item)
    fonts = program.pdf.make_indirect(program.resources.get("/Font", Dictionary()))
    with pikepdf.new() as pdf:
        page = pdf.add_blank_page()
        page.Contents = pdf.make_stream(b"\n".join(steps))
        page.Resources = Dictionary(Font=pdf.copy_foreign(fonts))
        pdf.save(file := io.BytesIO(), compress_streams=False)
    return file.getvalue(), places
