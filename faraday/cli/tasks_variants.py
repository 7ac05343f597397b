"""`faraday tasks variants`: rewrite tasks around another dataset or another claim."""

import argparse
import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from faraday.cli.parser import CommandParser
from faraday.cli.tasks_model import builder_settings
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from faraday.store.ledger import Ledger
from faraday.store.task import Split
from faraday.taskgen.hub import fetch_named_set

if TYPE_CHECKING:
    from faraday.config.settings import Settings
    from faraday.taskgen.variants.variant_set import Outcome, VariantJob

_KINDS = ("dataset", "claim")


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe(
        "Rewrite each task's plot, caption and paper around another dataset or another claim.",
        "tasks/mine --out tasks/reversed --kind claim --split test",
    )
    add = parser.add_argument
    add("set", metavar="SET", help="the task set to make variants of")
    add("settings", nargs="*", default=[], metavar="key=value", help="builder.*, api.* or run.max_usd")
    add("--out", type=Path, required=True, metavar="DIR", help="a set of variants only")
    add("--model", metavar="NAME", help="a vision model; default: gpt-5.5")
    add("--kind", type=str.lower, choices=_KINDS, help="default: both")
    add("--split", type=str.lower, choices=get_args(Split), help="only this split's tasks")
    add("--task", action="append", default=[], metavar="ID", help="only this task; may be repeated")


def _run(args: argparse.Namespace) -> None:
    from faraday.taskgen.variants.variant_set import DECLINED, Outcome, follow_papers, plan

    settings, out = builder_settings(args.model, args.settings), args.out.expanduser()
    tasks = load_tasks(folder := fetch_named_set(args.set))
    if out.exists() and out.samefile(folder):
        raise FaradayError("Variants are kept apart from their tasks. Give --out a folder of its own.")
    chosen = _chosen(tasks, args)
    kinds: Any = [args.kind] if args.kind else _KINDS
    try:
        for variant in follow_papers(tasks, out):
            print(f"{variant.id} has left {variant.split}, with its paper.")
        jobs = plan(chosen, out, kinds)
        outcomes = asyncio.run(_make(jobs, out, settings)) if jobs else []
    except OSError as error:
        raise FaradayError(f"Can't write the variants to {out}: {error}.") from None
    made, declined, failed = map(outcomes.count, get_args(Outcome))
    print(f"{made} made, {declined} declined, {failed} failed." if jobs else "There is nothing new to do.")
    if any((out / DECLINED).glob("*.json")):
        print(f"Declined variants are listed in {out / DECLINED}. Delete one's file to try it again.")
    if made:
        print("A variant's gold plot is made up, not measured. Check each with `faraday tasks review`.")
    if failed:
        raise FaradayError(f"{failed} of {len(outcomes)} variants failed. The same command tries them again.")


def _chosen(tasks: list[FigureTask], args: argparse.Namespace) -> list[FigureTask]:
    tasks = [task for task in tasks if args.split in (None, task.split)]
    missing = sorted(set(args.task) - {task.id for task in tasks})
    if missing or not tasks:
        wanted = " ".join(["task", *missing[:1]]) + (f" in {args.split}" if args.split else "")
        raise FaradayError(f"{args.set} has no {wanted}. `faraday tasks list` shows what it has.")
    return [task for task in tasks if not args.task or task.id in args.task]


async def _make(jobs: "list[VariantJob]", out: Path, settings: "Settings") -> "list[Outcome]":
    from faraday.session.plan.cost import builder_estimate, check_cap
    from faraday.taskgen.variants.variant_set import make_variants
    from faraday.taskgen.vision import open_builder

    check_cap(settings, builder_estimate(settings, len(jobs), "variant"))
    async with open_builder(settings, ledger := out / ".ledger") as client_factory:
        out.mkdir(parents=True, exist_ok=True)
        print(f"Variants to write: {len(jobs)}", flush=True)
        try:
            return await make_variants(jobs, client_factory, _report)
        finally:
            if spent := Ledger(ledger).by_role().get("builder"):
                print(f"The model's cost for this set so far: {spent}")


def _report(name: str, outcome: str, remark: str) -> None:
    print(f"{outcome:9}{name}: {' '.join(remark.split())}", flush=True)
