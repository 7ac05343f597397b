"""Captions: which lines open one, and how far it runs."""

import re
import unicodedata
from dataclasses import dataclass

from faraday.taskgen.box import Box, hull, width, x_gap
from faraday.taskgen.figures.lines import Line

OPENING = re.compile(
    r"(?P<prefix>(?i:supplementa(?:ry|l)|supporting|extended data|appendix) )?"
    r"(?:(?P<figure>F ?(?i:i ?g ?(?:u ?r ?e|\.)?))|T ?(?i:able|ab\.)|Algorithm|ALGORITHM|Listing) ?"
    r"(?P<number>(?:[A-Z]{1,2}[.-]? ?)?\d{1,3}(?:[.\-–]\d{1,3})*(?!\d)|[IVX]+\b|[A-Z]\b)"
    r" ?(?P<mark>[:.|—–-]?) ?(?P<rest>.*)"
)
_SENTENCE_GOES_ON = re.compile(r"[,;)\]]|[a-z]{2}|\(?[a-z]\)?[,.)]|\(\w+\) [a-z]+s\b|[a-z] [a-z]+s\b")


@dataclass(frozen=True, eq=False)
class Caption:
    label: str | None  # None for a table, an algorithm or a listing
    lines: list[Line]
    box: Box
    style: tuple[str, str]  # the label's spelling, and the mark after its number
    doubtful: bool  # it may be a sentence of the body

    @property
    def text(self) -> str:
        text = " ".join(line.typed for line in sorted(self.lines, key=lambda line: line.order))
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = re.sub("[\ufb00-\ufb06]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
        text = re.sub("[\x02\xad] ?(?=[a-z])", "", text)
        text = re.sub("[\x02\xad] ?", "-", text)
        return " ".join("".join(filter(str.isprintable, text)).split())


def find_captions(lines: list[Line], body_size: float, leading: float) -> list[Caption]:
    upright = sorted((line for line in lines if not line.turn), key=lambda line: line.baseline)
    captions = []
    for line in upright:
        if not (match := OPENING.match(line.text)):
            continue
        mark = match["mark"]
        mid_paragraph = any(_runs_into(other, line, leading) for other in upright)
        sentence = not mark and bool(_SENTENCE_GOES_ON.match(match["rest"]))
        if mid_paragraph and (sentence or mark not in (":", "|")):
            continue
        if sentence and not (match["figure"] and line.size < 0.95 * body_size):
            continue
        own = _extend(_first_row(line, upright, bare=not match["rest"]), upright, leading)
        if line.size < 0.97 * body_size:
            own += _second_column(own, upright, leading)
        label = f"{(match['prefix'] or '').title()}Figure {match['number'].replace(' ', '')}"
        captions.append(
            Caption(
                label if match["figure"] else None,
                own,
                hull(line.box for line in own),
                (match["figure"] or "", mark),
                mid_paragraph or sentence,
            )
        )
    return captions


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


def _extend(row: list[Line], lines: list[Line], leading: float) -> list[Line]:
    own, lead, pitch = list(row), max(row, key=lambda line: width(line.box)), None
    while True:
        box, size = hull(line.box for line in own), lead.size
        reach = 1.15 * pitch + 1.5 if pitch else max(1.55, 1.1 * leading) * size
        below = [
            line
            for line in lines
            if 0.7 * size < line.baseline - lead.baseline <= max(reach, 1.8 * size * _goes_on(lead, line))
            and x_gap(line.box, box) < 0
            and line.included == lead.included
            and line not in own
        ]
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


def _second_column(own: list[Line], lines: list[Line], leading: float) -> list[Line]:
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
        return _extend([following], lines, leading)
    return []
