"""A replication task: a caption, a gold plot, and the paper with that one figure removed."""

import json
from operator import not_
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from faraday.store.files import file_digest
from faraday.store.task import Resources, Task, sketch

_ONLY_IF_SET: dict[str, Any] = {"exclude_if": lambda value: value is None}


class FigureTask(Task):
    """One line of `tasks.jsonl`, and the folder that holds its files."""

    model_config = ConfigDict(extra="ignore", str_strip_whitespace=True, allow_inf_nan=False)
    cluster_name: ClassVar[str] = "papers"

    format: Literal[1] = 1
    paper_id: str = Field(min_length=1)
    year: int | None = None
    domain: str
    topic: str
    label: str
    page: int = Field(ge=1)
    bbox: tuple[float, float, float, float]  # PDF points, origin top left, without the caption
    # Judgements about the task, which change nothing in a rollout. A line has them only once they are made.
    checked_by: str = Field("", exclude_if=not_)  # who judged that a computer could produce the figure
    needs_data: str = Field("", exclude_if=not_)  # the outside data that it takes, in words
    variant: Annotated[str, BeforeValidator(str)] = Field("", exclude=True)  # if `tasks variants` made it
    # Its own time and hardware, in place of the run's.
    minutes: float | None = Field(default=None, gt=0, le=8 * 60, **_ONLY_IF_SET)
    gpus: int | None = Field(default=None, ge=0, le=8, **_ONLY_IF_SET)
    cpus: int | None = Field(default=None, ge=1, **_ONLY_IF_SET)
    memory_mb: int | None = Field(default=None, ge=256, **_ONLY_IF_SET)
    folder: Path = Field(exclude=True)

    @field_validator("id")
    @classmethod
    def _is_no_file_of_the_set(cls, value: str) -> str:
        if value.lower() in ("tasks.jsonl", "readme.md"):
            raise ValueError("the task set has a file of that name")
        return value

    @field_validator("year", "minutes", "gpus", "cpus", "memory_mb", mode="before")
    @classmethod
    def _blank_is_missing(cls, value: Any) -> Any:
        return None if isinstance(value, str) and not value.strip() else value

    @property
    def paper(self) -> Path:
        return self.folder / "paper.pdf"

    @property
    def gold_plot(self) -> Path:
        return self.folder / "gold.png"

    @property
    def experiment(self) -> Path:
        """The source of a practice task's experiment. Other tasks have no such file."""
        return self.folder / "experiment.py"

    @property
    def requirements(self) -> Path:
        """The Python packages that it needs, if it has such a file."""
        return self.folder / "requirements.txt"

    @property
    def note(self) -> Path:
        """What only the judge is told, if it has such a file. For a false claim, it's what is true."""
        return self.folder / "judge_note.md"

    @property
    def caption(self) -> str:
        return (self.folder / "caption.md").read_text(encoding="utf-8-sig").strip()

    def cluster(self) -> str:
        return self.paper_id

    def stratum(self) -> int | None:
        return self.year

    def sandbox_resources(self) -> Resources:
        requirements = self.requirements if self.requirements.is_file() else None
        return Resources(self.minutes, self.gpus, self.cpus, self.memory_mb, requirements)

    def fingerprint(self) -> str:
        """The task's fields and its files' hashes. Rubrics are left out, since runs write them."""
        files = filter(
            Path.is_file, (self.paper, self.gold_plot, self.experiment, self.requirements, self.note)
        )
        hashes = {file.name: file_digest(file) for file in files}
        fields = self.model_dump(exclude={"checked_by", "needs_data"})
        return json.dumps([fields, self.caption, hashes], sort_keys=True)

    def duplicate_key(self) -> str:
        return file_digest(self.gold_plot)

    def text_sketch(self) -> list[int]:
        from faraday.envs.replication.paper import paper_text  # reading a set needs no PDF library

        return sketch(paper_text(self.paper))

    def report_fields(self) -> dict[str, Any]:
        return {"year": self.year, "domain": self.domain, "topic": self.topic}
