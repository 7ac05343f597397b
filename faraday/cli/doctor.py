"""`faraday doctor`."""

import argparse
import asyncio
import math
from dataclasses import replace
from typing import Any

from faraday.cli.parser import CommandParser
from faraday.cli.replicate import replication_settings
from faraday.config.resolve import chooses_recipe, resolve, to_yaml
from faraday.config.settings import Settings
from faraday.doctor.checks import Finding, examine
from faraday.doctor.pilot import Pilot
from faraday.doctor.plan_text import describe
from faraday.errors import FaradayError
from faraday.evaluation import replicate
from faraday.launch import checkup
from faraday.launch.checks import problems
from faraday.session import preflight
from faraday.session.plan.cost import check_cap, training_estimate, usd
from faraday.session.plan.forecast import Plan, make_plan
from faraday.session.plan.hardware import GPUS, named_gpu
from faraday.session.plan.workload import OVERRIDABLE, Tokens, time_limits
from faraday.session.sft_data import warm_start_warnings


def _positive(text: str) -> float:
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _share(text: str) -> float:
    if (number := _positive(text)) > 1:
        raise argparse.ArgumentTypeError(f"{text} is above 1. For 30%, give 0.3")
    return number


def _tokens(text: str) -> Tokens:
    if len(counts := text.split(",")) != 3 or not all(count.strip().isdecimal() for count in counts):
        raise argparse.ArgumentTypeError(f"{text!r} is not three whole numbers, such as 300000,5000000,80000")
    return Tokens(*map(int, counts))


_FIGURES = {
    "episode_tokens": (_positive, "N", "an episode's length at its end"),
    "episode_minutes": (_positive, "N", "how long the average episode takes"),
    "policy_share": (_share, "SHARE", "of an episode's tokens, what the policy writes"),
    "peak_share": (_share, "SHARE", "of a GPU's peak FLOP/s, what the trainer reaches"),
    "coder_tokens": (_tokens, "IN,CACHED,OUT", "the coder's tokens for one rollout"),
    "judge_tokens": (_tokens, "IN,CACHED,OUT", "the judge's tokens for one sample"),
}


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe(
        "Try everything that a recipe needs and print its plan, or with no recipe try what `faraday "
        "replicate` needs. Each API model is sent one request of a few tokens.",
        "recipe=stage_iv profile=laptop coder=codex judge=rubric",
    )
    parser.add_settings()
    kinds = ", ".join(kind.name for kind in GPUS)
    parser.add_argument("--gpu", metavar="NAME", help=f"plan for this kind, and not this machine's: {kinds}")
    parser.add_argument("--submit", action="store_true", help="check from compute nodes, in a SLURM job")
    parser.add_argument("--pilot", action="store_true", help="pay for one real group, and plan from that")
    parser.add_argument(
        "--budget",
        type=_positive,
        metavar="DOLLARS",
        help="say how many steps this buys (or else run.max_usd)",
    )
    figures = parser.add_argument_group("figures for the plan, in place of assumed ones")
    for name, (kind, metavar, meaning) in _FIGURES.items():
        figures.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)


def _run(args: argparse.Namespace) -> None:
    training = chooses_recipe(args.settings)
    given = {name: value for name in OVERRIDABLE if (value := getattr(args, name)) is not None}
    wants_plan = args.pilot or args.budget or args.gpu or given
    if not training and (wants_plan or args.submit):
        raise FaradayError("A plan, a pilot and --submit are for training. Give recipe=NAME.")
    if args.submit and wants_plan:
        raise FaradayError("--submit makes no plan. Ask for that in a command of its own.")
    if args.submit:
        _submit(resolve(args.settings), dry_run=args.dry_run)
        return
    settings = resolve(args.settings) if training else replication_settings(args.settings)
    _check_options(settings, args.gpu, given)
    if args.dry_run:
        print(to_yaml(settings), end="")
        return
    pilot, budget = Pilot(settings) if args.pilot else None, args.budget or settings.run.max_usd
    faults = asyncio.run(_report(settings, training))
    plan = _show_plan(settings, args.gpu, given, budget, faults) if training else None
    if pilot and plan and (pilot.finished or not faults):
        _run_pilot(pilot, plan, budget)
    if training and not faults:  # after the pilot, which is how to learn what cap to set
        check_cap(settings, training_estimate(settings))
    if faults:
        waiting = " The pilot starts only then." if pilot and not pilot.finished else ""
        raise FaradayError(f"{faults} thing{'s' * (faults > 1)} to fix.{waiting}")
    if settings.cluster.joined:
        print("The cluster's GPUs and sandboxes are checked only when a run or a pilot joins it.")
    print(
        "Ready to train." if training else "Ready for faraday replicate. To check training, give recipe=NAME."
    )


