"""Takes one figure out of a PDF. Nothing is covered up: the objects that drew it are not in the new file."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

import pikepdf
from pikepdf import Dictionary, Object

from faraday.errors import FaradayError
from faraday.taskgen.box import UNIT, Box, hull
from faraday.taskgen.content.erase import erase
from faraday.taskgen.content.figure_mask import MARGIN, figure_marks
from faraday.taskgen.content.marks import Drawing, Mark, page_matrix, trace
from faraday.taskgen.content.pixels import blank_pixels, copy_image
from faraday.taskgen.content.program import fingerprint
from faraday.taskgen.content.sanitize import drop_annotations, drop_hidden_data, drop_unused_resources

_SMALL = 0.02  # of the box's area: a marker, a legend's swatch or a logo, which figures may share
_LARGE = 0.25  # of the box's area: an image that is a panel, or more


@dataclass(frozen=True)
class Redaction:
    pdf: bytes
    banned: frozenset[str]  # fingerprints of the figure's images and forms, for the check to look for
    crossing: tuple[Box, ...]  # marks that stayed because they cross the box's edge
    cut_images: tuple[Box, ...]  # those of them whose pixels in the box were overwritten
    cropped: tuple[Box, ...]  # text that went although outside the box, since it did not show
    jpeg_scale: float = 0  # pixels a point of the finest of the cut images that were JPEGs


class Redactor:
    """Removes a paper's hidden data once, and then takes out each figure from a fresh copy."""

    def __init__(self, paper: bytes) -> None:
        with pikepdf.open(io.BytesIO(paper)) as pdf:
            drop_hidden_data(pdf)
            for page in pdf.pages:
                drop_annotations(page, None)
            drop_unused_resources(pdf)
            self._paper = _save(pdf)
            known: dict[tuple[int, int], str] = {}
            self._sources = [set(_sources_in(page.obj, set(), known)) for page in pdf.pages]

    def redact(self, page: int, box: Box) -> Redaction:
        """Remove what lies in `box` on `page` (from 1). Don't trust the result before a `Checker` has."""
        with pikepdf.open(io.BytesIO(self._paper)) as pdf:
            return self._redact(pdf, page, box)

    def _redact(self, pdf: pikepdf.Pdf, page: int, box: Box) -> Redaction:
        drop_annotations(pdf.pages[page - 1], box)
        drawings = {page: trace(pdf, pdf.pages[page - 1])}
        marks = list(drawings[page].all_marks())
        _, edges = page_matrix(pdf.pages[page - 1])
        figure, inside = figure_marks(marks, box, edges), box.grown(-MARGIN)
        crossing = [m for m in marks if m not in figure and m.paints and m.shown.touches(inside)]
        cut_images = [m for m in crossing if m.image is not None]

        # One graphic may hold several figures, each shown through its own clip.
        shared = _sizeable_sources(drawings[page], figure, box) | {mark.source for mark in cut_images}
        for number, other in enumerate(pdf.pages, 1):
            if number != page and not shared.isdisjoint(self._sources[number - 1]):
                drawings[number] = trace(pdf, other)
        of_the_page = {mark for mark in cut_images if _is_of_the_page(mark, drawings.values(), figure, box)}
        sources = _sizeable_sources(drawings[page], figure | (set(cut_images) - of_the_page), box)
        identities = {mark.identity for mark in figure if mark.paints and mark.source in sources}
        copies = {
            mark: number
            for number, drawing in drawings.items()
            for mark in drawing.all_marks()
            if mark.identity in identities and mark not in figure and mark not in cut_images
        }
        shown_copies = {mark: number for mark, number in copies.items() if not mark.hidden}
        _refuse_repeats(figure, shown_copies, box)

        jpeg_scale = max(map(_jpeg_scale, cut_images), default=0)
        own_images = {}
        for mark in [*cut_images, *figure]:
            if mark.image is not None and mark in of_the_page:
                own_images[mark] = copy_image(pdf, mark.image)
                blank_pixels(own_images[mark], mark.region(box))
            else:
                _blank_remains(mark, mark in cut_images, shown_copies.keys(), box)
        for drawing in drawings.values():
            erase(drawing, figure | (copies.keys() - shown_copies.keys()), own_images)

        banned = sources - {mark.source for mark in shown_copies}
        texts = [m for m in [*figure, *copies] if m.kind == "text"]
        cropped = [m.extent for m in texts if m.unseen or not m.extent.within(m.clip)]
        return Redaction(
            _save(pdf),
            frozenset(banned),
            tuple(m.shown for m in crossing),
            tuple(m.shown for m in cut_images),
            tuple(cropped),
            jpeg_scale,
        )


