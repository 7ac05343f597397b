"""Sorts what is on a page into obstacles, which no figure may cover, and pieces, which make figures."""

from dataclasses import dataclass, replace

import numpy as np

from faraday.taskgen.box import Box, height, hull, is_rule, width, x_gap, y_gap
from faraday.taskgen.figures.captions import Caption
from faraday.taskgen.figures.lines import Line
from faraday.taskgen.figures.page import PageContent, ink_on, islands, pixels, straight
from faraday.taskgen.figures.typesetting import Typesetting

_SMALLEST_DRAWING = 14  # points a side. Less is a symbol, or text set as outlines


@dataclass(frozen=True, eq=False)
class Piece:
    box: Box
    line: Line | None = None  # None for ink

    @property
    def drawing(self) -> bool:
        return not self.line and min(width(self.box), height(self.box)) >= _SMALLEST_DRAWING

    @property
    def rule(self) -> bool:
        return not self.line and is_rule(self.box)


@dataclass(frozen=True)
class Layout:
    pieces: list[Piece]
    body: list[Piece]
    floats: list[Box]  # captions and tables

    @property
    def obstacles(self) -> list[Box]:
        return self.floats + [piece.box for piece in self.body]


def lay_out(content: PageContent, captions: list[Caption], style: Typesetting) -> Layout:
    area = style.text_area(content)
    marks = [Piece(box) for box in _marks(content, area, captions)]
    drawings = [mark.box.grown(1) for mark in marks if mark.drawing]
    taken = {line for caption in captions for line in caption.lines}
    lines = [line for line in content.lines if line not in taken and line.box.centre.within(area)]
    free = [line for line in lines if not line.included and not any(map(line.box.within, drawings))]
    body = set(style.body(free))
    floats = [caption.box for caption in captions]
    # Fraction bars, underlines and the like belong to their text.
    text = [box.grown(2.5) for box in floats + [line.box for line in body]]
    pieces = [mark for mark in marks if not any(map(mark.box.within, text))]
    pieces += [Piece(line.box, line) for line in lines if line not in body]
    layout = Layout(pieces, [Piece(line.box, line) for line in body], floats)
    for caption in captions:
        if not caption.label and (table := _table(caption.box, layout, content)):
            rest = [piece for piece in layout.pieces if not piece.box.centre.within(table.grown(1))]
            layout = replace(layout, pieces=rest, floats=[*layout.floats, table])
    return layout


def _marks(content: PageContent, area: Box, captions: list[Caption]) -> list[Box]:
    """The ink that isn't text."""
    blank = np.zeros_like(content.ink)
    for line in content.lines:
        blank[pixels(line.box.grown(1))] = True
    for caption in captions:
        blank[pixels(caption.box)] = True
    marks = []
    for box in islands(content.ink & ~blank, area):
        framed = [caption.box for caption in captions if caption.box.within(box.grown(1))]
        if not framed:
            marks.append(box)
            continue
        # A frame or a tint that takes in the caption is the page's, and the figure is what lies on it.
        ink = ink_on(content.grey, content.grey[pixels(framed[0].grown(2))])
        marks += islands(ink & ~blank, box.grown(-3))
    return marks


def _table(caption: Box, layout: Layout, content: PageContent) -> Box | None:
    runs = [run for down in (True, False) if (run := typeset_run(caption, down, layout, content))]
    if not runs:
        return _drawn_table(caption, layout)
    table = min(runs, key=lambda run: (not run[1], y_gap(run[0], caption)))[0]
    # Its notes: a few words or more to the line, straight under it, from its left edge or the caption's.
    for piece in sorted(layout.pieces, key=lambda piece: piece.box.y0):
        note = piece.line and not piece.line.included and len(piece.line.text.split()) >= 4
        flush = piece.box.x0 < table.x0 + 12 and x_gap(piece.box, table) < 0
        if note and flush and table.y0 > caption.y0 and -2 < piece.box.y0 - table.y1 < 12:
            table |= piece.box
    return table


def _drawn_table(caption: Box, layout: Layout) -> Box | None:
    """A table that is a picture, or whose text is outlines: what hangs close under its caption."""
    under = [p.box for p in layout.pieces if p.box.y0 > caption.y1 - 1 and x_gap(p.box, caption) < 0]
    table = None
    for box in sorted(under, key=lambda box: box.y0):
        if y_gap(box, table or caption) > (6 if table else 16):
            break
        table = table | box if table else box
    return table


def typeset_run(caption: Box, down: bool, layout: Layout, content: PageContent) -> tuple[Box, bool] | None:
    """The rules and text that adjoin a caption, as in a table or a listing, and whether there are rules."""

    def distance(box: Box) -> float:
        return box.centre.y0 - caption.y1 if down else caption.y0 - box.centre.y0

    obstacles = [
        obstacle for obstacle in layout.floats if distance(obstacle) > 0 and x_gap(obstacle, caption) < 0
    ]
    limit = min(map(distance, obstacles), default=float("inf"))
    ahead = [piece for piece in layout.pieces + layout.body if 0 < distance(piece.box) < limit]
    run: list[Piece] = []
    ruled: list[Box] = []
    span = caption
    for piece in sorted(ahead, key=lambda piece: y_gap(piece.box, caption)):
        if x_gap(piece.box, span) > 0:
            continue
        # Rules that part the columns may come as pieces with no text of their own.
        joined = bool(run) and y_gap(piece.box, span) < 4
        grid = piece.drawing and (_only_rules if joined else is_grid)(piece.box, content)
        if y_gap(piece.box, span) > (16 if run else 28) or (piece.drawing and not grid):
            break
        if not ruled and piece in layout.body:
            break
        if grid or piece.rule:
            if ruled and y_gap(piece.box, span) > 9 and abs(width(piece.box) - width(ruled[0])) > 4:
                break
            if not ruled or width(piece.box) > 0.9 * width(ruled[0]):
                ruled.append(piece.box)
        run.append(piece)
        span |= piece.box
    if ruled and height(box := hull(ruled)) > 10:
        head = [piece.box for piece in run if distance(piece.box) < distance(ruled[0])]
        return hull([box, *head]), True
    if ruled and y_gap(ruled[0], caption) > 10:
        run = [piece for piece in run if distance(piece.box) <= distance(ruled[0])]
    own = [piece.box for piece in run if piece not in layout.body]
    return (hull(own), False) if len(own) > 2 else None


def is_grid(box: Box, content: PageContent) -> bool:
    """Whether a drawing is straight rules or tinted cells, with text between them."""
    return sum((line.box & box).area for line in content.lines) >= 0.1 * box.area and _only_rules(
        box, content
    )


def _only_rules(box: Box, content: PageContent) -> bool:
    text = np.zeros_like(content.ink)
    for line in content.lines:
        text[pixels(line.box.grown(1))] = True
    grey, bare = content.grey[pixels(box)], ~text[pixels(box)]
    crooked = (grey < 215) & ~straight(grey < 215, 9)
    solid = (bare & (grey < 128)).sum() > 0.3 * box.area  # a dark picture is all straight runs too
    return bool(not solid and (bare & crooked).sum() < 0.004 * box.area)
