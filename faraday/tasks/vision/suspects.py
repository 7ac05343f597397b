"""Which pages may hold a figure that the structure missed. Only these are worth a request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from faraday.envs.replication.paper import page_text
from faraday.tasks.box import Box, display_matrix
from faraday.tasks.figure import Figure
from faraday.tasks.figures import scanned_pages

_LABEL = re.compile(r"^\W*fig(?:ure)?\.?\s*((?:[A-Z]\.?)?\d+(?:\.\d+)*)", re.IGNORECASE | re.MULTILINE)
_MIN_SIDE = 50  # points. Rules, fraction bars and most logos are thinner.
_MANY_MARKS = 100
_FURNITURE = 3  # a graphic in the same place on this many pages is the journal's


def suspect_pages(paper: bytes, figures: Sequence[Figure]) -> list[int]:
    """Scans, pages where a line opens with an unknown label, and pages with a graphic that no box claims."""
    known = {number_of(figure.label) for figure in figures}
    suspects = set(scanned_pages(paper))
    strays = {}
    with pdfium.PdfDocument(paper) as document:
        for number, page in enumerate(document, 1):
            strays[number] = set(_stray_graphics(page, [f.box for f in figures if f.page == number]))
            if set(map(number_of, _LABEL.findall(page_text(page)))) - known:
                suspects.add(number)
    repeats = Counter(box for boxes in strays.values() for box in boxes)
    for number, boxes in strays.items():
        sides = [_thickness(box) for box in boxes if repeats[box] < _FURNITURE]
        if len(sides) >= _MANY_MARKS or max(sides, default=0) >= _MIN_SIDE:
            suspects.add(number)
    return sorted(suspects)


def number_of(label: str) -> str:
    """The same for "Figure A.1" and "A1"."""
    return re.sub(r"^figure\s*|(?<=[a-z])[.-]", "", label.lower())


def _stray_graphics(page: pdfium.PdfPage, claimed: Sequence[Box]) -> Iterator[Box]:
    to_display = display_matrix(Box(*page.get_bbox()), page.get_rotation())
    edges = Box(0, 0, *page.get_size())
    for item in page.get_objects(max_depth=1):
        if item.type == pdfium.raw.FPDF_PAGEOBJ_TEXT:
            continue
        box = Box(*item.get_bounds()).through(to_display) & edges
        is_background = item.type == pdfium.raw.FPDF_PAGEOBJ_PATH and box.area > 0.9 * edges.area
        is_claimed = any(box.centre.within(figure.grown(2)) for figure in claimed)
        if _thickness(box) > 2 and not (is_background or is_claimed):
            yield box


def _thickness(box: Box) -> float:
    return min(box.x1 - box.x0, box.y1 - box.y0)
