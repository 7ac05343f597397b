"""`faraday tasks export`: write a task set in Harbor's format."""

import argparse
import shlex
from collections import Counter
from pathlib import Path
from typing import get_args

from faraday.cli.parser import CommandParser
from faraday.config.endpoints import check_price, endpoint_for
from faraday.config.resolve import as_word, chooses_recipe, resolve
from faraday.config.settings import Settings
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.store.ownership import new_folder
from faraday.store.task import Split


def add_arguments(parser: CommandParser) -> None:
    parser.describe(
        "Write each task as a Harbor task, whose verifier runs Faraday's judge.",
        "builtin:practice --format harbor --out harbor/practice",
    )
    parser.set_defaults(command=_export)
    parser.add_argument("set", metavar="SET", help="whatever tasks.path takes, such as a folder")
    parser.add_argument("--format", required=True, choices=["harbor"])
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--split", type=str.lower, choices=get_args(Split), help="only this split")
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help="such as judge=single or rollout.minutes=30"
    )


def _export(args: argparse.Namespace) -> None:
    # The judges' and the PDF libraries would slow `--help`.
    from faraday.envs.base import load_env
    from faraday.envs.replication.env import require_replication
    from faraday.envs.replication.harbor_export.export import export_tasks
    from faraday.envs.replication.harbor_export.refusals import refusals

    words = [*args.settings, as_word("tasks.path", args.set)]
    defaults = [] if chooses_recipe(words) else ["recipe=stage_iv", "profile=workstation"]
    settings = resolve([*defaults, *words])
    require_replication(settings, "faraday tasks export")
    env = load_env(settings)
    env.check_splits(tasks := env.tasks())
    if not (tasks := [task for task in tasks if args.split in (None, task.split)]):
        raise FaradayError(f"{args.set} has no task in the split {args.split}.")
    if defaults and not any(word.startswith(("judge=", "judge.name=")) for word in words):
        is_practice = all(task.experiment.is_file() for task in tasks)
        has_model = any(word.startswith(("judge.model=", "judge.endpoint=")) for word in words)
        judge = "evidence" if is_practice and not has_model else "single"
        settings = resolve([*defaults, f"judge={judge}", *words])
    if problems := list(refusals(settings, tasks)):
        raise FaradayError("\n".join(problems))
    if load_env(settings).judge.uses_model:  # which also checks judge.prompt
        check_price(endpoint_for(settings, "judge"), *settings.run.limits)
    export_tasks(settings, tasks, new_folder(args.out))
    print(_summary(settings, tasks, args.out))


def _summary(settings: Settings, tasks: list[FigureTask], out: Path) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in Counter(task.split for task in tasks).items())
    lines = [f"Exported {len(tasks)} task{'s' * (len(tasks) > 1)} to {out}: {splits}."]
    if settings.judge.name == "single":
        judge = endpoint_for(settings, "judge")
        key = f" Harbor passes it your {judge.key_env}." if judge.key_env else ""
        lines.append(f"The verifier is judge=single, and calls {judge.model} at {judge.url}.{key}")
    else:
        lines.append("The verifier is judge=evidence, which needs no key.")
    if wanting := [task for task in tasks if task.needs_data]:
        lines.append(
            f"{len(wanting)} of them need data that the agent must fetch, such as {wanting[0].id}: "
            f"{wanting[0].needs_data}."
        )
    agent = "oracle" if all(task.experiment.is_file() for task in tasks) else "AGENT -m MODEL"
    return "\n".join([*lines, f"\nRun them with:\n  harbor run -p {shlex.quote(str(out))} -a {agent}"])