def _check_options(settings: Settings, gpu: str | None, given: dict[str, Any]) -> None:
    if gpu is not None:
        named_gpu(gpu)
    longest = max(time_limits(settings)) if "episode_minutes" in given else 0  # a task may have its own
    for name, key, limit, own in [
        ("episode_tokens", "context_tokens", settings.rollout.context_tokens, 0),
        ("episode_minutes", "minutes", settings.rollout.minutes, longest),
    ]:
        if given.get(name, 0) > max(limit, own):
            raise FaradayError(f"--{name.replace('_', '-')} is past rollout.{key}={limit:g}. Raise that too.")


async def _report(settings: Settings, training: bool) -> int:
    faults = 0
    roles = preflight.TRAINING_ROLES if training else replicate.ROLES
    async for finding in examine(settings, roles, training=training):
        _show(finding, 12)
        faults += not finding.ok
    return faults


def _show(finding: Finding, width: int) -> None:
    text = " ".join(finding.text.split())
    print(f"{'ok' if finding.ok else 'FAIL':6}{finding.subject:{width}}{text}", flush=True)


def _submit(settings: Settings, *, dry_run: bool) -> None:
    if dry_run:
        print(checkup.script(settings, settings.run.folder.parent / "doctor"), end="")
        return
    launcher = settings.launcher.model_copy(update={"name": "slurm"})
    preflight.refuse(list(problems(settings.model_copy(update={"launcher": launcher}))))
    findings = checkup.examine_job(settings)
    for finding in findings:
        _show(finding, 2 + max(len(other.subject) for other in findings))
    if faults := sum(not finding.ok for finding in findings):
        raise FaradayError(f"{faults} thing{'s' * (faults > 1)} to fix.")
    print("Ready to sweep.")


def _show_plan(
    settings: Settings, gpu: str | None, given: dict[str, Any], budget: float | None, faults: int
) -> Plan | None:
    try:
        plan = make_plan(settings, gpu, given)
    except FaradayError as error:
        if not faults:
            raise
        print(f"\nNo plan can be made: {error}\n", flush=True)
        return None
    print(f"\n{describe(plan, budget, [] if faults else _model_warnings(settings))}\n", flush=True)
    return plan


def _model_warnings(settings: Settings) -> list[str]:
    try:
        return list(warm_start_warnings(settings))
    except FaradayError:  # a plan needs no chat template, and the run reports a model that it can't fetch
        return []


def _run_pilot(pilot: Pilot, plan: Plan, budget: float | None) -> None:
    if pilot.finished:
        print(f"Reading the pilot in {pilot.folder}. Delete that folder to run another.")
    else:
        cost, rollouts = plan.dollars.pilot, plan.settings.train.group_size
        price = "Its price is unknown" if cost is None else f"By the plan it costs about {usd(cost)}"
        print(f"Pilot: one task's {rollouts} rollouts, and a step on them. {price}.", flush=True)
        pilot.run_pilot()
    print(f"The pilot cost {pilot.spent()}.")
    measured = replace(plan, inputs=plan.inputs.with_values("measured", pilot.measured()))
    print(f"\n{describe(measured, budget)}\n", flush=True)
