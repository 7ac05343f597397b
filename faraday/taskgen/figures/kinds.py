"""What sort of figure it is. Its axes and its caption's words each count as evidence."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from PIL import Image
from scipy import ndimage

from faraday.taskgen.box import Box, Kind
from faraday.taskgen.figures.captions import OPENING
from faraday.taskgen.figures.layout import is_grid
from faraday.taskgen.figures.lines import Line
from faraday.taskgen.figures.page import PageContent, pixels, straight, strokes

SCALE = 3  # pixels a point, at which the smallest labels stand clear of their axis

_NUMBER = re.compile(r"([-+]?\d*\.?\d+(?:e[-+]?\d+)?)[%kKMx×]?")


def has_written_scale(lines: list[Line]) -> bool:
    """Whether three numbers in a row or a column rise by equal steps or by equal factors."""
    rows = defaultdict[int, list[tuple[float, float]]](list)
    columns = defaultdict[int, list[tuple[float, float]]](list)
    for line in lines:
        words = re.sub("[−–]", "-", line.text).replace(",", "").split()
        values = [float(match[1]) for word in words if (match := _NUMBER.fullmatch(word))]
        if values and len(values) == len(words):
            rows[round(line.box.y1 / 3)] += [(line.box.x0, value) for value in values]
            if len(values) == 1:
                columns[round(line.box.x1 / 4)].append((line.box.y0, values[0]))
    return any(map(_is_scale, [*rows.values(), *columns.values()]))


def _is_scale(placed: list[tuple[float, float]]) -> bool:
    values = [value for _, value in sorted(placed, key=lambda pair: pair[0])]
    return any(
        a != b and (abs(a + c - 2 * b) < 1e-3 * abs(b - a) or (a * c == b * b and b != 0))
        for a, b, c in zip(values, values[1:], values[2:], strict=False)
    )


def drawn_scales(grey: np.ndarray) -> int:
    """In how many of the two directions small marks stand evenly spaced along a line or a panel's edge."""
    grey = grey.astype(np.int16)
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
    return _lines_an_edge(left, upright, level) + _lines_an_edge(under, level[::-1].T, upright[::-1].T)


def _lines_an_edge(labels: list[tuple[int, slice]], along: np.ndarray, across: np.ndarray) -> bool:
    """Whether labels line an axis to their right. Each is the column at which it ends, and its rows."""
    edges = np.array([edge for edge, _ in labels])
    for edge in set(edges.tolist()):
        flush = [labels[index][1] for index in np.flatnonzero((edge - SCALE <= edges) & (edges <= edge))]
        beside = slice(max(0, edge - 2 * SCALE), edge + 10 * SCALE)
        for run in _even_runs(sorted(flush, key=lambda rows: rows.start)):
            axis = along[run[0] : run[-1], beside].mean(axis=0).max() > 0.95
            grid = len(run) > 3 and all(across[max(0, at - 4) : at + 4, beside].any() for at in run)
            if axis or grid:
                return True
    return False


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


def _any_of(stems: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(stems.split())})", re.IGNORECASE)


_MEASURED = _any_of(
    r"accurac errors?\b loss performance regret reward returns?\b score precision recall convergen estimat"
    r" predict forecast result compar r?mse\b runtime speed latency throughput ablation effects?\b posterior"
    r" likelihood perplexit rates?\b ratio\b averaged?\b mean\b median distribution densit correlation"
    r" varying sensitivity improve"
)
_PLOTTED = _any_of(
    r"(box|scatter|bar)?plot curves?\b histogram as.a.function versus vs\b axis axes heat.?map spectr(um|a)\b"
    r" error.bars confidence.interval standard.(deviation|error) log.scale umap t-sne"
)
_DIAGRAM = _any_of(
    r"architecture diagram schema flow.?chart workflow pipeline overview framework procedure graphical.model"
    r" illustrat sketch cartoon set-?up structure.of"
)
_SAMPLES = _any_of(
    r"photo screenshot micrograph images?\b samples\b sampling.from reconstructions? examples?\b qualitative"
    r" frames\b faces\b digits\b"
)
_NOT_A_GRAPHIC = re.compile(r"(?i)((an?|the|this) )?(table|maps?|pseudo-?code|listing) (of|for|show|summar)")
# A count or a histogram describes the data that a paper starts from, unless a model or a run is named.
_COUNT = re.compile(r"(?i)(\w+ ){0,2}(numbers?|counts?|histograms?|statistics)( and [\w ]+)? of\b")
_OF_A_RUN = _any_of(
    r"accurac error loss performance regret reward score estimat predict simulat result learn trained"
    r" algorithm model activation weights? gradient iteration epoch steps? per\b versus vs\b as.a.function"
)
_NUMBERS = re.compile(r"[-−\d.,% ]+")
_ENOUGH = 4  # points of evidence


def classify(caption: str, box: Box, content: PageContent, picture: Image.Image) -> Kind:
    """Decide a figure's kind. `picture` shows the box at `SCALE`."""
    opening = OPENING.match(caption)
    title = re.split(r"(?<=[a-z)]{2})(?<!vs)\. ", opening["rest"] if opening else caption)[0]
    if _NOT_A_GRAPHIC.match(title) or (_COUNT.match(title) and not _OF_A_RUN.search(caption)):
        return "other"

    lines = [line for line in content.lines if line.box.centre.within(box)]
    numbers = sum(len(line.text.split()) for line in lines if _NUMBERS.fullmatch(line.text))
    letters = sum(len(line.text) for line in lines if line.text[0] != "(")
    written, drawn = has_written_scale(lines), drawn_scales(np.asarray(picture.convert("L")))
    pictorial, typeset = _texture_fraction(content.grey[pixels(box)]) > 0.2, is_grid(box, content)
    evidence = [
        (4, drawn >= 1),
        (2, drawn == 2),
        (2, written),
        (2, numbers >= 6),
        (4, _PLOTTED.search(caption)),
        (1, _MEASURED.search(caption)),
        (2, _MEASURED.search(title)),
        (-4, _DIAGRAM.search(title)),
        (-3, _SAMPLES.search(title)),
        (-4, typeset),
        (-2, pictorial and not written),
        (-3, letters > 30 and numbers < 3 and drawn < 2),  # its text can be read, and holds no ticks
    ]
    if sum(points for points, seen in evidence if seen) >= _ENOUGH:
        return "results_plot"
    if _DIAGRAM.search(title):
        return "diagram"
    if typeset:
        return "other"
    return "photo_or_sample" if pictorial or _SAMPLES.search(title) else "diagram"


def _texture_fraction(grey: np.ndarray) -> float:
    """The fraction of 6-point tiles with no white and more than one shade, as in a photograph."""
    rows, columns = grey.shape[0] // 6, grey.shape[1] // 6
    tiles = grey[: rows * 6, : columns * 6].reshape(rows, 6, columns, 6)
    lightest, darkest = tiles.max(axis=(1, 3)), tiles.min(axis=(1, 3))
    return float((((lightest < 225) & (lightest - darkest > 8)) | (lightest < 40)).mean())
