"""Decides which of a page's marks are the figure's."""

from faraday.taskgen.box import Box
from faraday.taskgen.content.marks import Mark
from faraday.taskgen.content.pixels import white_outside

MARGIN = 2.0  # points by which a mark may stick out of the box and still be the figure's
_WHOLE_PAGE = 0.75  # of the page's area: a clip that frames the page, and not a graphic on it


def figure_marks(marks: list[Mark], box: Box, page: Box) -> set[Mark]:
    """The marks that belong to the figure in `box`. `marks` are in the order of painting."""
    roomy = box.grown(MARGIN)
    figure: set[Mark] = set()
    kept: list[Mark] = []
    for mark in marks:
        if _belongs(mark, box, roomy, page) or _is_backdrop(mark, box, kept):
            figure.add(mark)
        elif mark.paints and not mark.white:
            kept.append(mark)
    return figure


def _belongs(mark: Mark, box: Box, roomy: Box, page: Box) -> bool:
    if mark.clip.within(roomy) or mark.extent.within(box):
        return True
    if mark.kind == "clip":  # it goes only if all that it clips goes, by the rule above
        return mark.extent.within(roomy)
        # What the author cropped off the figure, but not a line of the body that ran off the page.
    if mark.hidden:
        body = mark.kind == "text" and mark.clip.area >= _WHOLE_PAGE * page.area
        return mark.extent.touches(box) or (mark.clip.touches(box) and not body)
    if not mark.shown.centre.within(box):
        return False
    if mark.unseen or mark.shown.within(roomy):  # a scan's text layer sits only roughly on its words
        return True
    return mark.image is not None and mark.shown.area > 0 and white_outside(mark.image, mark.region(roomy))


def _is_backdrop(mark: Mark, box: Box, beneath: list[Mark]) -> bool:
    """Whether a mark is white on the bare page, so that nothing shows when it goes."""
    if not (mark.white and mark.shown.touches(box)):
        return False
    ink = mark.shown.grown(mark.reach)
    return not any(other.shown.grown(other.reach).touches(ink) for other in beneath)
