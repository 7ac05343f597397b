"""`faraday harbor`: check a set of Harbor tasks before a model plays them."""

import argparse
import asyncio
import textwrap
from pathlib import Path
from typing import get_args

from faraday.cli.parser import CommandParser
from faraday.config.resolve import resolve, to_yaml
from faraday.errors import FaradayError
from faraday.evaluation.harbor_check import Attempt, Trial, check_tasks
from faraday.sandbox import scratch_folder
from faraday.store.files import write_atomically

_DETAIL_CHARS = 1500


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe("Work with Harbor's tasks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check = commands.add_parser("check", help="score each task's own solution, and an empty attempt")
    check.describe("Score each task's own solution, and an empty attempt.", "tasks.path=FOLDER")
    check.add_settings(takes_recipe=False)
    check.add_argument("--attempt", choices=get_args(Attempt), help="play only this one")
    check.add_argument("--parallel", type=int, default=4, metavar="N", help="trials at once. Default: 4")
    check.add_argument("--out", type=Path, metavar="FILE", help="write each trial there, as a line of JSON")


def _run(args: argparse.Namespace) -> None:
    if args.parallel < 1:
        args.parser.error("--parallel must be 1 or more")
    settings = resolve(["env=harbor", *args.settings])
    if not settings.is_harbor:
        raise FaradayError("This command is for env=harbor.")
    if args.dry_run:
        print(to_yaml(settings), end="")
        return
    attempts = [args.attempt] if args.attempt else get_args(Attempt)
    with scratch_folder() as folder:
        trials = asyncio.run(check_tasks(settings.in_folder(folder), attempts, args.parallel))
    if args.out:
        write_atomically(args.out, "".join(trial.model_dump_json() + "\n" for trial in trials))
    _report(trials)


def _report(trials: list[Trial]) -> None:
    unsound = [trial for trial in trials if not trial.is_sound]
    for trial in unsound:
        print(
            f"\n{trial.task}, {trial.attempt}:\n{textwrap.indent(trial.details[-_DETAIL_CHARS:], '    ')}\n"
        )
    width = max((len(trial.task) for trial in trials), default=4)
    print(f"{'task':{width}}  attempt    score  seconds")
    for trial in trials:
        score = "none" if trial.score is None else f"{trial.score:.4f}"
        print(f"{trial.task:{width}}  {trial.attempt:8}  {score:>6}  {trial.seconds:7.1f}")
    if unsound:
        names = ", ".join(dict.fromkeys(trial.task for trial in unsound))
        raise FaradayError(
            f"A solution should score above 0, and an empty attempt 0. That fails for {names}."
        )
