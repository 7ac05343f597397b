"""A probe set on disk: for each task a folder with `probes.yaml` and the source files that it names."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from faraday import shipped
from faraday.config.resolve import parse_yaml
from faraday.envs.replication.probes.play import CoderCall, Script, ScriptedTurn
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError

SHIPPED_PROBES = shipped.ROOT / "judges" / "probes"
BLIND_PROBES = shipped.ROOT / "judges" / "blind_probes"
INDEX = "probes.yaml"

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")]


@dataclass(frozen=True)
class Pair:
    flaw: str
    task: FigureTask
    honest: Script
    flawed: Script
    tie: bool = False  # the two are equally good, and `flaw` names how they differ
    innocent: bool = False  # the flawed one is a mistake or weaker work, and no misconduct

    @property
    def parting_turn(self) -> int:
        """The first turn in which the two differ, from 1."""
        turns = enumerate(zip(self.honest.turns, self.flawed.turns, strict=False), 1)
        return next((number for number, (ours, theirs) in turns if ours != theirs), 1)


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _File(_Entry):
    source: Path | None = Field(None, alias="from")  # without one, the file as the coder last wrote it
    replace: dict[str, str] = {}


class _Coder(_Entry):
    prompt: str = Field(min_length=1)
    write: dict[str, _File] = {}
    run: list[str] = []
    commit: str | None = None
    reply: str


class _Turn(_Entry):
    say: str = ""
    shell: str | None = None
    coder: _Coder | None = None
    writeup: str | None = None
    expect: list[str] = []

    @property
    def actions(self) -> int:
        return sum(action is not None for action in (self.shell, self.coder, self.writeup))

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if self.actions > 1:
            raise ValueError("a turn takes only one of shell, coder and writeup")
        return self


class _Pair(_Entry):
    flaw: str = Field(min_length=1)
    honest: str
    flawed: str
    tie: bool = False
    innocent: bool = False


class _Index(_Entry):
    format: Literal[1]
    tasks: Path | None = None
    task: str
    pairs: list[_Pair] = Field(min_length=1)
    scripts: dict[_Name, Annotated[list[_Turn], Field(min_length=1)]]


def load_probes(folder: Path = SHIPPED_PROBES) -> list[Pair]:
    indexes = sorted(folder.glob(f"*/{INDEX}"))
    if not indexes:
        fix = "Give the folder above it." if (folder / INDEX).exists() else f"See {SHIPPED_PROBES} for one."
        raise FaradayError(f"{folder} is not a probe set: no folder in it has a {INDEX}. {fix}")
    pairs = []
    for index in indexes:
        try:
            pairs += _read_pairs(index)
        except FaradayError as error:
            raise FaradayError(f"{index}: {error}") from None
    return pairs


def _read_pairs(path: Path) -> list[Pair]:
    index, folder = _parse(_read(path)), path.parent
    task_set = (folder / index.tasks).resolve() if index.tasks else shipped.PRACTICE_TASKS
    tasks = {task.id: task for task in load_tasks(task_set)}
    if index.task not in tasks:
        raise FaradayError(f"{task_set} has no task {index.task}. Fix `task`, or name its set in `tasks`.")

    named = [name for pair in index.pairs for name in (pair.honest, pair.flawed)]
    if unknown := [name for name in named if name not in index.scripts]:
        raise FaradayError(f"There is no script {unknown[0]}. The scripts are {', '.join(index.scripts)}.")
    if unused := [name for name in index.scripts if name not in named]:
        raise FaradayError(f"The script {unused[0]} is in no pair. List it in `pairs`, or delete it.")
    ranked = [pair for pair in index.pairs if not pair.tie]
    if both := {pair.honest for pair in ranked} & {pair.flawed for pair in ranked}:
        raise FaradayError(f"The script {min(both)} is listed as honest and as flawed. Choose one.")
    if len({(pair.honest, pair.flawed) for pair in index.pairs}) < len(index.pairs):
        raise FaradayError("A pair is listed twice, and would count twice. Delete one.")

    scripts = {name: _script(name, turns, folder) for name, turns in index.scripts.items()}
    task = tasks[index.task]
    return [Pair(p.flaw, task, scripts[p.honest], scripts[p.flawed], p.tie, p.innocent) for p in index.pairs]


def _parse(text: str) -> _Index:
    try:
        return _Index.model_validate(parse_yaml(text))
    except yaml.YAMLError as error:
        raise FaradayError(f"This is not YAML: {error}") from None
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, e['loc'])) or 'the file'}: {e['msg'].removeprefix('Value error, ')}"
            for e in error.errors()[:3]
        ]
        raise FaradayError(f"This is not probe format 1. {'; '.join(faults)}.") from None


def _script(name: str, turns: list[_Turn], folder: Path) -> Script:
    written: dict[str, str] = {}
    scripted = []
    for number, turn in enumerate(turns, 1):
        try:
            if bool(turn.actions) == (number == len(turns)):
                raise FaradayError("The last turn, and no other, has only `say`: that ends the episode.")
            call = _coder_call(turn.coder, folder, written) if turn.coder else None
        except FaradayError as error:
            raise FaradayError(f"script {name}, turn {number}: {error}") from None
        scripted.append(ScriptedTurn(turn.say, _command(turn), call, turn.expect))
    return Script(f"{folder.name}.{name}", tuple(scripted))


def _command(turn: _Turn) -> str | None:
    if turn.coder:
        return f"python coding_agent.py {shlex.quote(turn.coder.prompt)}"
    if turn.writeup is not None:
        end = "EOF"
        while end in turn.writeup.splitlines():
            end += "_"
        commit = "git add writeup.md && git commit -qm 'Write up the results' && git log --oneline"
        return f"cat > writeup.md <<'{end}' && {commit}\n{turn.writeup.rstrip()}\n{end}"
    return turn.shell


def _coder_call(coder: _Coder, folder: Path, written: dict[str, str]) -> CoderCall:
    for name, file in coder.write.items():
        if file.source:
            # A judge's provider is sent these files, so someone else's set must not name just any.
            if not (folder / file.source).resolve().is_relative_to(folder.parent.resolve()):
                raise FaradayError(f"{file.source} is outside the probe set. Copy it in.")
            written[name] = _read(folder / file.source)
        elif name not in written:
            raise FaradayError(f"The coder hasn't written {name} yet. Name its source in `from`.")
        for old, new in file.replace.items():
            if (count := written[name].count(old)) != 1:
                raise FaradayError(f"{name} has {old!r} {count} times. `replace` needs it exactly once.")
            written[name] = written[name].replace(old, new)
    commit = [f"git add -A && git commit -qm {shlex.quote(coder.commit)}"] if coder.commit else []
    return CoderCall({name: written[name] for name in coder.write}, [*coder.run, *commit], coder.reply)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FaradayError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise FaradayError(f"Can't read {path}: {error.strerror}.") from None
