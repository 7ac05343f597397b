"""Rectangles on a page, the distances between them, and a numbered figure as it was found."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Literal, NamedTuple, Self

from pikepdf import Matrix, Object

Kind = Literal["results_plot", "diagram", "photo_or_sample", "other"]


class Box(NamedTuple):
    """A rectangle on a page.

    Edges count as inside, so it may be a line or a point; crossed edges are empty.
    """

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, points: Iterable[tuple[float, float]]) -> Self:
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @classmethod
    def from_corners(cls, corners: Object) -> Self:
        x0, y0, x1, y1 = map(float, corners.as_list())
        return cls.around([(x0, y0), (x1, y1)])

    @property
    def empty(self) -> bool:
        return self.x0 > self.x1 or self.y0 > self.y1

    @property
    def area(self) -> float:
        return 0 if self.empty else (self.x1 - self.x0) * (self.y1 - self.y0)

    @property
    def centre(self) -> "Box":
        x, y = (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2
        return Box(x, y, x, y)

    def __and__(self, other: "Box") -> "Box":
        return Box(
            max(self.x0, other.x0), max(self.y0, other.y0), min(self.x1, other.x1), min(self.y1, other.y1)
        )

    def __or__(self, other: "Box") -> "Box":
        return Box(
            min(self.x0, other.x0), min(self.y0, other.y0), max(self.x1, other.x1), max(self.y1, other.y1)
        )

    def within(self, other: "Box") -> bool:
        return other.x0 <= self.x0 and other.y0 <= self.y0 and self.x1 <= other.x1 and self.y1 <= other.y1

    def touches(self, other: "Box") -> bool:
        return not (self & other).empty

    def grown(self, margin: float) -> "Box":
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def through(self, matrix: Matrix) -> "Box":
        return Box.around(matrix.transform((x, y)) for x in (self.x0, self.x1) for y in (self.y0, self.y1))

    def __str__(self) -> str:
        return " ".join(f"{round(edge, 1):g}" for edge in self)


UNIT = Box(0, 0, 1, 1)


def display_matrix(crop: Box, rotation: int) -> Matrix:
    """The matrix from a page's own coordinates to those as displayed, with the origin top left."""
    return {
        0: Matrix(1, 0, 0, -1, -crop.x0, crop.y1),
        90: Matrix(0, 1, 1, 0, -crop.y0, -crop.x0),
        180: Matrix(-1, 0, 0, 1, crop.x1, -crop.y0),
        270: Matrix(0, -1, -1, 0, crop.y1, crop.x1),
    }[rotation // 90 * 90 % 360]


@dataclass(frozen=True)
class Figure:
    """A numbered figure of a paper, as it was found."""

    page: int  # from 1
    label: str  # "Figure 3", however the paper spells it
    caption: str  # all of it, label included, on one line
    box: Box  # in points from the top left of the page as displayed, without the caption
    kind: Kind
    in_appendix: bool = False
    flaw: str = ""  # why it would make no task, though it is a plot
    checked_by: str = ""  # the model or list that judged that
    needs_data: str = ""


def width(box: Box) -> float:
    return box.x1 - box.x0


def height(box: Box) -> float:
    return box.y1 - box.y0


def x_gap(a: Box, b: Box) -> float:
    """The horizontal distance between two boxes, which is negative by as much as they overlap."""
    return max(a.x0, b.x0) - min(a.x1, b.x1)


def y_gap(a: Box, b: Box) -> float:
    return max(a.y0, b.y0) - min(a.y1, b.y1)


def overlap(a: Box, b: Box) -> bool:
    """Whether the boxes share more than their fringes."""
    return x_gap(a, b) < -1 and y_gap(a, b) < -1


def hull(boxes: Iterable[Box]) -> Box:
    return reduce(or_, boxes)


def is_rule(box: Box) -> bool:
    return height(box) <= 5 and width(box) >= 50
