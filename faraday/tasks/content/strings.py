"""Where a program's strings land. PDFium knows the fonts, so it sets the text and we read off the result."""

import io
from dataclasses import dataclass
from itertools import zip_longest

import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Array, Dictionary, Matrix, Name

from faraday.tasks.box import Box
from faraday.tasks.content.program import TEXT_MOVES, Instruction, Program, instruction

_NEW_LINE = TEXT_MOVES | {"BT", "ET"}
_TEXT_STATE = _NEW_LINE | {"q", "Q", "cm", "Tf", "Tc", "Tw", "Tz", "TL", "Ts"}


@dataclass(frozen=True)
class String:
    ink: Box  # in the program's own coordinates
    advance: float | None  # to the next string in thousandths of the font size, if that one follows on


def measure_strings(program: Program) -> dict[int, dict[int, String]]:
    """By the index of the TJ instruction, then by place in its array."""
    if "TJ" not in program.operators:
        return {}
    probe, places = _tag_strings(program)
    with pdfium.PdfDocument(probe) as document:
        found = [
            (
                places[pdfium.raw.FPDFPageObj_GetMarkedContentID(text)],
                Box(*text.get_bounds()),
                Matrix(*text.get_matrix().get()),
                text.get_font_size(),
            )
            for text in document[0].get_objects(max_depth=1)
        ]
    strings: dict[int, dict[int, String]] = {}
    for ((index, part, line), ink, matrix, size), following in zip_longest(found, found[1:]):
        advance = None
        if following and following[0][2] == line and size and matrix.a * matrix.d != matrix.b * matrix.c:
            advance = matrix.inverse().transform((following[2].e, following[2].f))[0] / size * 1000
        strings.setdefault(index, {})[part] = String(ink, advance)
    return strings


def _tag_strings(program: Program) -> tuple[bytes, list[tuple[int, int, int]]]:
    """A PDF of the text alone with each string numbered, and for each number (instruction, part, line)."""
    steps: list[Instruction] = []
    places: list[tuple[int, int, int]] = []
    line = 0
    for index, operator in enumerate(program.operators):
        if operator in _TEXT_STATE:
            steps.append(program.instructions[index])
            line += operator in _NEW_LINE
        elif operator == "TJ":
            for part, item in enumerate(program.operands(index)[0]):
                steps.append(instruction("BDC", Name.Span, Dictionary(MCID=len(places))))
                steps += [instruction("TJ", Array([item])), instruction("EMC")]
                places.append((index, part, line))
    fonts = program.pdf.make_indirect(program.resources.get("/Font", Dictionary()))
    with pikepdf.new() as pdf:
        page = pdf.add_blank_page()
        page.Contents = pdf.make_stream(pikepdf.unparse_content_stream(steps))
        page.Resources = Dictionary(Font=pdf.copy_foreign(fonts))
        pdf.save(file := io.BytesIO(), compress_streams=False)
    return file.getvalue(), places
