"""Cuts one task from a paper and adds it to a task set."""

import re
from pathlib import Path

from faraday.envs.replication.paper import read_paper
from faraday.envs.replication.practice.experiment import Experiment
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import lines_with, make_task, store_task
from faraday.errors import FaradayError
from faraday.records.task import Split
from faraday.tasks import cut
from faraday.tasks.box import Box

_LABEL = re.compile(r"[\W_]*(fig(?:ure)?\.?\s*((?:[A-Z]\.?)?\d+(?:\.\d+)*(?:[a-z]\b)?))", re.IGNORECASE)


def add_task(
    pdf: Path,
    out: Path,
    *,
    page: int,
    bbox: tuple[float, float, float, float],
    caption: str,
    label: str | None = None,
    task_id: str | None = None,
    paper_id: str | None = None,
    year: int | None = None,
    domain: str = "ml",
    topic: str = "",
    split: Split = "train",
    experiment: Path | None = None,
    replace: bool = False,
) -> FigureTask:
    """Add the figure in `bbox` on `page` (from 1) to the set in `out`. A refused task writes nothing.

    `bbox` is in points from the top left of the page as displayed, and leaves the caption out.
    """
    paper = read_paper(pdf)
    box = cut.box_on_page(paper, page, Box(*bbox), str(pdf))
    if not (caption := caption.strip()):
        raise FaradayError("The caption is empty. Give the figure's caption as the paper has it.")
    label = label or _label_in(caption) or f"Figure on page {page}"
    paper_id = paper_id or pdf.stem
    fields = {
        "id": task_id or cut.task_id(paper_id, label),
        "paper_id": paper_id,
        "year": year,
        "domain": domain,
        "topic": topic,
        "split": split,
        "label": label,
        "page": page,
        "bbox": tuple(box),
    }
    task = make_task(out, fields, f"Can't add a task from {pdf}")
    lines_with(task, replace=replace)  # refuse a clash before the slow part

    files = {}
    if experiment is not None:
        Experiment.read(experiment)
        files["experiment.py"] = experiment.read_bytes()
    try:
        files |= cut.Cutter(paper).cut(page, box, caption)
    except FaradayError as error:
        raise FaradayError(
            f"Can't remove {label} from page {page} of {pdf}: {error}. Nothing was written."
        ) from None

    try:
        store_task(task, files, replace=replace)
    except OSError as error:
        raise FaradayError(f"Can't write the task to {out}: {error.strerror}.") from None
    return task


def _label_in(caption: str) -> str | None:
    match = _LABEL.match(caption)
    return f"Figure {match[2]}" if match else None
