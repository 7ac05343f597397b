"""The data that a replication gets: the run's mounts, and its own folder in `tasks.data`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from faraday.config.settings import Settings
from faraday.envs.replication.paper import paper_text
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.gateway.mounts import check_mount
from faraday.store.task import SketchIndex, sketch

_CHECKED_PDFS = 20  # of a mount


def task_data(settings: Settings, task: FigureTask) -> Path | None:
    """The folder that is named after the task, or else after its paper."""
    folders = _folders(settings.tasks.data) if settings.tasks.data else {}
    return folders.get(task.id.casefold()) or folders.get(task.paper_id.casefold())


@cache
def _folders(root: Path) -> dict[str, Path]:
    try:
        return {path.name.casefold(): path for path in sorted(root.iterdir()) if path.is_dir()}
    except OSError as error:
        raise FaradayError(f"Can't read tasks.data={root}: {error.strerror}.") from None


def missing_data(settings: Settings, tasks: Sequence[FigureTask]) -> str | None:
    """Why `tasks.data` does nothing for these tasks, which is most likely a slip."""
    if not (settings.tasks.data and tasks) or any(task_data(settings, task) for task in tasks):
        return None
    return (
        f"tasks.data={settings.tasks.data} has no folder for any of these tasks. Name each after a paper or "
        f"a task, such as {tasks[0].paper_id} or {tasks[0].id}. For all tasks' data, use sandbox.mounts."
    )


def check_data(settings: Settings, tasks: Sequence[FigureTask]) -> None:
    """Refuse data that can't be mounted, or that holds one of the papers with its figures."""
    own = filter(None, (task_data(settings, task) for task in tasks))
    pdfs = []
    for source in dict.fromkeys([*settings.sandbox.mounts, *own]):
        files = check_mount(source, settings)
        pdfs += [file for file in files if file.suffix.lower() == ".pdf"][:_CHECKED_PDFS]
    papers = list({task.paper_id: task for task in tasks}.values()) if pdfs else []
    index = SketchIndex(task.text_sketch() for task in papers)
    for pdf in pdfs:
        if (found := index.find(_sketch(pdf))) is not None:
            raise FaradayError(
                f"{pdf} is the paper {papers[found].paper_id}, and would show sandboxes the figure that they "
                "must make. Move it out of the data."
            )


def _sketch(pdf: Path) -> list[int]:
    with suppress(FaradayError):  # data may be any PDF
        return sketch(paper_text(pdf))
    return []
