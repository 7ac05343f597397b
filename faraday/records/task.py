"""A task: a caption, a gold plot, and the paper with that one figure removed."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Split = Literal["train", "validation", "test"]


class Task(BaseModel):
    """One line of `tasks.jsonl`, and the folder that holds its files."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    format: Literal[1] = 1
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$")  # it names folders
    paper_id: str = Field(min_length=1)
    year: int | None = None
    domain: str
    topic: str
    split: Split
    label: str
    page: int = Field(ge=1)
    bbox: tuple[float, float, float, float]  # PDF points, origin top left, without the caption
    folder: Path = Field(exclude=True)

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
