"""A campaign's task: a contract, an initial program and two evaluators, known by their hashes."""

import ast
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, StringConstraints, ValidationError, field_validator, model_validator

from faraday.analysis.audit import MARGIN
from faraday.config.prompts import read_prompt
from faraday.config.resolve import parse_yaml
from faraday.config.section import Section
from faraday.errors import FaradayError
from faraday.gateway.client import what_is_wrong
from faraday.store.campaign import TaskLock
from faraday.store.campaign_folder import CampaignFolder
from faraday.store.files import file_digest
from faraday.store.versioned import require_record

CONTRACT, STATEMENT, INITIAL_PROGRAM, REFERENCES = "task.yaml", "task.md", "initial.py", "references.bib"
PROGRAM_BYTES = 200_000

_REQUIRED = (CONTRACT, STATEMENT, INITIAL_PROGRAM, "search/evaluate.py", "final/evaluate.py")
PARTS = (CONTRACT, STATEMENT, INITIAL_PROGRAM, "public", "search", "final")
_MAX_FILES, _MAX_BYTES = 10_000, 2 << 30


class Contract(Section):
    format: Literal[1] = 1
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    functions: tuple[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], ...] = ()
    seconds: float = Field(60, gt=0, le=86_400)
    margin: float = Field(MARGIN, ge=0)
    isolate: bool = True

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, fields: Any) -> Any:
        return {str(k).lower(): v for k, v in fields.items()} if isinstance(fields, dict) else fields

    @field_validator("functions", mode="before")
    @classmethod
    def _names_without_brackets(cls, names: Any) -> Any:
        return names.replace(",", " ").split() if isinstance(names, str) else names or ()


@dataclass(frozen=True)
class ResearchTask:
    path: Path
    hashes: dict[str, str]
    is_locked: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a task from its files as they are now, and check it against its contract."""
        if missing := [name for name in _REQUIRED if not (path / name).is_file()]:
            raise FaradayError(f"{path} is not a whole task: it lacks {', '.join(missing)}.")
        task = cls(path, {file.relative_to(path).as_posix(): file_digest(file) for file in _files(path)})
        read_prompt(path / STATEMENT)
        if fault := program_fault(task.file(INITIAL_PROGRAM), task.contract):
            raise FaradayError(f"{path / INITIAL_PROGRAM} {fault}.")
        task._refuse_shared_data()
        return task

    @classmethod
    def locked(cls, campaign: CampaignFolder) -> Self:
        """The campaign's accepted task, with the hashes that it had then."""
        return cls(campaign.task, require_record(campaign.task_lock, TaskLock).hashes, is_locked=True)

    @cached_property
    def contract(self) -> Contract:
        path = self.path / CONTRACT
        try:
            # A locked task can't be edited, and an earlier release may have locked one with a key twice.
            fields = parse_yaml(self.file(CONTRACT), same_key=None if self.is_locked else str.lower)
            return Contract.model_validate(fields)
        except yaml.YAMLError as error:
            raise FaradayError(f"{path} can't be read as YAML: {error}") from None
        except ValidationError as error:
            keys = ", ".join(Contract.model_fields)
            raise FaradayError(f"{path}: {what_is_wrong(error)}. Its keys are {keys}.") from None

    @property
    def statement(self) -> str:
        return self.file(STATEMENT).decode("utf-8-sig").replace("\r\n", "\n")

    def digest(self, part: str = "") -> str:
        own = sorted(entry for entry in self.hashes.items() if entry[0].startswith(part))
        return sha256(json.dumps(own).encode())

    def file(self, name: str) -> bytes:
        self._check(name, self.path / name)
        return (self.path / name).read_bytes()

    def copy(self, part: str, into: Path) -> None:
        """Copy the files under `part`, such as "search/".

        It's the copy that is checked, since that is run.
        """
        for name in (name for name in self.hashes if name.startswith(part)):
            (target := into / name.removeprefix(part)).parent.mkdir(parents=True, exist_ok=True)
            if (self.path / name).is_file():
                shutil.copyfile(self.path / name, target)
            self._check(name, target)

    def _check(self, name: str, file: Path) -> None:
        if not file.is_file() or file_digest(file) != self.hashes[name]:
            raise FaradayError(
                f"{self.path / name} has changed since the task was accepted, so scores could no longer be "
                "compared. Restore it, or start another campaign from the changed task."
            )

    def _refuse_shared_data(self) -> None:
        """Refuse evaluators that share data or are identical. They may have some code in common."""
        seen = {d: name for name, d in self.hashes.items() if name.startswith(("search/", "public/"))}
        final = {n: d for n, d in self.hashes.items() if n.startswith("final/") and d != sha256(b"")}
        shared = [name for name, digest in final.items() if digest in seen]
        if shared := shared if len(shared) == len(final) else [n for n in shared if not n.endswith(".py")]:
            raise FaradayError(
                f"In {self.path}, {shared[0]} is the same as {seen[final[shared[0]]]}. The final evaluator "
                "must be independent of the search. Data that both may use belongs under public/ alone."
            )


def program_fault(source: bytes, contract: Contract) -> str | None:
    """Why a program breaks the contract, if it does. It's only parsed, so this costs no evaluation."""
    if len(source) > PROGRAM_BYTES:
        return f"is over the limit of {PROGRAM_BYTES:,} bytes"
    try:
        source.decode()
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"is not Python in UTF-8: {error}"
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    defined |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    missing = [name for name in contract.functions if name not in defined]
    return f"doesn't define {', '.join(missing)}" if missing else None


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _files(task: Path) -> Iterator[Path]:
    waiting = [task / name for name in (*PARTS, REFERENCES) if os.path.lexists(task / name)]
    count = size = 0
    while waiting:
        path = waiting.pop()
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise FaradayError(f"{path} is a link or a special file. A task holds plain files: copy it in.")
        if path.is_dir():
            waiting += sorted(path.iterdir())
            continue
        count, size = count + 1, size + path.stat().st_size
        if count > _MAX_FILES or size > _MAX_BYTES:
            raise FaradayError(f"{task} is over a task's limit of {_MAX_FILES:,} files and 2 GB.")
        yield path
