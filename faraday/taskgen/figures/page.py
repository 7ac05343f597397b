"""What a page shows: its lines and its ink.

Drawings are taken from a rendering, in which clipping, white margins and hidden marks have had their effect.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from numpy.typing import ArrayLike
from pikepdf import Matrix
from scipy import ndimage

from faraday.taskgen.box import Box, display_matrix
from faraday.taskgen.figures.lines import Line, place_text, read_lines

_FAINTEST = 6  # of 255
_SIDE_MARGIN = 0.08  # of the width
_GAP = 3  # points of blank space that part two drawings


@dataclass(frozen=True)
class PageContent:
    """A page, turned so that its captions are upright."""

    lines: list[Line]
    grey: np.ndarray  # one pixel a point
    ink: np.ndarray
    to_display: Matrix  # undoes the turn
    turn: int = 0


def read_page(page: pdfium.PdfPage, text: pdfium.PdfTextPage, turn: int = 0) -> PageContent:
    crop, rotation = Box(*page.get_bbox()), page.get_rotation()
    matrix = display_matrix(crop, rotation + turn)
    grey = page.render(1, rotation=turn, grayscale=True, draw_annots=False).to_numpy().astype(np.int16)
    grey = grey.reshape(grey.shape[:2])
    # The margins show the paper's colour, whatever fills the page.
    ink = ink_on(grey, np.concatenate([grey[:, :12], grey[:, -12:], grey[:6], grey[-6:]], axis=None))
    lines, line_numbers = read_lines(text, matrix, place_text(page))
    for number in line_numbers:
        ink[pixels(number.box.grown(1))] = False
    for columns in _down_the_sides(ink, lines):
        ink[:, columns] = False
    lines = [line for line in lines if ink[pixels(line.box)].any()]
    return PageContent(lines, grey, ink, matrix.inverse() @ display_matrix(crop, rotation), turn)


def _down_the_sides(ink: np.ndarray, lines: list[Line]) -> Iterator[slice]:
    """The columns of each bar or tab at the page's edge, and of each stamp that is set down its margin."""
    width = ink.shape[1]
    for start, end in stretches(ink.any(axis=0), 2):
        rows = ink[:, start:end].any(axis=1)
        if rows.mean() > 0.98 and start > 0.7 * width:  # a navigation pane begins here
            yield slice(start, width)
        elif rows.sum() > 1.5 * (end - start) and min(end, width - start) < _SIDE_MARGIN * width:
            own = (line for line in lines if start <= line.box.centre.x0 <= end)
            if start <= 2 or end >= width - 3 or any(line.turn and len(line.text) > 40 for line in own):
                yield slice(start, end)


def ink_on(grey: np.ndarray, background: np.ndarray) -> np.ndarray:
    ink: np.ndarray = np.abs(grey - np.bincount(background.ravel()).argmax()) >= _FAINTEST
    return ink


def pixels(box: Box) -> tuple[slice, slice]:
    return (
        slice(max(0, math.floor(box.y0)), max(0, math.ceil(box.y1))),
        slice(max(0, math.floor(box.x0)), max(0, math.ceil(box.x1))),
    )


def strokes(ink: np.ndarray, length: int, axis: int) -> np.ndarray:
    """The ink that is part of an unbroken run along the axis, of about `length` pixels or more."""
    cores = ndimage.minimum_filter1d(ink, length | 1, axis, mode="constant")
    runs: np.ndarray = ndimage.maximum_filter1d(cores, length | 1, axis, mode="constant")
    return runs


def straight(ink: np.ndarray, length: int) -> np.ndarray:
    either: np.ndarray = strokes(ink, length, 0) | strokes(ink, length, 1)
    return either


def stretches(marked: ArrayLike, gap: int) -> list[tuple[int, int]]:
    """Starts and ends of the runs of a row of booleans that `gap` or more blanks keep apart."""
    places = np.flatnonzero(marked)
    if not len(places):
        return []
    (breaks,) = np.nonzero(np.diff(places) > gap)
    starts, ends = [places[0], *places[breaks + 1]], [*places[breaks], places[-1]]
    return [(int(start), int(end) + 1) for start, end in zip(starts, ends, strict=True)]


def islands(ink: np.ndarray, area: Box) -> Iterator[Box]:
    """The pieces that are left when the area is cut along every blank row and column, again and again."""
    pending = [area]
    while pending:
        box = pending.pop()
        rows, columns = pixels(box)
        for top, bottom in (bands := stretches(ink[rows, columns].any(axis=1), _GAP)):
            y0, y1 = rows.start + top, rows.start + bottom
            parts = stretches(ink[y0:y1, columns].any(axis=0), _GAP)
            pieces = [Box(columns.start + left, y0, columns.start + right, y1) for left, right in parts]
            if len(bands) == len(parts) == 1:
                yield from pieces
            else:
                pending += pieces
