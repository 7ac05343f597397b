"""One figure of a PDF as a task, for `faraday replicate PAPER.pdf --figure N`."""

import asyncio
import tempfile
from pathlib import Path

from faraday.config.paths import cache_folder
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import REQUIRED_FILES, listed_tasks, make_task, store_task
from faraday.errors import FaradayError
from faraday.taskgen.build.cutting import (
    BY_HAND,
    choose_figures,
    cut_figures,
    found_figures,
    name_figures,
    survey,
)
from faraday.taskgen.build.isolation import TIMEOUT, isolated
from faraday.taskgen.build.source import ListedFigure, paper_id
from faraday.taskgen.build.state import files_digest


def task_for_figure(pdf: Path, number: str | None) -> FigureTask:
    """Cut a figure or panel as a task. It's cached as a set of one, so its rubric is written once."""
    name = paper_id(pdf.stem)
    found = asyncio.run(isolated(TIMEOUT, survey, pdf, None))
    if not (findings := name_figures(name, found.figures, [])):
        scan = " Its pages are scans, which `faraday tasks build --model` reads." * bool(found.scanned_pages)
        raise FaradayError(f"No numbered figure was found in {pdf}.{scan} {BY_HAND}")
    if not number:
        raise FaradayError(f"Say which figure of {pdf} with --figure N. {found_figures(findings)}")
    chosen, *_ = asyncio.run(isolated(TIMEOUT, choose_figures, pdf, findings, [ListedFigure(number)]))
    with tempfile.TemporaryDirectory() as scratch:
        [finding] = asyncio.run(isolated(TIMEOUT, cut_figures, pdf, [chosen], Path(scratch)))
        figure, cut = finding.figure, Path(scratch, finding.id)
        if finding.cause:
            raise FaradayError(f"Can't remove {figure.label} from {pdf}: {finding.reason}. {BY_HAND}")
        root = cache_folder() / "figures" / files_digest(cut, finding.id)[:24]
        paper = {"id": finding.id, "paper_id": name, "domain": "", "topic": "", "split": "test"}
        place = {"label": figure.label, "page": figure.page, "bbox": tuple(figure.box)}
        task = make_task(root, paper | place, f"Can't cut {figure.label} from {pdf}")
        if not listed_tasks(root):
            store_task(task, {file: (cut / file).read_bytes() for file in REQUIRED_FILES}, replace=True)
    return task
