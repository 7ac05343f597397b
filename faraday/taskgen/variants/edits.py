"""Edits to a paper's text, and from that text to a new PDF which shares no object with the original."""

import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import matplotlib.style
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from pydantic import BaseModel, Field

from faraday.envs.replication.paper import MAX_PAGE_SIDE, page_text

PAGE_BREAK = "\f"
CAPTION_MARK = "[[CAPTION]]"

_SPLIT = r"(?:-\n)?"  # where a line's end may have split a word

# Matplotlib ships this font, so every machine sets the same characters.
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
_WIDTH, _HEIGHT, _MARGIN = 612, 792, 40  # points
_SIZE, _LEADING = 7, 10
_LINE_CHARS = 135


class Edit(BaseModel):
    old: str = Field(description="A passage that occurs once in the paper, quoted exactly")
    new: str = Field(description="What takes its place. Empty to delete it")


class Rename(BaseModel):
    old: str = Field(description="A name, replaced as a whole word and in any case wherever edits leave it")
    new: str


def with_caption_marked(text: str, caption: str) -> str:
    """Replace the caption by a mark, so that it's written once for both the paper and caption.md."""
    matches = list(_passage(caption).finditer(text))
    return _spliced(text, [(matches[0], CAPTION_MARK)]) if len(matches) == 1 else text


def edited(text: str, edits: Sequence[Edit], renames: Sequence[Rename], caption: str) -> str:
    """Apply a model's edits. Raises a ValueError that tells it what to fix."""
    changes, faults = [], []
    for edit in edits:
        matches = list(_passage(edit.old).finditer(text)) if edit.old.strip() else []
        if len(matches) == 1:
            changes.append((matches[0], edit.new))
        else:
            faults.append(f"{edit.old[:120]!r} occurs {len(matches)} times in the paper, and must occur once")
    changes.sort(key=lambda change: change[0].start())
    faults += [
        f"the edits of {first[0][:60]!r} and {second[0][:60]!r} overlap"
        for (first, _), (second, _) in pairwise(changes)
        if first.end() > second.start()
    ]
    if faults:
        raise ValueError("; ".join(faults))
    parts = _spliced(text, changes).split(CAPTION_MARK)
    if len(parts) != 2:
        raise ValueError(f"the edited paper must hold {CAPTION_MARK} once, in place of the figure's caption")
    return caption.join(_renamed(part, renames) for part in parts)


def _renamed(text: str, renames: Sequence[Rename]) -> str:
    """Apply all renames at once, so names can swap, and "Fashion-MNIST" is not taken for "MNIST"."""
    found = [(match, rename.new) for rename in renames for match in _name(rename.old).finditer(text)]
    changes: list[tuple[re.Match[str], str]] = []
    for match, new in sorted(found, key=lambda change: (change[0].start(), -change[0].end())):
        if not changes or changes[-1][0].end() <= match.start():
            changes.append((match, new))
    return _spliced(text, changes)


def mentions(text: str, phrase: str) -> list[str]:
    """Each place where the phrase stands, with what is around it."""
    found = _name(phrase).finditer(text)
    return [" ".join(text[max(0, match.start() - 50) : match.end() + 50].split()) for match in found]


def _passage(quotation: str) -> re.Pattern[str]:
    """A pattern that matches a quotation however the PDF broke its lines, and in no other way."""
    return re.compile(rf"{_SPLIT}\s*".join(map(re.escape, "".join(quotation.split()))))


def _name(name: str) -> re.Pattern[str]:
    """A pattern for a name. CIFAR-10 is also cifar 10 and CIFAR10, but is not in CIFAR-100."""
    words = re.findall(r"\d+|[^\W\d_]+|[^\w\s‐–-]", name)
    if not words:
        raise ValueError(f"{name!r} is not a name or a phrase")
    # A digit after a letter is most likely a footnote's mark.
    before, after = (r"\d" if word.isdigit() else r"[^\W\d_]" for word in (words[0], words[-1]))
    body = r"[\s_‐–-]*".join(_SPLIT.join(map(re.escape, word)) for word in words)
    return re.compile(f"(?<!{before}){body}(?!{after})", re.IGNORECASE)


def _spliced(text: str, changes: Sequence[tuple[re.Match[str], str]]) -> str:
    """Replace these matches. Page breaks are neither lost nor made, so the task's page number stays true."""
    for match, new in reversed(changes):
        breaks = PAGE_BREAK * match[0].count(PAGE_BREAK)
        text = text[: match.start()] + new.replace(PAGE_BREAK, "\n") + breaks + text[match.end() :]
    return text


def text_of(paper: bytes) -> str:
    with pdfium.PdfDocument(paper) as document:
        return PAGE_BREAK.join(page_text(page).replace(PAGE_BREAK, "\n") for page in document)


def printable(text: str) -> str:
    """The text in characters that the font has. One with no equivalent becomes U+FFFD."""
    return "".join(map(_printable, text))


def typeset(text: str) -> bytes:
    """Set text as a new PDF, with a page for each of its pages, as long as that needs to be."""
    font, file = FontProperties(fname=_FONT, size=_SIZE), io.BytesIO()
    undated = {"CreationDate": None, "Creator": None, "Producer": None}
    with matplotlib.style.context(["default", {"pdf.fonttype": 42}]), PdfPages(file, metadata=undated) as pdf:
        for page in printable(text).split(PAGE_BREAK):
            lines = [part for line in page.split("\n") for part in _wrapped(line)]
            height = min(max(_HEIGHT, 2 * _MARGIN + _LEADING * len(lines)), MAX_PAGE_SIDE)
            leading = min(_LEADING, (height - 2 * _MARGIN) / len(lines))
            figure = Figure((_WIDTH / 72, height / 72))
            for number, line in enumerate(lines, 1):
                y = 1 - (_MARGIN + number * leading) / height
                figure.text(_MARGIN / _WIDTH, y, line, fontproperties=font, parse_math=False)
            pdf.savefig(figure)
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
