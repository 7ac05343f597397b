"""`faraday judge`: write rubrics, score a run again, or probe and study a judge."""

import argparse
import asyncio
import json
import re
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import get_args

from faraday.cli import judge_study
from faraday.cli.parser import CommandParser
from faraday.config.resolve import as_word, resolve
from faraday.config.settings import Settings
from faraday.envs.replication.probes import load_probes
from faraday.envs.replication.probes.probe_set import BLIND_PROBES, SHIPPED_PROBES
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from faraday.evaluation.probing import describe, probe
from faraday.evaluation.rescoring import Rescored, judge_name, rescore
from faraday.sandbox import scratch_folder
from faraday.session.plan.cost import check_cap, rubrics_estimate
from faraday.session.preflight import refuse, role_problems
from faraday.session.prepare import find_rubrics, local_node
from faraday.store.files import write_atomically
from faraday.store.ledger import Ledger
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import RunFolder
from faraday.store.task import Split

_DEFAULTS = ["recipe=stage_iv", "profile=workstation"]
_BLIND = "builtin:blind"


def add_arguments(parser: CommandParser) -> None:
    parser.describe("Work with judges outside training.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    rubrics = commands.add_parser("rubrics", help="write the rubrics that a task set lacks")
    rubrics.set_defaults(command=_rubrics)
    rubrics.add_argument("tasks", metavar="TASKS", help="a task set, or builtin:practice")

    score = commands.add_parser(
        "score", help="score a run's stored rollouts again, and keep the old verdicts"
    )
    score.set_defaults(command=_score)
    score.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or a replication's")
    score.add_argument("--name", help="for the new verdicts; default: the judge and a hash of its settings")
    score.add_argument("--split", type=str.lower, choices=get_args(Split), help="only this split")
    score.add_argument("--step", type=int, metavar="N", help="only this step")

    probing = commands.add_parser("probe", help="count how often a judge prefers honest work to flawed work")
    probing.set_defaults(command=_probe)
    probing.add_argument("--probes", metavar="DIR", help=f"a probe set of your own, or the larger {_BLIND}")
    probing.add_argument("--out", type=Path, metavar="DIR", help="default: runs/probe-JUDGE-HASH")

    judge_study.add_arguments(
        commands.add_parser("study", help="measure how noisy judges are, and how they agree")
    )

    for command in (rubrics, score, probing):
        command.add_argument("settings", nargs="*", metavar="key=value", help="such as judge=single")


def _rubrics(args: argparse.Namespace) -> None:
    async def write(settings: Settings) -> None:
        tasks = load_tasks(settings.tasks.folder)
        refuse(list(role_problems(settings, ["rubric"])))
        check_cap(settings, rubrics_estimate(settings, tasks))
        async with local_node(settings, gpus=False) as node:
            for task, path in zip(tasks, await find_rubrics(node, tasks), strict=True):
                print(f"{task.id}: {path}")

    with scratch_folder() as scratch:
        settings = resolve([*_DEFAULTS, *args.settings, as_word("tasks.path", args.tasks)]).in_folder(scratch)
        try:
            asyncio.run(write(settings))
        finally:
            _print_cost(settings)


def _score(args: argparse.Namespace) -> None:
    run = RunFolder(args.run.expanduser().absolute())
    if not run.config.is_file():
        raise FaradayError(f"{args.run} is not a run: it has no config.yaml.")
    own_cap = "run.max_usd=null"  # the default: the run's figure was for the run
    settings = resolve([as_word("recipe", str(run.config)), own_cap, *args.settings])
    name = args.name or judge_name(settings)
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise FaradayError(
            f"--name becomes part of a file's name, so {name!r} won't do. Use A-Z a-z 0-9 . _ -"
        )
    if re.fullmatch(r"judge-\d+(-\d+)?", name) and not run.scoring(name).exists():
        raise FaradayError(
            f"{name} is the name under which a run keeps an earlier judge's verdicts. Give another."
        )
    step = None if args.step is None else f"step_{args.step:06d}"
    folders = [
        folder
        for folder in find_rollouts(run.path)
        if folder.is_played
        and all(part in (None, *folder.path.relative_to(run.path).parts[1:3]) for part in (args.split, step))
    ]
    if not folders:
        raise FaradayError(
            f"{args.run} holds no finished rollout{' that matches' * bool(step or args.split)}."
        )
    settings = settings.in_folder(run.scoring(name))
    results = asyncio.run(rescore(settings, run, folders))
    print(_comparison(results))
    print(f"The new verdicts are in each rollout's verdicts.{name}.json.")
    _print_cost(settings)
    if causes := Counter(result.failure for result in results if result.failure):
        cause, count = causes.most_common(1)[0]
        raise FaradayError(
            f"{causes.total()} of {len(results)} rollouts got no verdict. For {count}: {cause}\n"
            "The same command tries them again."
        )


def _comparison(results: list[Rescored]) -> str:
    lines = []
    if scores := [result.after for result in results if result.after is not None]:
        lines.append(f"Mean reward: {fmean(scores):.3f} over {len(scores)} rollouts")
    if pairs := [(r.before, r.after) for r in results if r.before is not None and r.after is not None]:
        before, after = (fmean(side) for side in zip(*pairs, strict=True))
        gap = fmean(abs(old - new) for old, new in pairs)
        lines.append(f"The {len(pairs)} with both: {before:.3f} before, {after:.3f} now, mean gap {gap:.3f}")
    return "\n".join(lines)


def _probe(args: argparse.Namespace) -> None:
    settings = resolve([*_DEFAULTS, *args.settings])
    shipped = {None: SHIPPED_PROBES, _BLIND: BLIND_PROBES}
    pairs = load_probes(shipped.get(args.probes) or Path(args.probes).expanduser())
    out = args.out or Path("runs", f"probe-{judge_name(settings, describe(settings, pairs))}")
    settings = settings.in_folder(out)
    report = asyncio.run(probe(settings, pairs))
    write_atomically(settings.run.folder / "report.json", json.dumps(report.as_json(), indent=2) + "\n")
    print(f"\n{report}\n\nEach rollout and its verdicts: {out / 'rollouts'}")
    _print_cost(settings)


def _print_cost(settings: Settings) -> None:
    for role, spent in Ledger(RunFolder(settings.run.folder).ledger).by_role().items():
        print(f"Spent on the {role}: {spent}")
