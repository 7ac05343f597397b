"""One figure of a PDF as a task, for `faraday replicate PAPER.pdf --figure N`."""

import asyncio
import re
import tempfile
from pathlib import Path
from textwrap import shorten

from faraday.config.paths import cache_folder
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import REQUIRED_FILES, listed_tasks, make_task, store_task
from faraday.errors import FaradayError
from faraday.taskgen.build.cutting import cut_figures, name_figures, survey
from faraday.taskgen.build.isolation import TIMEOUT, isolated
from faraday.taskgen.build.source import paper_id
from faraday.taskgen.build.state import files_digest

_BY_HAND = "`faraday tasks add` cuts a figure by its box."


def task_for_figure(pdf: Path, number: str | None) -> FigureTask:
    """Cut one figure as a task. It's kept in the cache, as a set of one, so its rubric is written once."""
    name = paper_id(pdf.stem)
    found = asyncio.run(isolated(TIMEOUT, survey, pdf, None))
    if not (findings := name_figures(name, found.figures, [])):
        scan = " Its pages are scans, which `faraday tasks build --model` reads." * bool(found.scanned_pages)
        raise FaradayError(f"No numbered figure was found in {pdf}.{scan} {_BY_HAND}")
    if not (matches := [f for f in findings if number and _number(f.figure.label) == _number(number)]):
        fault = f"{pdf} has no figure {number}" if number else f"Say which figure of {pdf} with --figure N"
        rows = "".join(
            f"  page {f.figure.page:<4}{shorten(f.figure.caption, 90, placeholder='…')}\n" for f in findings
        )
        raise FaradayError(f"{fault}. These were found:\n{rows}{_BY_HAND}")
    with tempfile.TemporaryDirectory() as scratch:
        [finding] = asyncio.run(isolated(TIMEOUT, cut_figures, pdf, matches[:1], Path(scratch)))
        figure, cut = finding.figure, Path(scratch, finding.id)
        if finding.cause:
            raise FaradayError(f"Can't remove {figure.label} from {pdf}: {finding.reason}. {_BY_HAND}")
        root = cache_folder() / "figures" / files_digest(cut, finding.id)[:24]
        paper = {"id": finding.id, "paper_id": name, "domain": "", "topic": "", "split": "test"}
        place = {"label": figure.label, "page": figure.page, "bbox": tuple(figure.box)}
        task = make_task(root, paper | place, f"Can't cut {figure.label} from {pdf}")
        if not listed_tasks(root):
            store_task(task, {file: (cut / file).read_bytes() for file in REQUIRED_FILES}, replace=True)
    return task


def _number(label: str) -> str:
    return re.sub(r"^fig(ure)?\.?|\s|(?<=[a-z])\.", "", label.strip().lower())
