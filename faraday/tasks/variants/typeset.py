"""From a PDF to its text, and from text to a new PDF, which shares no object with the old one."""

import io
import textwrap
import unicodedata
from functools import cache
from pathlib import Path

import matplotlib.style
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font

from faraday.envs.replication.paper import MAX_PAGE_SIDE, page_text
from faraday.tasks.variants.edits import PAGE_BREAK

# Matplotlib ships this font, so every machine sets the same characters.
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
_WIDTH, _HEIGHT, _MARGIN = 612, 792, 40  # points
_SIZE, _LEADING = 7, 10
_LINE_CHARS = 135


def text_of(paper: bytes) -> str:
    with pdfium.PdfDocument(paper) as document:
        return PAGE_BREAK.join(page_text(page).replace(PAGE_BREAK, "\n") for page in document)


def printable(text: str) -> str:
    """The text in characters that the font has. One with no equivalent becomes U+FFFD."""
    return "".join(map(_printable, text))


def typeset(text: str) -> bytes:
    """A page for each page of the text, as long as it needs to be."""
    font, file = FontProperties(fname=_FONT, size=_SIZE), io.BytesIO()
    undated = {"CreationDate": None, "Creator": None, "Producer": None}
    with matplotlib.style.context(["default", {"pdf.fonttype": 42}]), PdfPages(file, metadata=undated) as pdf:
        for page in printable(text).split(PAGE_BREAK):
            lines = [part for line in page.split("\n") for part in _wrapped(line)]
            height = min(max(_HEIGHT, 2 * _MARGIN + _LEADING * len(lines)), MAX_PAGE_SIDE)
            leading = min(_LEADING, (height - 2 * _MARGIN) / len(lines))
            sheet = Figure((_WIDTH / 72, height / 72))
            for number, line in enumerate(lines, 1):
                y = 1 - (_MARGIN + number * leading) / height
                sheet.text(_MARGIN / _WIDTH, y, line, fontproperties=font, parse_math=False)
            pdf.savefig(sheet)
    return file.getvalue()


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, _LINE_CHARS, break_on_hyphens=False) or [""]


@cache
def _printable(character: str) -> str:
    if character in ("\n", PAGE_BREAK):
        return character
    if character.isspace():
        return " "
    # Ligatures and mathematical italics are spelled out, so that a search finds them. Superscripts stay.
    is_styled = unicodedata.decomposition(character).startswith(("<font>", "<compat>"))
    plain = unicodedata.normalize("NFKC", character) if is_styled else character
    return "".join(c if ord(c) in _characters() and c.isprintable() else "\ufffd" for c in plain)


@cache
def _characters() -> frozenset[int]:
    return frozenset(FT2Font(str(_FONT)).get_charmap())
