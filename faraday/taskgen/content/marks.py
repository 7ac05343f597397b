"""Follows a page's instructions, into its forms, and lists each mark that they make, with its outline."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, NamedTuple

import pikepdf
from pikepdf import Matrix, Name, Object

from faraday.errors import FaradayError
from faraday.taskgen.box import UNIT, Box, display_matrix
from faraday.taskgen.content.program import (
    CLIPS,
    FILL_COLOURS,
    INLINE_IMAGE,
    PATH_ENDS,
    PATH_SEGMENTS,
    STROKE_COLOURS,
    STROKES,
    Program,
    fingerprint,
    numbers,
)
from faraday.taskgen.content.strings import String, measure_strings

_BEZIER = [
    ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3) for t in (i / 8 for i in range(1, 9))
]

MAX_DEPTH = 30  # of forms inside forms, which also ends a form that calls itself
CLIP_PART = -1
_INVISIBLE = 3  # a text rendering mode
_WHITE = re.compile(rb"1 (g|sc)|1 1 1 (rg|scn?)|0 0 0 0 k", re.IGNORECASE)


@dataclass(eq=False, slots=True)
class Mark:
    """A subpath, a string, an image, a shading or a clipping path. Boxes are on the page as displayed."""

    kind: Literal["path", "text", "image", "shading", "clip"]
    index: int  # of the instruction that paints it
    part: int  # a subpath's first instruction, or a string's place in its array
    extent: Box
    clip: Box
    matrix: Matrix
    source: str  # the fingerprint of the image, or of the form that holds the instruction
    reach: float = 0  # how far a stroke's ink goes beyond the extent
    image: Object | None = None
    unseen: bool = False  # text that paints nothing, as a scan's text layer does
    white: bool = False  # a path that paints nothing but white
    hidden: bool = field(init=False)  # by its clip
    shown: Box = field(init=False)

    def __post_init__(self) -> None:
        if self.extent.within(self.clip) and not self.clip.empty:  # nearly all, and there may be 100,000
            self.hidden, self.shown = False, self.extent
        else:
            self.hidden = self.clip.empty or not self.extent.grown(self.reach + 0.5).touches(self.clip)
            self.shown = self.extent & self.clip

    @property
    def paints(self) -> bool:
        return self.kind != "clip" and not self.hidden

    def region(self, box: Box) -> Box:
        """The part of an image that shows in the box, in its unit square."""
        return (self.shown & box).through(self.matrix.inverse()) & UNIT

    @property
    def identity(self) -> tuple[str, int, int]:
        """A key that is the same wherever a shared form or image is drawn."""
        return (self.source, 0, 0) if self.image is not None else (self.source, self.index, self.part)


@dataclass(eq=False)
class Drawing:
    """One run of a program: a page, or one call of a form."""

    program: Program
    strings: dict[int, dict[int, String]]
    marks: list[Mark] = field(default_factory=list)
    calls: dict[int, "Drawing"] = field(default_factory=dict)  # by the index of the Do instruction

    def with_calls(self) -> Iterator["Drawing"]:
        yield self
        for call in self.calls.values():
            yield from call.with_calls()

    def all_marks(self) -> Iterator[Mark]:
        return (mark for drawing in self.with_calls() for mark in drawing.marks)


class _State(NamedTuple):
    matrix: Matrix
    clip: Box
    line_width: float = 1
    text_mode: float = 0
    white_fill: bool = False
    white_stroke: bool = False


def trace(pdf: pikepdf.Pdf, page: pikepdf.Page) -> Drawing:
    """List every mark that a page makes."""
    program = Program.parse(pdf, page.obj)
    drawing = Drawing(program, measure_strings(program))
    _Tracer().run(drawing, _State(*page_matrix(page)), depth=0)
    return drawing


def page_matrix(page: pikepdf.Page) -> tuple[Matrix, Box]:
    """The matrix to display coordinates, and the page's edges in them."""
    crop = Box.from_corners(page.cropbox) & Box.from_corners(page.mediabox)
    matrix = display_matrix(crop, int(page.obj.get("/Rotate", 0)))
    return matrix, crop.through(matrix)


