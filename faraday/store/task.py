"""Tasks, and the hashes and sketches by which a task or a copy of it is recognised."""

import hashlib
import json
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, field_validator

Split = Literal["train", "validation", "test"]

SKETCH_SIZE = 128
SAME_TEXT = 0.3  # the share of five-word runs in common


@dataclass(frozen=True)
class Image:
    """A task's own container image. Its sandbox has a writable root, and ends with all that was written."""

    name: str  # with a `context`, it should change whenever that does
    context: Path | None = None  # a folder with a Dockerfile, to build from if the runtime lacks the image
    build_seconds: float = 600
    workdir: str | None = None  # in place of the image's
    env: tuple[tuple[str, str], ...] = ()  # besides the image's


@dataclass(frozen=True)
class Resources:
    """What a task asks for. Where it asks for nothing, the run's settings hold."""

    minutes: float | None = None
    gpus: int | None = None  # whole cards, which no other sandbox uses meanwhile
    cpus: int | None = None
    memory_mb: int | None = None
    requirements: Path | None = None  # a file that names further Python packages
    disk_mb: int | None = None
    image: Image | None = None
    hosts: tuple[str, ...] | None = None  # of those that the run allows, only these: NAME or *.NAME


USUAL = Resources()


class Task(BaseModel):
    """One task.

    Subclass it with the fields that your prompt and score need, which must be storable as JSON.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")
    cluster_name: ClassVar[str] = "tasks"  # what messages call its clusters

    id: str
    split: Split

    @field_validator("id", mode="before")
    @classmethod
    def _may_be_a_number(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("id")
    @classmethod
    def _names_a_folder(cls, value: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,119}", value):
            raise ValueError("it names a folder: use up to 120 of A-Z a-z 0-9 . _ -, a letter or digit first")
        return value

    @field_validator("split", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    def __hash__(self) -> int:
        return hash(self.id)  # a subclass may have lists

    def cluster(self) -> str:
        """The source that related tasks share, such as a paper. Statistics count each cluster once."""
        return self.id

    def facets(self) -> dict[str, str]:
        """The slices that a report breaks scores down by, such as {"difficulty": "hard"}."""
        return {}

    def stratum(self) -> float | None:
        """A number, such as a difficulty, whose range each training batch spans evenly."""
        return None

    def sandbox_resources(self) -> Resources:
        """The time, hardware and packages of its episodes. A judge's rerun gets all but the time."""
        return USUAL

    def images(self) -> list[Image]:
        """The images to build before a run: its episodes', and any that its score needs."""
        return [image] if (image := self.sandbox_resources().image) else []

    def fingerprint(self) -> str:
        """A text that changes whenever the task does. A run resumes only with the same tasks."""
        return json.dumps(self._fields(), sort_keys=True)

    def duplicate_key(self) -> str:
        """A key that is the same for any copy of the task, under whatever id and split."""
        content = self._fields("id", "split") or self.id
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]

    def text_sketch(self) -> list[int]:
        """A `sketch` of its cluster's text, by which a near copy is recognised."""
        return []

    def report_fields(self) -> dict[str, Any]:
        """What an evaluation stores of it, as fields of `TaskFacts`."""
        return {"facets": self.facets()}

    def _fields(self, *excluded: str) -> Any:
        plain, typed = (self.model_dump(mode=mode, exclude=set(excluded)) for mode in ("json", "python"))
        return _with_sets_sorted(plain, typed)


def _with_sets_sorted(plain: Any, typed: Any) -> Any:
    """`plain`, the JSON form of `typed`, with its sets sorted. Each process has its own order for a set."""
    match plain, typed:
        case list(), set() | frozenset():
            return sorted(plain, key=json.dumps)
        case list(), list() | tuple() if len(plain) == len(typed):
            return list(map(_with_sets_sorted, plain, typed))
        case dict(), dict() if len(plain) == len(typed):
            return dict(zip(plain, map(_with_sets_sorted, plain.values(), typed.values()), strict=True))
    return plain


TaskT = TypeVar("TaskT", bound=Task)


def resources_of(task: object) -> Resources:
    """A scenario's task may be any object."""
    return task.sandbox_resources() if isinstance(task, Task) else USUAL


def held_out_tasks(tasks: Sequence[TaskT]) -> list[TaskT]:
    """The test split, or the validation split if there is no test split."""
    return [t for t in tasks if t.split == "test"] or [t for t in tasks if t.split == "validation"]


def content_hash(tasks: Iterable[Task]) -> str:
    """A hash that names a revision of these tasks, wherever their files are."""
    digest = hashlib.sha256()
    for task in sorted(tasks, key=lambda task: task.id):
        digest.update(task.fingerprint().encode())
    return digest.hexdigest()


def sketch(text: str) -> list[int]:
    """The smallest hashes of the text's five-word runs: a sample that any copy of it would also draw."""
    words = re.findall(r"[^\W\d_]{2,}", folded(text.replace("-\n", "")))
    runs = {zlib.crc32(" ".join(words[i : i + 5]).encode()) for i in range(len(words) - 4)}
    return sorted(runs)[:SKETCH_SIZE]


def same_text(first: list[int], second: list[int]) -> bool:
    if min(len(first), len(second)) < SKETCH_SIZE:  # too little text to tell
        return False
    sample = sorted({*first, *second})[:SKETCH_SIZE]
    return len(set(sample).intersection(first, second)) >= SAME_TEXT * SKETCH_SIZE


class SketchIndex:
    """Finds the sketches that are of the same text as another, without comparing it with each."""

    def __init__(self, sketches: Iterable[list[int]]) -> None:
        self._sketches = list(sketches)
        self._holders: dict[int, list[int]] = {}
        for number, hashes in enumerate(self._sketches):
            for each in hashes:
                self._holders.setdefault(each, []).append(number)

    def find(self, hashes: list[int]) -> int | None:
        """The position of the first such sketch."""
        shared = Counter(chain.from_iterable(self._holders.get(each, ()) for each in hashes))
        near = sorted(number for number, count in shared.items() if count >= SAME_TEXT * SKETCH_SIZE)
        return next((number for number in near if same_text(hashes, self._sketches[number])), None)


def folded(text: str) -> str:
    """The text in lower case, without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)).casefold()
