"""Whether two gold plots or titles are nearly the same, and whether two splits share a paper or a figure."""

import hashlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from faraday.config.paths import cache_folder
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.store.task import SketchIndex, folded

SAME_PLOT = 0.98  # correlation
SAME_TITLE = 0.9

_CHECK_VERSION = 1  # raise it when `check_splits` refuses more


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
    """Refuse a paper or a figure that two splits share under different ids, as after an edit by hand.

    That reads every paper, so a set that passes is remembered until one of its files changes.
    """
    if len({task.split for task in tasks}) < 2:
        return
    files = [(file, file.stat()) for task in tasks for file in (task.paper, task.gold_plot)]
    facts = [_CHECK_VERSION, [(task.split, task.paper_id) for task in tasks]]
    facts += [[(str(file), status.st_size, status.st_ctime_ns) for file, status in files]]
    passed = cache_folder() / "checked-splits" / hashlib.sha256(ascii(facts).encode()).hexdigest()
    if os.path.exists(passed):  # noqa: PTH110, since a cache that can't be read is only empty
        return
    if leak := next(chain(_shared_plots(tasks), _shared_papers(tasks)), None):
        raise FaradayError(f"{leak} Put both papers in one split, or delete one's lines from tasks.jsonl.")
    with suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()


def _shared_plots(tasks: list[FigureTask]) -> Iterator[str]:
    with ThreadPoolExecutor() as pool:
        plots = list(pool.map(_thumbnail, tasks))
    inks = np.stack([plot.ink for plot in plots])
    for ours, theirs in _pairs_of_splits(tasks):
        for i, j in np.argwhere(inks[ours] @ inks[theirs].T >= SAME_PLOT):
            if same_plot(plots[ours[i]], plots[theirs[j]]):
                yield f"{_both(tasks[ours[i]], tasks[theirs[j]])} have the same gold plot."


def _shared_papers(tasks: list[FigureTask]) -> Iterator[str]:
    papers = list({task.paper_id: task for task in tasks}.values())
    sketches = [task.text_sketch() for task in papers]
    for ours, theirs in _pairs_of_splits(papers):
        index = SketchIndex(sketches[j] for j in theirs)
        for i in ours:
            if (j := index.find(sketches[i])) is not None:
                yield f"{_both(papers[i], papers[theirs[j]])} are from the same paper."


def _pairs_of_splits(tasks: list[FigureTask]) -> Iterator[tuple[list[int], list[int]]]:
    """For every two splits, the positions of their tasks."""
    splits = dict.fromkeys(task.split for task in tasks)
    return combinations([[i for i, task in enumerate(tasks) if task.split == split] for split in splits], 2)


def _both(first: FigureTask, second: FigureTask) -> str:
    return f"{first.id} in {first.split} and {second.id} in {second.split}"


def _thumbnail(task: FigureTask) -> Thumbnail:
    try:
        return thumbnail(task.gold_plot)
    except OSError:
        raise FaradayError(f"{task.gold_plot} is damaged or not an image. Cut the task again.") from None
