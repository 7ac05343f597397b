"""Captions: which lines open one, and how far it runs."""

import re
import unicodedata
from dataclasses import dataclass

from faraday.taskgen.box import Box, hull, width, x_gap
from faraday.taskgen.figures.lines import Line

OPENING = re.compile(
    r"(?P<prefix>(?i:supplementa(?:ry|l)|supporting|extended data|appendix) )?(?:(?P<first>S\d{1,3}) )?"
    r"(?:(?P<figure>F ?(?i:i ?g ?(?:u ?r ?e|\.)?))|T ?(?i:able|ab\.)|Algorithm|ALGORITHM|Listing) ?"
    r"(?(first)|(?P<number>(?:[A-Z]{1,2}[.-]? ?)?\d{1,3}(?:[.\-–]\d{1,3})*(?!\d)"
    r"|[IVX]+(?:[.\-–]\d{1,3})*\b|[A-Z]\b))"
    r"(?P<letter>[a-z](?=[:.|] ))?(?: ?[—–-] ?figure supplement ?(?P<supplement>\d+))?"
    r" ?(?P<mark>[:.|—–-]?) ?(?P<rest>.*)"
)
UNNUMBERED = "Figure"  # the label of a figure that has only a pointer to its legend
_POINTER = re.compile(r"(?i)\((?:figure )?(?:legend|caption) on (?:the )?(?:next|following) page\)")
_SENTENCE_GOES_ON = re.compile(r"[A-Z]?[,;)\]]|[a-z]{2}|\(?[a-z]\)?[,.)]|\(\w+\) [a-z]+s\b|[a-z] [a-z]+s\b")


@dataclass(frozen=True, eq=False)
class Caption:
    label: str | None  # None for a table, an algorithm or a listing
    lines: list[Line]
    box: Box
    style: tuple[str, str]  # the label's spelling, and the mark after its number
    doubtful: bool  # it may be a sentence of the body

    @property
    def text(self) -> str:
        return text_of(self.lines)

    @property
    def is_unnumbered(self) -> bool:
        return self.label == UNNUMBERED


