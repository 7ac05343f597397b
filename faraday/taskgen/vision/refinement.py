"""Survey the pages that may hold a missed figure, then inspect every figure until its box passes.

PDFium is called on the event loop's thread alone, and no document stays open across an await.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from faraday.config.prompts import read_prompt
from faraday.envs.replication.paper import page_text
from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer, ModelClient
from faraday.gateway.failures import ProviderDown
from faraday.taskgen.box import Box, Figure, display_matrix
from faraday.taskgen.figures import scanned_pages
from faraday.taskgen.vision.builder import ClientFactory, map_concurrently
from faraday.taskgen.vision.pictures import Inspection, PagePicture, Survey

_LABEL = re.compile(r"^\W*fig(?:ure)?\.?\s*((?:[A-Z]\.?)?\d+(?:\.\d+)*)", re.IGNORECASE | re.MULTILINE)
_MIN_SIDE = 50  # points. Rules, fraction bars and most logos are thinner.
_MANY_MARKS = 100
_LOGO_PAGES = 3  # a graphic in the same place on this many pages is the journal's
_OPENING, _PASSAGE = 3000, 400  # characters, the latter on each side of a mention
_PASSAGES = 4

MAX_INSPECTIONS = 4

_PROMPTS = Path(__file__).parent


async def refine(
    paper: bytes, figures: list[Figure], client_factory: ClientFactory, model: str
) -> tuple[list[Figure], list[tuple[Figure, str]]]:
    """The figures that passed, of every kind, and those that didn't with the reason.

    Raises FaradayError if the model leaves any question unanswered: a paper is checked whole or not at all.
    """
    pages = suspect_pages(paper, figures)
    with pdfium.PdfDocument(paper) as document:
        text = " ".join(word for page in document for word in page_text(page).split())
    try:
        async with client_factory() as client:
            surveys = await map_concurrently(lambda page: _survey(client, paper, page, figures), pages)
            candidates = [*figures, *(figure for survey in surveys for figure in survey)]
            inspected = await map_concurrently(
                lambda figure: _inspect(client, paper, text, figure), candidates
            )
    except (BadAnswer, ProviderDown) as error:
        raise FaradayError(f"The builder's model could not check the paper's figures: {error}") from None

    # A label is given once, but a supplement may count from 1 again. The structure's figures come first.
    kept: dict[tuple[str, bool], Figure] = {}
    rejected = []
    for figure, fault in inspected:
        if not (fault or figure.flaw) and figure.kind == "results_plot":
            figure = replace(figure, checked_by=model)
        name = number_of(figure.label), figure.in_appendix
        if fault is None and (first := kept.setdefault(name, figure)) is not figure:
            fault = f"page {first.page} also has a {figure.label}"
        if fault is not None:
            rejected.append((figure, fault))
    return sorted(kept.values(), key=lambda figure: figure.page), rejected


async def _survey(client: ModelClient, paper: bytes, page: int, figures: list[Figure]) -> list[Figure]:
    """The page's figures that are not among `figures`."""
    known = [figure for figure in figures if figure.page == page]
    picture = PagePicture(paper, page)
    note = f"Page {page}. Already found here: {', '.join(figure.label for figure in known) or 'nothing'}."
    survey = await client.ask(
        read_prompt(_PROMPTS / "survey.md"), [note, picture.outlined(figure.box for figure in known)], Survey
    )
    numbers = {number_of(figure.label) for figure in known}
    return [
        Figure(
            page,
            f"Figure {seen.number}",
            seen.caption,
            picture.fitted(seen.box.on(picture.edges)),
            "other",  # until it is inspected
            seen.in_appendix,
        )
        for seen in survey.figures
        if number_of(seen.number) not in numbers
    ]


async def _inspect(client: ModelClient, paper: bytes, text: str, figure: Figure) -> tuple[Figure, str | None]:
    """The figure as last shown to the model, and its fault if it never passed."""
    picture = PagePicture(paper, figure.page)
    proposal = figure
    for _ in range(MAX_INSPECTIONS):
        # Each look is a new conversation, so the model can't tell that it is marking its own repair.
        figure = proposal
        parts: list[str | bytes] = [
            f"Label: {figure.label}\nBox: {picture.on_grid(figure.box)}\nCaption: {figure.caption}",
            picture.outlined([figure.box]),
            picture.cropped(figure.box),
            _context(text, figure),
        ]
        found = await client.ask(read_prompt(_PROMPTS / "inspect.md"), parts, Inspection)
        figure = replace(figure, kind=found.kind, flaw=found.flaw, needs_data=" ".join(found.data.split()))
        if found.verdict == "pass":
            return figure, None
        if found.verdict == "no_figure":
            return figure, f"the model sees no such figure: {found.fault}"
        box = picture.fitted(found.box.on(picture.edges)) if found.box else figure.box
        proposal = replace(figure, box=box, caption=found.caption or figure.caption)
    return figure, f"it failed {MAX_INSPECTIONS} inspections, the last with: {found.fault}"


def _context(text: str, figure: Figure) -> str:
    """The paper's opening, and the passages that refer to the figure."""
    mentions = re.finditer(rf"(?i)\bfig(?:ure|\.)?s? ?{re.escape(number_of(figure.label))}(?!\d)", text)
    passages = (text[max(0, at.start() - _PASSAGE) : at.end() + _PASSAGE] for at in mentions)
    return "\n\n".join(
        [f"Opening: {text[:_OPENING]}", *(f"Passage: {x}" for x in islice(passages, _PASSAGES))]
    )


def suspect_pages(paper: bytes, figures: Sequence[Figure]) -> list[int]:
    """Scans, pages where a line opens with an unknown label, and pages with a graphic that no box claims.

    Only these may hold a figure that the structure missed, so only these are worth a request.
    """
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
        sides = [_thickness(box) for box in boxes if repeats[box] < _LOGO_PAGES]
        if len(sides) >= _MANY_MARKS or max(sides, default=0) >= _MIN_SIDE:
            suspects.add(number)
    return sorted(suspects)


def number_of(label: str) -> str:
    """A label's number, which is the same for "Figure A.1" and "A1"."""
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
