"""Whether two gold plots or titles are nearly the same, and whether two splits share a paper or a figure."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from faraday.envs.replication.paper import paper_text
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.store.task import folded, same_text, sketch

SAME_PLOT = 0.98  # correlation
SAME_TITLE = 0.9


class Thumbnail(NamedTuple):
    aspect: float
    ink: NDArray[np.float32]  # of zero mean and unit length


def thumbnail(plot: Path) -> Thumbnail:
    """A small, normalised copy of a plot, which is the same whatever the plot's size and margins."""
    with Image.open(plot) as image:
        ink = ImageOps.invert(image.convert("L"))
    ink = ink.crop(ink.point(lambda level: 255 * (level > 24)).getbbox())
    small = ink.resize((64, 64), Image.Resampling.BOX).filter(ImageFilter.GaussianBlur(1))
    pixels = np.asarray(small, dtype=np.float32)[3:-3, 3:-3].ravel()  # any two framed plots share the frame
    pixels -= pixels.mean()
    return Thumbnail(ink.width / ink.height, pixels / (np.linalg.norm(pixels) or 1))


def same_plot(first: Thumbnail, second: Thumbnail) -> bool:
    return 0.9 < first.aspect / second.aspect < 1.1 and float(first.ink @ second.ink) >= SAME_PLOT


def shows_title(page: str, title: str) -> bool:
    """Whether a page has this title. Only letters count, since typesetting scatters a title's spaces."""
    page, title = (re.sub(r"[\W_]", "", folded(text)) for text in (page, title))
    anchor = SequenceMatcher(None, page, title, autojunk=False).find_longest_match()
    start = max(0, anchor.a - anchor.b)
    return (
        SequenceMatcher(None, page[start : start + len(title)], title, autojunk=False).ratio() >= SAME_TITLE
    )


def check_splits(tasks: list[FigureTask]) -> None:
    """Refuse a paper or a figure that two splits share under different ids, as after an edit by hand."""
    if len({task.split for task in tasks}) > 1 and (leak := next(_leaks(tasks), None)):
        raise FaradayError(f"{leak} Put both papers in one split, or delete one's lines from tasks.jsonl.")


def _leaks(tasks: list[FigureTask]) -> Iterator[str]:
    plots = [(task, _thumbnail(task)) for task in tasks]
    for (first, plot), (second, other_plot) in combinations(plots, 2):
        if first.split != second.split and same_plot(plot, other_plot):
            yield f"{first.id} in {first.split} and {second.id} in {second.split} have the same gold plot."
    texts = [(task, sketch(paper_text(task.paper))) for task in {t.paper_id: t for t in tasks}.values()]
    for (first, text), (second, other_text) in combinations(texts, 2):
        if first.split != second.split and same_text(text, other_text):
            yield f"{first.id} in {first.split} and {second.id} in {second.split} are from the same paper."


def _thumbnail(task: FigureTask) -> Thumbnail:
    try:
        return thumbnail(task.gold_plot)
    except OSError:
        raise FaradayError(f"{task.gold_plot} is damaged or not an image. Cut the task again.") from None
