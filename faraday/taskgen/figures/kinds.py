"""What sort of figure it is. A logistic regression weighs its axes, its texture and its caption's words.

`scripts/bench figure_kinds` fits the weights.
"""

import json
import math
import re
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from faraday.taskgen.box import Box, Kind, height, width
from faraday.taskgen.figures.axes import drawn_axes, written_scales
from faraday.taskgen.figures.captions import OPENING
from faraday.taskgen.figures.layout import is_grid
from faraday.taskgen.figures.page import PageContent, pixels, straight

WEIGHTS = Path(__file__).with_name("plot_weights.json")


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
_EXAMPLE = _any_of(r"illustrat examples?\b toy\b depict intuition conceptual proposed our\b")
_NOT_A_GRAPHIC = re.compile(r"(?i)((an?|the|this) )?(table|maps?|pseudo-?code|listing) (of|for|show|summar)")
# A count or a histogram describes the data that a paper starts from, unless a model or a run is named.
_COUNT = re.compile(r"(?i)(\w+ ){0,2}(numbers?|counts?|histograms?|statistics)( and [\w ]+)? of\b")
_OF_A_RUN = _any_of(
    r"accurac error loss performance regret reward score estimat predict simulat result learn trained"
    r" algorithm model activation weights? gradient iteration epoch steps? per\b versus vs\b as.a.function"
)
_AGAINST_A_PLOT = ("samples title", "example title", "ruled text", "texture", "flat tint")
_NUMBERS = re.compile(r"[-−\d.,% ]+")


def classify(caption: str, box: Box, content: PageContent, picture: Image.Image, in_journal: bool) -> Kind:
    """Decide a figure's kind. `picture` shows the box at `axes.SCALE`."""
    seen = evidence(caption, box, content, picture)
    if seen["table or map"] or seen["count of data"]:
        return "other"
    # A bare line between two axes has a diagram's texture.
    is_plain_plot = seen["two labelled axes"] and all(seen[sign] < 0.15 for sign in _AGAINST_A_PLOT)
    is_plain_plot = is_plain_plot and seen["diagram caption"] <= seen["measured title"]
    log_odds = sum(_weights()[name] * value for name, value in seen.items())
    if is_plain_plot or log_odds > least_log_odds(in_journal):
        return "results_plot"
    if seen["diagram title"]:
        return "diagram"
    if seen["ruled text"]:
        return "other"
    return "photo_or_sample" if seen["texture"] > 0.2 or seen["samples title"] else "diagram"


def least_log_odds(in_journal: bool) -> float:
    """Doubt favours a journal's figures, which mix plots with pictures and give the held-out tasks."""
    return -0.3 if in_journal else 0.5


@cache
def _weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(WEIGHTS.read_bytes())
    return weights


def evidence(caption: str, box: Box, content: PageContent, picture: Image.Image) -> dict[str, float]:
    """The regression's inputs, by name."""
    return (
        {"always": 1}
        | _caption_evidence(caption)
        | _text_evidence(box, content)
        | _look(box, content, picture)
    )


def _caption_evidence(caption: str) -> dict[str, float]:
    opening = OPENING.match(caption)
    title = re.split(r"(?<=[a-z)]{2})(?<!vs)\. ", opening["rest"] if opening else caption)[0]
    signs = {
        "table or map": _NOT_A_GRAPHIC.match(title),
        "count of data": _COUNT.match(title) and not _OF_A_RUN.search(caption),
        "plotted caption": _PLOTTED.search(caption),
        "measured caption": _MEASURED.search(caption),
        "measured title": _MEASURED.search(title),
        "diagram caption": _DIAGRAM.search(caption),
        "diagram title": _DIAGRAM.search(title),
        "samples title": _SAMPLES.search(title),
        "example title": _EXAMPLE.search(title),
        "first figure": opening and opening["number"] == "1",
        "long caption": len(caption) > 700,
    }
    return {name: float(bool(sign)) for name, sign in signs.items()}


def _text_evidence(box: Box, content: PageContent) -> dict[str, float]:
    lines = [line for line in content.lines if line.box.centre.within(box)]
    numbers = sum(len(line.text.split()) for line in lines if _NUMBERS.fullmatch(line.text))
    letters = sum(len(line.text) for line in lines if line.text[0] != "(")
    return _counts({"written scales": written_scales(lines), "numbers": numbers}) | {
        "turned text": any(line.turn for line in lines),
        "text and no numbers": letters > 30 and numbers < 3,
        "ruled text": is_grid(box, content),
    }


def _look(box: Box, content: PageContent, picture: Image.Image) -> dict[str, float]:
    grey, fine = content.grey[pixels(box)], picture.convert("L")
    ink, tiles, axes = grey < 215, _tiles(grey), drawn_axes(np.asarray(fine))
    lightest, darkest = tiles.max(axis=(1, 3)), tiles.min(axis=(1, 3))
    labelled = axes["labelled upright axes"], axes["labelled level axes"]
    patterns = _patterns("dark", grey < 200) | _patterns("fine", np.asarray(fine.reduce(2)) < 235)
    return (
        patterns
        | _counts(axes)
        | {
            "a labelled axis": any(labelled),
            "two labelled axes": all(labelled),
            # No white and more than one shade, as in a photograph.
            "texture": float((((lightest < 225) & (lightest - darkest > 8)) | (lightest < 40)).mean()),
            "flat tint": 3 * float(((lightest < 248) & (lightest - darkest <= 3)).mean()),
            "straight ink": float(straight(ink, 25).sum() / max(1, ink.sum())),
            "wide": math.log(width(box) / height(box)),
        }
    )


def _patterns(name: str, ink: np.ndarray) -> dict[str, float]:
    """How often each of the 511 patterns of 3 × 3 pixels occurs. Curves, boxes, letters and photos differ."""
    codes = ndimage.correlate(ink.astype(np.int16), 1 << np.arange(9).reshape(3, 3), mode="constant")
    counts = np.bincount(codes.ravel(), minlength=512)[1:]
    return {
        f"{name}{code}": x for code, x in enumerate((10 * np.sqrt(counts / max(1, counts.sum()))).tolist())
    }


def _counts(counts: dict[str, int]) -> dict[str, float]:
    some = {f"any {name}": float(count > 0) for name, count in counts.items()}
    return some | {f"log {name}": math.log1p(count) for name, count in counts.items()}


def _tiles(grey: np.ndarray) -> np.ndarray:
    rows, columns = grey.shape[0] // 6, grey.shape[1] // 6
    return grey[: rows * 6, : columns * 6].reshape(rows, 6, columns, 6)