class _Tracer:
    def __init__(self) -> None:
        # A scatter plot calls one marker's form thousands of times.
        self._forms: dict[tuple[int, int], tuple[Program, dict[int, dict[int, String]]]] = {}

    def run(self, drawing: Drawing, state: _State, depth: int) -> None:
        program, base = drawing.program, state.matrix
        saved: list[_State] = []
        path: Outline | None = None
        clips = False

        for index, (operator, step) in enumerate(zip(program.operators, program.instructions, strict=True)):
            if operator in PATH_SEGMENTS:
                path = path or Outline(state.matrix)
                path.extend(index, operator, numbers(step))
            elif operator in CLIPS:
                clips = True
            elif operator in PATH_ENDS:
                state = _end_path(drawing, index, path, clips, state)
                path, clips = None, False
            elif operator == "q":
                saved.append(state)
            elif operator == "Q" and saved:
                state = saved.pop()
            elif operator == "cm":
                state = state._replace(matrix=Matrix(*numbers(step)) @ state.matrix)
            elif operator in FILL_COLOURS:
                if _is_white(step) != state.white_fill:
                    state = state._replace(white_fill=not state.white_fill)
            elif operator in STROKE_COLOURS:
                if _is_white(step) != state.white_stroke:
                    state = state._replace(white_stroke=not state.white_stroke)
            elif operator == "w":
                state = state._replace(line_width=numbers(step)[0])
            elif operator == "Tr":
                state = state._replace(text_mode=numbers(step)[0])
            elif operator == "gs":
                settings = program.resource("/ExtGState", index)
                if settings is not None and "/LW" in settings:
                    state = state._replace(line_width=float(settings.LW))
            elif operator == "TJ":
                unseen = state.text_mode == _INVISIBLE
                for part, string in drawing.strings.get(index, {}).items():
                    x0, y0, x1, y1 = string.ink
                    ink = extent([x0, y0, x1, y0, x1, y1, x0, y1], base.shorthand)
                    drawing.marks.append(
                        Mark("text", index, part, ink, state.clip, base, program.source, unseen=unseen)
                    )
            elif operator == "sh":
                drawing.marks.append(Mark("shading", index, 0, state.clip, state.clip, base, program.source))
            elif operator == INLINE_IMAGE:
                drawing.marks.append(_image(index, state, program.source, None))
            elif operator == "Do":
                self._call(drawing, index, state, depth)

    def _call(self, drawing: Drawing, index: int, state: _State, depth: int) -> None:
        caller = drawing.program
        target = caller.resource("/XObject", index)
        if target is None:
            return
        if target.get("/Subtype") == Name.Image:
            drawing.marks.append(_image(index, state, fingerprint(target), target))
            return
        if depth >= MAX_DEPTH:
            raise FaradayError(f"its forms nest more than {MAX_DEPTH} deep")
        if target.objgen not in self._forms or "/Resources" not in target:
            program = Program.parse(caller.pdf, target, caller.resources)
            self._forms[target.objgen] = program, measure_strings(program)
        matrix = (Matrix(target.Matrix) if "/Matrix" in target else Matrix()) @ state.matrix
        clip = state.clip & Box.from_corners(target.BBox).through(matrix) if "/BBox" in target else state.clip
        call = drawing.calls[index] = Drawing(*self._forms[target.objgen])
        self.run(call, state._replace(matrix=matrix, clip=clip), depth + 1)


def _is_white(step: bytes) -> bool:
    return _WHITE.fullmatch(re.sub(rb"\.0* ", b" ", step)) is not None


def _image(index: int, state: _State, source: str, image: Object | None) -> Mark:
    return Mark("image", index, 0, UNIT.through(state.matrix), state.clip, state.matrix, source, image=image)


def _end_path(drawing: Drawing, index: int, path: "Outline | None", clips: bool, state: _State) -> _State:
    if path is None or not path.subpaths:
        return state
    operator, source, matrix = drawing.program.operators[index], drawing.program.source, state.matrix
    a, b, c, d, _, _ = six = matrix.shorthand
    reach = state.line_width * max(math.hypot(a, b), math.hypot(c, d)) if operator in STROKES else 0
    extents = {first: extent(points, six) for first, points in path.subpaths.items()}
    if clips:
        outline = reduce(Box.__or__, extents.values())
        drawing.marks.append(Mark("clip", index, CLIP_PART, outline, state.clip, matrix, source))
    if operator != "n" or not clips:
        white = (state.white_stroke or operator not in STROKES) and (
            state.white_fill or operator in ("S", "s", "n")
        )
        for first, box in extents.items():
            drawing.marks.append(
                Mark("path", index, first, box, state.clip, matrix, source, reach, white=white)
            )
    return state._replace(clip=state.clip & outline) if clips else state


class Outline:
    """The subpaths of a path under construction, by the index of their first instruction.

    A figure may have 100,000 segments, so points are flat lists: x, y, x, y.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.subpaths: dict[int, list[float]] = {}
        self._upright = _upright(matrix.shorthand)
        self._current: list[float] = []

    def extend(self, index: int, operator: str, xy: list[float]) -> None:
        if len(xy) % 2:
            raise ValueError("a path has half a point")
        if operator == "re":
            x, y, width, height = xy
            xy = [x + width, y, x + width, y + height, x, y + height, x, y]
        if operator in ("m", "re") or not self._current:
            if xy:
                self.subpaths[index] = self._current = xy
        elif operator == "c":
            self._curve(self._current[-2:] + xy)
        elif operator == "v":
            self._curve(self._current[-2:] * 2 + xy)
        elif operator == "y":
            self._curve(self._current[-2:] + xy + xy[-2:])
        else:
            self._current += xy

    def _curve(self, points: list[float]) -> None:
        ax, ay, bx, by, cx, cy, dx, dy = points
        between = (ax <= bx <= dx and ax <= cx <= dx) or (dx <= bx <= ax and dx <= cx <= ax)
        between &= (ay <= by <= dy and ay <= cy <= dy) or (dy <= by <= ay and dy <= cy <= ay)
        if between and self._upright:
            self._current += (dx, dy)
            return
        for a, b, c, d in _BEZIER:  # control points can lie far from the curve, so take points on it
            self._current += (a * ax + b * bx + c * cx + d * dx, a * ay + b * by + c * cy + d * dy)


def extent(xy: list[float], matrix: tuple[float, ...]) -> Box:
    """The bounding box of points, after a matrix's six numbers have moved them."""
    a, b, c, d, e, f = matrix
    xs, ys = xy[::2], xy[1::2]
    if _upright(matrix):  # two opposite corners then stand for all
        x0, y0, x1, y1 = min(xs), min(ys), max(xs), max(ys)
        xs, ys = [a * x0 + c * y0, a * x1 + c * y1], [b * x0 + d * y0, b * x1 + d * y1]
    else:
        points = list(zip(xs, ys, strict=True))
        xs, ys = [a * x + c * y for x, y in points], [b * x + d * y for x, y in points]
    return Box(min(xs) + e, min(ys) + f, max(xs) + e, max(ys) + f)


def _upright(matrix: tuple[float, ...]) -> bool:
    return matrix[1] == matrix[2] == 0 or matrix[0] == matrix[3] == 0
