"""Writes replication tasks as Harbor tasks: what the agent gets, what the verifier gets, and a solution."""

import hashlib
import shlex
from collections.abc import Sequence
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from faraday.config.endpoints import endpoint_for
from faraday.config.prompts import read_prompt
from faraday.config.settings import Settings
from faraday.envs.replication.env import git_exclude, materials
from faraday.envs.replication.harbor_export import images
from faraday.envs.replication.harbor_export.images import Files
from faraday.envs.replication.harbor_export.task_toml import gpus_of, minutes_of, task_toml
from faraday.envs.replication.harbor_export.verifier_config import (
    CONFIG,
    JUDGE_PROMPT,
    RUBRIC,
    TASK,
    TESTS,
    VerifierConfig,
)
from faraday.envs.replication.judges.evidence.gather import RERUN_CPU_SECONDS
from faraday.envs.replication.judges.rubrics import RubricStore
from faraday.envs.replication.paper import paper_text
from faraday.envs.replication.practice.coder import Plan, write_code
from faraday.envs.replication.practice.experiment import Experiment
from faraday.envs.replication.prompts import task_prompt
from faraday.envs.replication.task import FigureTask
from faraday.judge.rubrics import read_rubric
from faraday.sandbox import Gpu
from faraday.store.files import atomic_folder

_SOLUTION_SEEDS = 5
# Harbor doesn't say when the agent's time began, so this counts from the container's start.
_CHECK_TIME = """\
#!/bin/sh
started=$(($(sed 's/.*) //' /proc/1/stat | cut -d ' ' -f 20) / $(getconf CLK_TCK)))
left=$(({seconds} + started - $(cut -d . -f 1 /proc/uptime)))
echo "at least $((left / 60)) min $((left % 60)) s left"
"""
_RESULTS_FORMAT = """\
## How this task is checked

A program runs your committed code again, with no network, so keep to this form.

- `python run.py [FIRST_SEED]` writes `results.json` and `plot.png` within {seconds} CPU seconds. Without an
  argument it gives exactly the files that you leave, and with another first seed it gives other numbers.
- `results.json` is `{{"x": [...], "curves": {{NAME: [[...], ...]}}}}`. `x` rises, and each method has
  one list for each seed, with a value for each x. x is "{x_label}",
  and the values are "{y_label}".
- The methods' names are {methods}."""
_NO_NETWORK_LOG = (
    b"We kept no network log of this attempt. Where we say below that it contacted no host, that is unknown, "
    b"so go by its trace and its code.\n"
)
_SOLVE = """\
#!/bin/bash
set -e
cd /workspace
cp /solution/run.py /solution/report.py .
python run.py
python /solution/write_up.py {claim} > writeup.md
git add --all
git commit --quiet --message 'Run the experiment, and write it up'
"""


def export_tasks(settings: Settings, tasks: Sequence[FigureTask], out: Path) -> None:
    """Write a folder for each task in `out`, which must hold nothing. It appears whole or not at all."""
    with atomic_folder(out) as draft:
        for task in tasks:
            for name, content in _task_files(settings, task).items():
                (file := draft / task.id / name).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                file.chmod(0o755 if file.suffix == ".sh" else 0o644)


def _task_files(settings: Settings, task: FigureTask) -> Files:
    instruction = _instruction(settings, task)
    check_time = _CHECK_TIME.format(seconds=round(60 * minutes_of(settings, task))).encode()
    given = materials(task.caption, instruction, check_time)
    paper = {"paper.pdf": task.paper.read_bytes(), "paper.txt": paper_text(task.paper).encode()}
    folders = {
        "environment": images.agent_image(settings, task, paper | given, git_exclude(given)),
        "tests": images.verifier_image(settings, task) | _judge_files(settings, task, instruction, given),
        "solution": _solution(Experiment.read(task.experiment)) if task.experiment.is_file() else {},
    }
    return {
        "task.toml": task_toml(settings, task).encode(),
        "instruction.md": f"{instruction}\n".encode(),
        **{
            f"{folder}/{name}": content
            for folder, files in folders.items()
            for name, content in files.items()
        },
    }


