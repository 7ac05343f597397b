"""Rectangles on a page."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from pikepdf import Matrix, Object


class Box(NamedTuple):
    """Edges count as inside, so a box may be a line or a point. It is empty when its edges have crossed."""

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
    """From a page's own coordinates to those of the page as displayed, with the origin top left."""
    return {
        0: Matrix(1, 0, 0, -1, -crop.x0, crop.y1),
        90: Matrix(0, 1, 1, 0, -crop.y0, -crop.x0),
        180: Matrix(-1, 0, 0, 1, crop.x1, -crop.y0),
        270: Matrix(0, -1, -1, 0, crop.y1, crop.x1),
    }[rotation // 90 * 90 % 360]
