"""Which split a paper goes to, and what earlier builds of a set did."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from faraday.envs.replication.task_set import REQUIRED_FILES
from faraday.errors import FaradayError
from faraday.store.files import file_digest, write_atomically
from faraday.store.task import Split
from faraday.store.versioned import read_record
from faraday.taskgen.box import Figure
from faraday.taskgen.build.source import ListedFigure

TRAINING_DOMAINS = ("ml", "machine learning", "machine-learning", "machine_learning")
_MIN_TRAINING_PAPERS = 3  # training papers. With fewer, none can be spared for validation

FOLDER = ".build"


@dataclass(frozen=True)
class SplitRule:
    """Assigns papers to splits: by their domain, or by a seeded draw."""

    by: Literal["domain", "seeded"] = "domain"
    seed: int = 0
    validation: float = 0.1
    test: float = 0.2
    # Whether the domain rule gives `validation` of the training papers to validation. A set that was
    # begun before it did has no such field, and keeps its papers where they are.
    domain_validates: bool = False
    reserved: str | None = None  # a paper that the domain rule has in validation, since no other drew it

    def __post_init__(self) -> None:
        if not (self.validation >= 0 and self.test >= 0 and self.validation + self.test <= 1):
            raise FaradayError(
                f"--validation {self.validation:g} and --test {self.test:g} must be fractions that add up "
                "to at most 1, such as 0.1 and 0.2."
            )

    def split_of(self, paper_id: str, domain: str) -> Split:
        draw = self._draw(paper_id)
        if self.by == "seeded":
            if draw < self.test:
                return "test"
            return "validation" if draw < self.test + self.validation else "train"
        if domain not in TRAINING_DOMAINS:
            return "test"
        is_drawn = draw < self.validation or paper_id == self.reserved
        return "validation" if self._validates and is_drawn else "train"

    def with_a_validation_paper(self, splits: Collection[Split], movable: Collection[str]) -> "SplitRule":
        """If no paper's split is validation, reserve one of the `movable` training papers for it."""
        is_needed = "validation" not in splits and list(splits).count("train") >= _MIN_TRAINING_PAPERS
        if self._validates and is_needed and movable:
            return replace(self, reserved=min(movable, key=self._draw))
        return self

    @property
    def _validates(self) -> bool:
        return self.by == "domain" and self.domain_validates and self.validation > 0

    def _draw(self, paper_id: str) -> float:
        """A paper's random number. It depends on no other paper, so that adding papers moves none."""
        return int.from_bytes(hashlib.sha256(f"{self.seed}:{paper_id}".encode()).digest()[:6]) / 2**48


class Finding(BaseModel):
    """A figure, and the task that it became or the reason why it didn't."""

    id: str
    figure: Figure
    cause: Literal["kind", "appendix", "flaw", "unlisted", "model", "redaction"] | None = None
    reason: str = ""


class Reading(BaseModel):
    """All that was learned from one PDF."""

    sha256: str
    model: str | None
    all_figures: bool
    appendix: bool = True
    is_judged: bool = False  # whether its model said what each figure needs
    listed: list[ListedFigure] = []
    unchosen: list[Finding] = []  # the findings before `listed` chose among them
    sketch: list[int]
    scanned_pages: list[int]
    referred_to: int = 0  # how many figures its text refers to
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
    """What earlier builds did, which tells new work from old, and their tasks from a person's."""

    format: Literal[1] = 1
    rule: SplitRule = SplitRule(domain_validates=True)
    papers: dict[str, Entry] = {}

    @classmethod
    def read(cls, root: Path) -> "State":
        fix = "Delete it: the tasks stay, and the papers are read again."
        return read_record(root / FOLDER / "state.json", cls, fix) or cls()

    def write(self, root: Path) -> None:
        write_atomically(root / FOLDER / "state.json", self.model_dump_json())


def files_digest(folder: Path, *fields: Any) -> str:
    """A hash that changes if someone edits a task's files or these fields, or adds a file that runs use."""
    files = [folder / name for name in (*REQUIRED_FILES, "experiment.py")]
    hashes = [file_digest(file) if file.is_file() else None for file in files]
    hashes += map(file_digest, folder.glob("requirements.txt"))
    return hashlib.sha256(json.dumps([hashes, fields]).encode()).hexdigest()
