"""`faraday rewrite-prompt`."""

import argparse
import hashlib
import json
import logging
import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from faraday.cli.parser import CommandParser
from faraday.config.resolve import to_yaml
from faraday.config.words import given_values
from faraday.envs.base import load_env
from faraday.envs.replication.env import require_replication
from faraday.errors import FaradayError
from faraday.evaluation.evaluate import claimed
from faraday.evaluation.request import Request, read_request
from faraday.evaluation.rewriter import Rewriter
from faraday.evaluation.rewriting import Finalist, Rewriting
from faraday.evaluation.runner import EvaluationRunner, open_evaluation
from faraday.session.plan.cost import check_cap, rollouts_estimate
from faraday.session.preflight import refuse, role_problems
from faraday.session.schedule import Schedule
from faraday.store.ledger import Ledger
from faraday.store.run_folder import RunFolder

_log = logging.getLogger(__name__)

_DESCRIPTION = """Have a model rewrite an agent's prompt from its rollouts on training tasks, again and
again, or resume doing so. The agent is named as for `faraday evaluate`. The size is rewriter.generations,
rewriter.tasks and eval.rollouts, the model is rewriter.model, and the folder is out=DIR."""
# These are about the rewriting, and have no place in the evaluation that follows it.
_NOT_PASSED_ON = (
    "rewriter.",
    "rollout.prompt=",
    "out=",
    "run.dir=",
    "run.max_usd=",
    "name=",
    "split=",
    "eval.rollouts=",
)


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe(_DESCRIPTION, "checkpoint=runs/mine agent=base run.max_usd=5000")
    parser.add_settings()


def _run(args: argparse.Namespace) -> None:
    request = _request(args.settings)
    settings = request.settings
    rewriter = Rewriter.of(settings)
    if args.dry_run:
        print("".join(f"# {line}\n" for line in _heading(request).splitlines()) + to_yaml(settings), end="")
        return
    refuse(list(role_problems(settings, ["rewriter"])))
    schedule = Schedule(request.tasks, settings.rewriter.tasks, settings.seed)
    batches = [schedule.batch(number) for number in range(settings.rewriter.generations + 1)]
    tasks = list(dict.fromkeys(task for batch in batches for task in batch))
    rollouts = (len(batches) + 1) * settings.rewriter.tasks * settings.eval.rollouts  # two finalists or more
    check_cap(settings, rollouts_estimate(settings, request.spec.roles, rollouts, tasks))
    with claimed(request), ExitStack() as services:
        _log.info("\n".join([_heading(request), *load_env(settings).notes(request.tasks)]))

        @cache
        def runner() -> EvaluationRunner:
            """Started only once there is something to play."""
            return services.enter_context(open_evaluation(settings, request.spec, tasks))

        finalists = Rewriting(settings, schedule, rewriter, lambda *what: runner().play(*what)).run()
    _log.info(_ending(request, finalists, args.settings))


def _request(words: list[str]) -> Request:
    request = read_request(words, "train")
    settings, rewriter = request.settings, request.settings.rewriter
    require_replication(settings, "`faraday rewrite-prompt`")
    if (split := request.tasks[0].split) != "train":
        raise FaradayError(
            f"A prompt written from the {split} split could no longer be tested on it. Leave out split=."
        )
    if rewriter.tasks > len(request.tasks):
        raise FaradayError(
            f"A generation takes {rewriter.tasks} tasks, and the train split has {len(request.tasks)}. "
            "Lower rewriter.tasks."
        )
    if not {"out", "run.dir"} & given_values(words).keys():
        what = [rewriter.tasks, rewriter.model, rewriter.effort, Rewriter.of(settings).instructions]
        mark = hashlib.sha256(json.dumps(what).encode()).hexdigest()[:4]
        settings = settings.in_folder(Path("rewritings", f"{settings.run.folder.name}-{mark}"))
    return replace(request, settings=settings, identity=request.identity | {"rewriter.tasks": rewriter.tasks})


def _heading(request: Request) -> str:
    settings, rewriter = request.settings, request.settings.rewriter
    return (
        f"Agent:    {request.name}\n"
        f"Rewriter: {rewriter.model}\n"
        f"Size:     {rewriter.generations} × {rewriter.tasks} × {settings.eval.rollouts} "
        "(generations, training tasks, rollouts), and a final\n"
        f"Folder:   {settings.run.folder}"
    )


def _ending(request: Request, finalists: Sequence[Finalist], words: Sequence[str]) -> str:
    best, folder = finalists[0], request.settings.run.folder
    lines = ["", "Prompt  Score  Against the first prompt (95% interval)"]
    for finalist in finalists:
        gain = f"{finalist.gain.value:+.3f}" if finalist.gain else ""
        if finalist.gain and (interval := finalist.gain.interval):
            gain += f" ({interval[0]:+.3f} to {interval[1]:+.3f})"
        lines.append(f"{finalist.number:>6}  {finalist.score:.3f}  {gain}".rstrip())
    if missing := [f"Prompt {each.number} has {each.missing}." for each in finalists if each.missing]:
        lines += ["", *missing, "The choice is by the worst case. The same command tries them again."]
    spending = Ledger(RunFolder(folder).ledger).by_role()
    lines += ["", *(f"Spent on the {role}: {spent}" for role, spent in spending.items()), ""]
    if best.number == 1:
        lines.append("No rewritten prompt beat the first, so that is the one to evaluate:")
    else:
        lines.append(
            f"Prompt {best.number} is chosen. Being chosen flatters its score, so read it, then test it:"
        )
    command = [word for word in words if not word.lstrip("+").startswith(_NOT_PASSED_ON)]
    command += ["split=test", f"rollout.prompt={best.prompt}"]
    who = re.sub(r" rollout\.prompt=\S+", "", request.name)
    command.append(f"name={who[:80]} with prompt {best.number}")
    return "\n".join([*lines, f"  faraday evaluate {shlex.join(command)}"])
