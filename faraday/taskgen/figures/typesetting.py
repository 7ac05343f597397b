"""How a paper sets its body, and so which of a page's lines are body, header or footer."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Self

import numpy as np

from faraday.taskgen.box import Box, hull, width, x_gap
from faraday.taskgen.figures.lines import Line
from faraday.taskgen.figures.page import PageContent, stretches

_SUB_CAPTION = re.compile(r"\(?[a-z]\)|\([A-Z]\)|\([ivx]+\)")
_HEADING = re.compile(r"([A-Z]|\d{1,2})(\.\d{1,2})*\.? [A-Z][A-Za-z]{2}")
_TOP_MARGIN = 60  # points
_WORD = re.compile(r"[^\W\d]{2,}")


@dataclass(frozen=True)
class Typesetting:
    size: float
    leading: float  # from one baseline to the next, as a multiple of the size
    margins: list[int]  # where lines of the body begin
    column: float  # how wide they are
    repeated: set[str]  # signatures of the lines that recur from page to page
    logos: set[Box]  # ink that recurs in the same place above the body

    @classmethod
    def of(cls, contents: list[PageContent], texts: list[str]) -> Self:
        prose = [line for content in contents for line in content.lines if _is_prose(line)]
        size = median([line.size for line in prose] or [10])
        body = [line for line in prose if abs(line.size - size) < 0.06 * size]
        steps = [b.baseline - a.baseline for a, b in pairwise(body)]
        starts = Counter(round(line.box.x0) for line in body)
        seen = Counter(key for text in texts for key in {_signature(line) for line in text.splitlines()})
        repeated = {
            key for key, count in seen.items() if len(key) >= 5 and count >= max(2, 0.25 * len(texts))
        }
        heads = Counter(map(_head, contents))
        top = min((line.box.y0 for line in body if _signature(line.text) not in repeated), default=0)
        return cls(
            size,
            median([step / size for step in steps if 0.9 < step / size < 2.6] or [1.2]),
            [x for x in starts if starts[x - 1] + starts[x] + starts[x + 1] >= max(3, 0.08 * len(body))],
            median([width(line.box) for line in body] or [300]),
            repeated,
            {head for head, count in heads.items() if count > 1 + (head.y1 > _TOP_MARGIN) and head.y1 < top},
        )

    def at_margin(self, box: Box, indent: float = 0) -> bool:
        return any(-1.5 <= box.x0 - margin <= indent + 1.5 for margin in self.margins)

    def body(self, lines: list[Line]) -> list[Line]:
        """Paragraphs and headings. Displayed formulas can't be told from a figure's text, and are left."""
        return [line for block in self._blocks(lines) if self._is_body(block) for line in block]

    def _blocks(self, lines: list[Line]) -> list[list[Line]]:
        blocks: list[list[Line]] = []
        for line in sorted((line for line in lines if not line.turn), key=lambda line: line.baseline):
            for block in reversed(blocks):
                last = block[-1]
                if (
                    0.5 < (line.baseline - last.baseline) / last.size < 1.2 * self.leading
                    and x_gap(line.box, last.box) < 0
                    and abs(line.size - last.size) < 0.12 * last.size
                    and width(last.box) > 70
                    and (
                        abs(line.box.x0 - last.box.x0) < 2.5 * last.size or _SUB_CAPTION.match(block[0].text)
                    )
                ):
                    block.append(line)
                    break
            else:
                blocks.append([line])
        return blocks

    def _is_body(self, block: list[Line]) -> bool:
        first, box = block[0], hull(line.box for line in block)
        prose = sum(map(_is_prose, block))
        full = self.at_margin(box, 2 * self.size) and width(box) > 0.9 * self.column
        if _SUB_CAPTION.match(first.text):
            return full and len(block) > 4 and first.size > 0.95 * self.size
        if first.size < 0.93 * self.size:
            return full and prose >= 2 and self.at_margin(box)
        if prose >= 2 and (self.at_margin(box, 3 * self.size) or prose >= 4):
            return True
        if prose and full:
            return True
        sentence = first.text.endswith((".", ":")) or _HEADING.match(first.text) or prose
        return self.at_margin(box) and bool(sentence) and bool(_WORD.search(first.text))

    def text_area(self, content: PageContent) -> Box:
        """The page between its header and its footer."""
        rows, columns = content.ink.shape
        bands = stretches(content.ink.any(axis=1), 2)
        top = self._header_or_footer(content, [band for band in bands if band[1] < 0.15 * rows][:4])
        bottom = self._header_or_footer(
            content, [band for band in reversed(bands) if band[0] > 0.82 * rows][:4]
        )
        return Box(0, top[1] if top else 0, columns, bottom[0] if bottom else rows)

    def _header_or_footer(self, content: PageContent, bands: list[tuple[int, int]]) -> tuple[int, int] | None:
        """The innermost of these bands of ink, given from the page's edge, that is a header or a footer."""
        found = None
        for index, (start, end) in enumerate(bands):
            logo = start in (logo.y0 for logo in self.logos & {_head(content)})
            if end - start > 50 and not logo:
                break
            lines = [line for line in content.lines if start <= line.box.centre.y0 <= end]
            texts = [line.text for line in lines if not line.included]
            numbered = index == 0 and any(map(str.isdigit, texts)) and len(texts) <= 3 and end - start < 16
            recurs = any(_signature(text) in self.repeated for text in [*texts, "".join(texts)])
            ruled = end - start <= 4 and content.ink[start:end].any(axis=0).sum() > 0.9 * self.column
            banner = content.ink[start:end, [0, 1, -3, -2]].any()  # a figure keeps clear of the edges
            underline = ruled and found and max(start - found[1], found[0] - end) < 12
            if numbered or recurs or banner or logo or underline:
                found = (start, end)
        return found


def _head(content: PageContent) -> Box:
    """The topmost band of ink."""
    for start, end in stretches(content.ink.any(axis=1), 2):
        columns = np.flatnonzero(content.ink[start:end].any(axis=0))
        return Box(int(columns[0]), start, int(columns[-1]), end)
    return Box(0, 0, 0, 0)


def _is_prose(line: Line) -> bool:
    is_sequence = line.text.isupper() and line.text.count(" ") < 3  # of bases or residues, with gaps
    return (
        not (line.turn or is_sequence)
        and width(line.box) > 9 * line.size
        and len(_WORD.findall(line.text)) >= 4
    )


def _signature(text: str) -> str:
    """A key that is the same for a running head on any page, in whatever order its parts are drawn."""
    return "".join(sorted(filter(str.isalpha, text)))
