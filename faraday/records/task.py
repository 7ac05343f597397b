"""A task: a caption, a gold plot, and the paper with that one figure removed."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Split = Literal["train", "validation", "test"]


class Task(BaseModel):
    """One line of `tasks.jsonl`, and the folder that holds its files."""

    model_config = ConfigDict(
        frozen=True,
        extra="ignore",
        str_strip_whitespace=True,
        allow_inf_nan=False,
    )

    format: Literal[1] = 1
    id: str
    paper_id: str = Field(min_length=1)
    year: int | None = None
    domain: str
    topic: str
    split: Split
    label: str
    page: int = Field(ge=1)
    bbox: tuple[float, float, float, float]  # PDF points, origin top left, without the caption
    folder: Path = Field(exclude=True)

    @field_validator("id")
    @classmethod
    def _names_a_folder(cls, value: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,119}", value):
            raise ValueError("it names a folder: use up to 120 of A-Z a-z 0-9 . _ -, a letter or digit first")
        if value.lower() in ("tasks.jsonl", "readme.md"):
            raise ValueError("the task set has a file of that name")
        return value

    @field_validator("split", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("year", mode="before")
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
    def caption(self) -> str:
        return (self.folder / "caption.md").read_text(encoding="utf-8-sig").strip()