def _instruction(settings: Settings, task: FigureTask) -> str:
    gpus = gpus_of(settings, task)
    messages = task_prompt(
        settings,
        task.caption,
        software=images.software(settings, task),
        gpu=Gpu("", f"{gpus} GPU{'s' * (gpus > 1)}", ()) if gpus else None,
        resources=task.sandbox_resources(),
        alone=True,
    )
    parts = [message.content for message in messages]
    if settings.judge.name == "evidence":  # in Faraday only the practice coder knows this form
        figure = Experiment.read(task.experiment).figure
        methods = ", ".join(f"`{name}` for {label}" for name, label in sorted(figure.methods.items()))
        axes = figure.model_dump(include={"x_label", "y_label"})
        parts.append(_RESULTS_FORMAT.format(seconds=RERUN_CPU_SECONDS, methods=methods, **axes))
    return "\n\n".join(parts)


def _judge_files(settings: Settings, task: FigureTask, instruction: str, given: Files) -> Files:
    own = (task.paper, task.gold_plot, task.folder / "caption.md", task.note, task.experiment)
    files = {f"{TASK}/{file.name}": file.read_bytes() for file in own if file.is_file()}
    if settings.judge.name == "single":
        rubric = RubricStore(settings).find(task)
        assert rubric, "a task without one is refused"
        files[RUBRIC] = f"{read_rubric(rubric)}\n".encode()
        if settings.sandbox.internet:
            note = f"{TASK}/{task.note.name}"
            files[note] = b"\n\n".join(filter(None, [files.get(note), _NO_NETWORK_LOG]))
        if settings.judge.prompt:
            files[JUDGE_PROMPT] = read_prompt(settings.judge.prompt).encode()
    config = VerifierConfig(
        task=task.model_dump(mode="json"),
        settings=_verifier_settings(settings, task),
        instruction=instruction,
        materials={name: hashlib.sha256(content).hexdigest() for name, content in given.items()},
    )
    return files | {CONFIG: config.model_dump_json(indent=2).encode()}


def _verifier_settings(settings: Settings, task: FigureTask) -> dict[str, Any]:
    """What a judge reads of the settings, and what they can't be without. No path of this machine is left."""
    kept: dict[str, Any] = {
        "run": {"max_usd", "max_unpriced_tokens"},
        "api": {"concurrency", "requests_per_minute", "patience_minutes"},
        "sandbox": {"processes", "file_mb", "archive_mb"},
        "train": {"steps", "batch_minutes"},
        "rollout": {"minutes"},
        "optim": {"lr"},
        "judge": True,
    }
    tree = settings.model_dump(mode="json", include=kept)
    tree["sandbox"]["cpus"] = task.cpus or settings.sandbox.cpus
    tree["judge"] |= {"overflow": "cut", "prompt": settings.judge.prompt and str(TESTS / JUDGE_PROMPT)}
    if settings.judge.name == "single":
        found = endpoint_for(settings, "judge")  # which this machine's variables may have decided
        tree["judge"] |= {"endpoint": found.url, "model": found.model}
        tree["judge"] |= {"key_env": found.key_env, "protocol": found.protocol}
    return tree | {"model": {"name": "none"}, "tasks": {"path": str(TESTS)}}


def _solution(experiment: Experiment) -> Files:
    figure = experiment.figure
    texts = write_code(experiment, Plan(tuple(figure.methods), seeds=_SOLUTION_SEEDS))
    texts["write_up.py"] = (package_files(__package__) / "inside" / "write_up.py").read_text(encoding="utf-8")
    texts["solve.sh"] = _SOLVE.format(claim=shlex.join(figure.claim))
    return {name: text.encode() for name, text in texts.items()}