def _save(pdf: pikepdf.Pdf) -> bytes:
    """Save in full, which writes only what the catalogue still reaches, and no earlier revision."""
    if "/ID" in pdf.trailer:
        del pdf.trailer.ID
    with warnings.catch_warnings(action="ignore", category=pikepdf.PageCopyWarning):  # of form widgets
        pdf.save(file := io.BytesIO(), deterministic_id=True, fix_metadata_version=False)
    return file.getvalue()


def _sizeable_sources(page: Drawing, figure: Set[Mark], box: Box) -> set[str]:
    """The images and forms that make up the figure, leaving out markers."""
    sources = set()
    for drawing in page.with_calls():
        extents: dict[str, Box] = {}
        for mark in drawing.marks:
            if mark.source and mark in figure and mark.paints:
                extents[mark.source] = extents.get(mark.source, mark.shown) | mark.shown
        sources |= {source for source, extent in extents.items() if extent.area >= _SMALL * box.area}
    return sources


def _sources_in(
    owner: Object, seen: set[tuple[int, int]], known: dict[tuple[int, int], str]
) -> Iterator[str]:
    for _, xobject in owner.get("/Resources", Dictionary()).get("/XObject", Dictionary()).items():
        if isinstance(xobject, pikepdf.Stream) and xobject.objgen not in seen:
            seen.add(xobject.objgen)
            if xobject.objgen not in known:
                known[xobject.objgen] = fingerprint(xobject)
            yield known[xobject.objgen]
            yield from _sources_in(xobject, seen, known)


def _jpeg_scale(mark: Mark) -> float:
    if mark.image is None or not mark.extent.area:
        return 0
    if not re.search(rb"/DCT|/JPX", pikepdf.Array([mark.image.get("/Filter")]).unparse()):
        return 0
    return math.sqrt(int(mark.image.Width) * int(mark.image.Height) / mark.extent.area)


def _repeats(mark: Mark, copy: Mark, box: Box) -> bool:
    """Whether two uses of an image show the same pixels."""
    if mark.image is None or mark.source != copy.source or not mark.shown.area or not copy.shown.area:
        return False
    return (mark.region(box) & copy.region(copy.clip)).area > mark.region(box).area / 2


def _is_of_the_page(image: Mark, pages: Iterable[Drawing], figure: Set[Mark], box: Box) -> bool:
    """Whether an image belongs to the pages' design, as a watermark or the rules between columns do.

    It's then placed alike on three pages, and other marks draw the figure.
    """
    drawn = [mark.shown for mark in figure if mark.paints and not mark.white and mark.kind != "text"]
    place = image.source, image.extent, image.shown
    uses = (
        any((mark.source, mark.extent, mark.shown) == place for mark in page.all_marks()) for page in pages
    )
    return bool(drawn) and hull(drawn).area >= _LARGE * box.area and sum(uses) >= 3


def _refuse_repeats(figure: Set[Mark], copies: dict[Mark, int], box: Box) -> None:
    """Refuse a figure that the paper shows again elsewhere. Figures may share axes or a legend."""
    panels = [mark for mark in figure if mark.image is not None and mark.shown.area >= _LARGE * box.area]
    pages = {page for copy, page in copies.items() if any(_repeats(mark, copy, box) for mark in panels)}
    drawn = {copy.identity: page for copy, page in copies.items() if copy.image is None}
    shapes = {mark.identity for mark in figure if mark.paints and mark.kind == "path" and not mark.white}
    if shapes and shapes <= drawn.keys():
        pages |= {drawn[shape] for shape in shapes}
    if pages:
        raise FaradayError(
            f"the paper shows the same graphic again on page {min(pages)}. "
            "If that is the page's header or a logo, leave it out of the box"
        )


def _blank_remains(mark: Mark, cut: bool, copies: Set[Mark], box: Box) -> None:
    """Blank the figure's part of an image that stays in the file for the sake of its other parts."""
    if mark.image is None or not mark.shown.area:
        return
    others = [c for c in copies if c.source == mark.source and not _repeats(mark, c, box)]
    if any(_repeats(mark, copy, box) for copy in copies) and not cut:
        return
    images = {use.image.objgen: use.image for use in [mark] * cut + others if use.image is not None}
    # With no other use to spare, what a clip hides in the box goes too. Scans are often clipped strips.
    region = mark.region(box) if others else box.through(mark.matrix.inverse()) & UNIT
    for image in images.values():
        blank_pixels(image, region)
