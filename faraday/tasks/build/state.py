"""What earlier builds of a set did, which tells new work from old, and their tasks from a person's."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from faraday.envs.replication.task_set import REQUIRED_FILES
from faraday.errors import FaradayError
from faraday.records.atomic import write_atomically
from faraday.records.digest import file_digest
from faraday.records.task import Split
from faraday.tasks.build.splits import SplitRule
from faraday.tasks.figure import Figure

FOLDER = ".build"


class Finding(BaseModel):
    """A figure, and the task that it became or the reason why it didn't."""

    id: str
    figure: Figure
    cause: Literal["kind", "appendix", "model", "redaction"] | None = None
    reason: str = ""


class Reading(BaseModel):
    """All that was learned from one PDF."""

    sha256: str
    model: str | None
    all_figures: bool
    appendix: bool = True
    sketch: list[int]
    scanned_pages: list[int]
    findings: list[Finding]


class Description(BaseModel):
    """The fields that all of a paper's tasks share."""

    year: int | None
    domain: str
    topic: str
    split: Split


class Entry(BaseModel):
    origin: str
    arxiv: str | None
    listed_split: Split | None
    description: Description
    reading: Reading
    written: dict[str, str]  # each task's `files_digest`, kept after a person deletes the task


class State(BaseModel):
    format: Literal[1] = 1
    rule: SplitRule = SplitRule(domain_validates=True)
    papers: dict[str, Entry] = {}

    @classmethod
    def read(cls, root: Path) -> "State":
        path = root / FOLDER / "state.json"
        if not path.exists():
            return cls()
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            if error.errors()[0]["loc"] == ("format",):
                raise FaradayError(f"A newer Faraday wrote {path}. Upgrade this one.") from None
            raise FaradayError(
                f"{path} is damaged. Delete it: the tasks stay, and the papers are read again."
            ) from None

    def write(self, root: Path) -> None:
        write_atomically(root / FOLDER / "state.json", self.model_dump_json())


def files_digest(folder: Path, *fields: Any) -> str:
    """Changes when someone mends a task's files or these fields, or gives it an experiment."""
    files = [folder / name for name in (*REQUIRED_FILES, "experiment.py")]
    hashes = [file_digest(file) if file.is_file() else None for file in files]
    return hashlib.sha256(json.dumps([hashes, fields]).encode()).hexdigest()
