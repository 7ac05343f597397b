"""Signs of a plot's axes: numbers that make a scale, and marks that stand evenly along a line."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy import ndimage

from faraday.taskgen.figures.lines import Line
from faraday.taskgen.figures.page import straight, stretches, strokes

SCALE = 3  # pixels a point, at which the smallest labels stand clear of their axis

_NUMBER = re.compile(r"([-+]?\d*\.?\d+(?:e[-+]?\d+)?)[%kKMx×]?")


def written_scales(lines: list[Line]) -> int:
    """How many rows and columns have three numbers that rise by equal steps or by equal factors."""
    rows = defaultdict[int, list[tuple[float, float]]](list)
    columns = defaultdict[int, list[tuple[float, float]]](list)
    for line in lines:
        words = re.sub("[−–]", "-", line.text).replace(",", "").split()
        values = [float(match[1]) for word in words if (match := _NUMBER.fullmatch(word))]
        if values and len(values) == len(words):
            rows[round(line.box.y1 / 3)] += [(line.box.x0, value) for value in values]
            if len(values) == 1:
                columns[round(line.box.x1 / 4)].append((line.box.y0, values[0]))
    return sum(map(_is_scale, [*rows.values(), *columns.values()]))


def _is_scale(placed: list[tuple[float, float]]) -> bool:
    values = [value for _, value in sorted(placed, key=lambda pair: pair[0])]
    return any(
        a != b and (abs(a + c - 2 * b) < 1e-3 * abs(b - a) or (a * c == b * b and b != 0))
        for a, b, c in zip(values, values[1:], values[2:], strict=False)
    )


def drawn_axes(grey: np.ndarray) -> dict[str, int]:
    """Counts of what a picture of a plot has, whether or not its text can be read."""
    dark, tinted = grey < 190, grey < 248
    marks = ndimage.maximum_filter1d(dark & ~straight(dark, 12 * SCALE), 2 * SCALE - 1, axis=1)
    labels = [
        (rows, columns)
        for rows, columns in ndimage.find_objects(ndimage.label(marks, np.ones((3, 3)))[0])
        if 1.3 * SCALE <= rows.stop - rows.start <= 12 * SCALE
        and columns.stop - columns.start <= 40 * SCALE
        # A label is on white paper, unlike a speck of a photograph.
        and (grey[max(0, rows.start - 2) : rows.stop + 2, columns] > 235).mean() > 0.4
    ]
    upright, level = strokes(tinted, 16 * SCALE, 0), strokes(tinted, 16 * SCALE, 1)
    left = [(columns.stop, rows) for rows, columns in labels]
    under = [(len(grey) - rows.start, columns) for rows, columns in labels]
    return {
        "labelled upright axes": _labelled_edges(left, upright, level),
        "labelled level axes": _labelled_edges(under, level[::-1].T, upright[::-1].T),
        "ticked upright axes": _ticked_lines(dark, upright),
        "ticked level axes": _ticked_lines(dark.T, level.T),
        "short labels": sum(columns.stop - columns.start < 14 * SCALE for _, columns in labels),
        "long labels": sum(columns.stop - columns.start > 22 * SCALE for _, columns in labels),
    }


def _labelled_edges(labels: list[tuple[int, slice]], along: np.ndarray, across: np.ndarray) -> int:
    """How many axes have labels to their left. A label is the column at which it ends, and its rows."""
    edges, found = np.array([edge for edge, _ in labels]), set()
    for edge in set(edges.tolist()):
        flush = [labels[index][1] for index in np.flatnonzero((edge - SCALE <= edges) & (edges <= edge))]
        beside = slice(max(0, edge - 2 * SCALE), edge + 10 * SCALE)
        for run in _even_runs(sorted(flush, key=lambda rows: rows.start)):
            axis = along[run[0] : run[-1], beside].mean(axis=0).max() > 0.95
            grid = len(run) > 3 and all(across[max(0, at - 4) : at + 4, beside].any() for at in run)
            if axis or grid:
                found.add(edge // (8 * SCALE))
                break
    return len(found)


def _ticked_lines(dark: np.ndarray, upright: np.ndarray) -> int:
    """How many sides of upright lines have four or more thin stubs at equal distances."""
    count = 0
    for start, end in stretches(upright.sum(axis=0) >= 24 * SCALE, 1):
        for near, far in ((start - 2, start - 5 * SCALE), (end + 1, end + 5 * SCALE)):
            if end - start <= 2 * SCALE and 0 <= min(near, far) <= max(near, far) < dark.shape[1]:
                stubs = stretches(dark[:, near] & ~dark[:, far] & upright[:, start:end].any(axis=1), 1)
                thin = [slice(*rows) for rows in stubs if rows[1] - rows[0] <= 1.5 * SCALE]
                count += any(len(run) > 3 for run in _even_runs(thin))
    return count


def _even_runs(spans: list[slice]) -> Iterable[list[int]]:
    """The middles of each three or four spans in a row that are equally far apart, with room between."""
    for count in (3, 4):
        for first in range(len(spans) - count + 1):
            run = spans[first : first + count]
            middles = [(span.start + span.stop) // 2 for span in run]
            steps = [b - a for a, b in pairwise(middles)]
            roomy = all(b.start - a.stop >= SCALE for a, b in pairwise(run))
            if roomy and min(steps) >= 5 * SCALE and max(steps) - min(steps) <= 2 + 0.04 * min(steps):
                yield middles
