"""Captions that run on to the next page, or that stand on another page than their figure."""

import re
from collections.abc import Mapping, Set
from dataclasses import replace
from statistics import median

from faraday.taskgen.box import width
from faraday.taskgen.figures.captions import Caption, block_from, find_captions, text_of
from faraday.taskgen.figures.lines import Line
from faraday.taskgen.figures.page import PageContent
from faraday.taskgen.figures.typesetting import Typesetting

_FIGURE = r"(?:fig(?:ure|\.)? ?\S{1,6} |(?:figure )?(?:legend|caption) )?"
GOES_ON = re.compile(rf"(?i)\(?{_FIGURE}(?:is )?continue[ds] on (?:the )?(?:next|following) page\.?\)?")
ELSEWHERE = re.compile(
    r"(?i)(?:legend|caption) on (?:the )?(previous|preceding|next|following) page"
    r"|see (previous|next) page for (?:the )?(?:legend|caption)"
)
_RESUMED = re.compile(
    rf"(?i)\(?{_FIGURE}(?:legend )?\(?(?:continued|cont(?:'d|\.))(?: from previous page)?\.?\)?\.?"
)
_NOTES = re.compile(r"The online version of this article includes|Figure supplement \d|Source data \d")
_LONGEST_POINTER = 70  # characters of a caption that only says where the legend is


class CrossPageCaptions:
    """Finds the whole of each caption, in the upright pages by number."""

    def __init__(self, pages: Mapping[int, PageContent], style: Typesetting) -> None:
        self._pages, self._style = pages, style

    def pointed_to(
        self, page: int, caption: Caption, placed: Set[tuple[int, str | None]]
    ) -> tuple[int, Caption]:
        """The page and the legend that a caption such as "See legend on previous page" stands for.

        `placed` has the page and label of each caption that has a figure beside it.
        """
        match = ELSEWHERE.search(caption.text) if len(caption.text) <= _LONGEST_POINTER else None
        other = page + (1 if match and (match[1] or match[2]).lower() in ("next", "following") else -1)
        if match and other in self._pages:
            for legend in find_captions(self._pages[other].lines, self._style.size, self._style.leading):
                is_free = caption.is_unnumbered and (other, legend.label) not in placed
                if legend.label and (is_free or legend.label == caption.label):
                    return other, replace(legend, doubtful=False)
        return page, caption

    def whole_text(self, page: int, caption: Caption) -> str:
        """With what follows on later pages. If that isn't found, the words that announce it stay."""
        lines, texts = caption.lines, []
        while lines and (sign := self._sign_of_more(page, lines)) is not None:
            texts.append(text_of([line for line in lines if line is not sign]))
            if (rest := self._rest(page + 1, caption)) is None:
                return " ".join([*texts, sign.text])
            page, lines = page + 1, rest
        return " ".join([*texts, text_of(lines)]).strip()

    def _sign_of_more(self, page: int, lines: list[Line]) -> Line | None:
        last = max(line.baseline for line in lines)
        under = (line for line in self._pages[page].lines if -1 < line.baseline - last < 4 * line.size)
        return next((line for line in under if GOES_ON.fullmatch(line.text)), None)

    def _rest(self, page: int, caption: Caption) -> list[Line] | None:
        """The block that follows "Figure N continued", or else the one that is set as the caption is."""
        if (content := self._pages.get(page)) is None:
            return None
        style, size = self._style, median(line.size for line in caption.lines)
        lines = [line for line in content.lines if not line.turn]
        alike = [line for line in lines if abs(line.size - size) < 0.3 and not line.included]
        if heading := next((line for line in lines if _resumes(line, caption)), None):
            starts = [line for line in alike if 0 < line.baseline - heading.baseline < 3 * size]
        else:
            taken = {
                line for other in find_captions(lines, style.size, style.leading) for line in other.lines
            }
            starts = [
                line for line in alike if line not in taken and width(line.box) > 0.9 * width(caption.box)
            ]
            starts *= size < 0.97 * style.size or width(caption.box) > 1.5 * style.column  # or it's the body
        if not starts:
            return None
        first = min(starts, key=lambda line: (round(line.baseline), line.box.x0))
        block = sorted(block_from(first, lines, style.size, style.leading), key=lambda line: line.order)
        if not heading and not set(starts) <= set(block):  # a table's notes may be set in the same way
            return None
        return block[: next((i for i, line in enumerate(block) if _NOTES.match(line.text)), None)]


def _resumes(line: Line, caption: Caption) -> bool:
    """Whether the line says that this figure goes on, and not a table or another figure."""
    numbers = [re.findall(r"\d+", text) for text in (line.text, caption.label or "")]
    return bool(_RESUMED.fullmatch(line.text)) and numbers[0] == numbers[1]