def text_of(lines: list[Line]) -> str:
    """The lines as one. A glyph that the PDF gives no Unicode value becomes U+FFFD."""
    text = " ".join(line.typed for line in sorted(lines, key=lambda line: line.order))
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = re.sub("[\ufb00-\ufb06]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = re.sub("[\x02\xad] ?(?=[a-z])", "", text)
    text = re.sub("[\x02\xad] ?", "-", text)
    text = re.sub("[\x00-\x08\x0b-\x1f\ue000-\uf8ff]", "\ufffd", text)
    return " ".join("".join(filter(str.isprintable, text)).split())


def find_captions(lines: list[Line], body_size: float, leading: float) -> list[Caption]:
    upright = sorted((line for line in lines if not line.turn), key=lambda line: line.baseline)
    captions = []
    for line in upright:
        if _POINTER.fullmatch(line.text):
            captions.append(Caption(UNNUMBERED, [line], line.box, ("", ""), doubtful=False))
        if not (match := OPENING.match(line.text)):
            continue
        spelling, mark = (match["figure"] or "").strip(), match["mark"]
        if match["first"] and spelling.endswith("."):
            spelling, mark = spelling[:-1], "."
        mid_paragraph = any(_runs_into(other, line, leading) for other in upright)
        sentence = not mark and bool(_SENTENCE_GOES_ON.match(match["rest"]))
        if mid_paragraph and (sentence or mark not in (":", "|")):
            continue
        if sentence and not (match["figure"] and line.size < 0.95 * body_size):
            continue
        own = block_from(line, upright, body_size, leading, bare=not match["rest"])
        if len(own) == 1 and not match["rest"]:
            own += _title_under(line, upright, body_size, leading)
        # A list of supporting files has legends that begin "S1 Fig.", and no figures.
        doubtful = mid_paragraph or sentence or bool(match["first"])
        box, own = hull(line.box for line in own), own + _wrapped(own, upright, body_size, leading)
        captions.append(Caption(_label(match), own, box, (spelling, mark), doubtful))
    return captions


def block_from(
    first: Line, lines: list[Line], body_size: float, leading: float, *, bare: bool = False
) -> list[Line]:
    """The lines of the caption that starts with this one, which is `bare` if it holds only the label."""
    own = _extend(_first_row(first, lines, bare), lines, body_size, leading)
    return own + (_second_column(own, lines, body_size, leading) if first.size < 0.97 * body_size else [])


def _wrapped(own: list[Line], lines: list[Line], body_size: float, leading: float) -> list[Line]:
    """The end of a caption that begins beside its figure, and goes on under it."""
    last = max(own, key=lambda line: line.order)
    following = min((line for line in lines if line.order > last.order), key=lambda x: x.order, default=None)
    if not following or last.text.endswith(".") or last.size > 0.95 * body_size or len(own) < 4:
        return []
    is_next = 0.7 < (following.baseline - last.baseline) / last.size < 1.6
    is_alike = abs(following.size - last.size) < 0.1 and not OPENING.match(following.text)
    return _extend([following], lines, body_size, leading) if is_next and is_alike else []


def legend_under(
    title: Caption, figure: Box, lines: list[Line], body_size: float, leading: float
) -> list[Line]:
    """The small print under a figure whose caption is a title above it, as medical journals set them."""
    for line in sorted(lines, key=lambda line: line.baseline) if title.box.y1 < figure.y0 + 2 else ():
        is_next = 0 <= line.box.y0 - figure.y1 < 3 * line.size and abs(line.box.x0 - title.box.x0) < 3
        if is_next and line.size < 0.95 * body_size and len(line.text.split()) >= 6:
            return [] if OPENING.match(line.text) else block_from(line, lines, body_size, leading)
    return []


def _label(opening: re.Match[str]) -> str | None:
    if not opening["figure"]:
        return None
    number = (opening["first"] or opening["number"]).replace(" ", "") + (opening["letter"] or "")
    supplement = f"—figure supplement {opening['supplement']}" if opening["supplement"] else ""
    return f"{(opening['prefix'] or '').title()}Figure {number}{supplement}"


def _title_under(label: Line, lines: list[Line], body_size: float, leading: float) -> list[Line]:
    """A title in capitalised words or small print, set off under a label that stands alone."""
    for line in lines:
        is_aligned = min(abs(line.box.x0 - label.box.x0), abs(line.box.centre.x0 - label.box.centre.x0)) < 3
        is_next = 0.7 < (line.baseline - label.baseline) / label.size < 2.6
        if is_next and is_aligned and not line.included and abs(line.size - label.size) < 0.15 * label.size:
            words = re.findall(r"[^\W\d]{4,}", line.text)
            is_title = len(words) >= 2 and sum(word[0].isupper() for word in words) > 0.75 * len(words)
            if is_title or (len(words) >= 3 and line.size < 0.95 * body_size):
                return _extend([line], lines, body_size, leading)
    return []


def _runs_into(above: Line, line: Line, leading: float) -> bool:
    return (
        0.5 * line.size < line.baseline - above.baseline < 1.12 * leading * line.size
        and abs(above.size - line.size) < 0.08 * line.size
        and -3 * line.size < line.box.x0 - above.box.x0 < 2
        and above.box.x1 > line.box.x1 - 3
        and above.included == line.included
        and len(above.text.split()) >= 4
        and not above.text.startswith("(a)")
    )


def _first_row(first: Line, lines: list[Line], bare: bool) -> list[Line]:
    """A caption's first row. A wide space may follow the label or a sentence, and a formula may split it."""
    row = [first]
    for line in sorted(lines, key=lambda line: line.box.x0):
        if abs(line.baseline - first.baseline) > 0.6 * first.size or line.box.x0 <= first.box.x0:
            continue
        if OPENING.match(line.text):
            break
        next_drawn = min((other.order for other in lines if other.order > row[-1].order), default=None)
        stretched = line.order == next_drawn and row[-1].text.endswith((".", ":"))
        reach = 4 if stretched or (bare and len(row) == 1) else 0.8
        if x_gap(hull(part.box for part in row), line.box) < reach * first.size:
            row.append(line)
    return row


def _extend(row: list[Line], lines: list[Line], body_size: float, leading: float) -> list[Line]:
    own, lead, pitch = list(row), max(row, key=lambda line: width(line.box)), None
    while True:
        box, size = hull(line.box for line in own), lead.size
        reach = 1.15 * pitch + 1.5 if pitch else max(1.55, 1.1 * leading) * size
        # In a size of its own it can't be taken for the body, even if it's double-spaced.
        widest = (2.3 if size < 0.95 * body_size else 1.8) * size
        ahead = [
            line
            for line in lines
            if 0.7 * size < line.baseline - lead.baseline <= max(reach, widest * _goes_on(lead, line))
            and x_gap(line.box, box) < 0
            and line.included == lead.included
            and line not in own
        ]
        below = [line for line in ahead if line.baseline - lead.baseline <= max(reach, 1.8 * size)] or ahead
        if not below:
            break
        following = max(below, key=lambda line: width(line.box))
        last, new = hull(line.box for line in row), hull(line.box for line in below)
        ended = max(row, key=lambda line: line.box.x1).text.endswith(".")
        # A few symbols that close a sentence may be of any size.
        if not 0.78 * size < following.size < 1.15 * size and (ended or len(following.text) > 12):
            break
        opening = OPENING.match(following.text)
        if opening and opening["mark"] == ":":
            break
        step = following.baseline - lead.baseline
        if (ended or pitch) and last.x1 < max(box.x1, new.x1) - 4 * size and step > (pitch or 1.3 * size) + 1:
            break
        if len(own) > 1 and width(new) > 1.5 * width(box) > 150:  # the body, closing under a wrapped figure
            break
        own, row, lead, pitch = own + below, below, following, max(pitch or 0, step)
    box = hull(line.box for line in own).grown(1)
    return own + [line for line in lines if line not in own and line.box.centre.within(box)]


def _goes_on(line: Line, following: Line) -> bool:
    """Whether a sentence runs on, as it may across the extra space that a tall formula takes."""
    alike = abs(line.size - following.size) < 0.03 * line.size and abs(line.box.x0 - following.box.x0) < 2
    return alike and line.text[-1].islower() and following.text[0].islower()


def _second_column(own: list[Line], lines: list[Line], body_size: float, leading: float) -> list[Line]:
    """The second column of a caption, as some journals set it under a wide figure."""
    first, box = own[0], hull(line.box for line in own)
    last = max(line.order for line in own)
    following = min((line for line in lines if line.order > last), key=lambda line: line.order, default=None)
    if (
        following
        and abs(following.baseline - first.baseline) < 2
        and abs(following.size - first.size) < 0.3
        and 0 < following.box.x0 - box.x1 < 30
        and width(following.box) > 0.5 * width(box) > 90
        and not OPENING.match(following.text)
    ):
        return _extend([following], lines, body_size, leading)
    return []
