"""The gold plot and caption of a run's tasks, which lie in its task set and not in the run."""

from pathlib import Path

from faraday.errors import FaradayError
from faraday.viewer.sources import Source


class Figures:
    def __init__(self, source: Source, task_set: Path | None = None) -> None:
        self.folder = task_set or _task_set(source)

    def gold(self, task: str) -> bytes | None:
        return self._read(task, "gold.png")

    def has_gold(self, task: str) -> bool:
        return bool(self.folder and (self.folder / task / "gold.png").is_file())

    def caption(self, task: str) -> str:
        return (self._read(task, "caption.md") or b"").decode("utf-8-sig", errors="replace").strip()

    def _read(self, task: str, name: str) -> bytes | None:
        file = self.folder and self.folder / task / name
        return file.read_bytes() if file and file.is_file() else None


def _task_set(source: Source) -> Path | None:
    """A relative path began where the run was launched, which is usually a folder above it."""
    tasks = source.settings.tasks
    if tasks.path is None or not source.settings.is_replication:
        return None
    try:
        places = [tasks.folder, *(parent / tasks.path for parent in source.path.parents)]
    except FaradayError:  # it's on the Hub, and not in the cache
        return None
    return next((place for place in places if (place / "tasks.jsonl").is_file()), None)
