"""`faraday train`."""

import argparse
import logging
import shlex

from faraday.cli.parser import CommandParser
from faraday.config.resolve import read_settings, resolve, to_yaml
from faraday.config.words import given_values
from faraday.errors import FaradayError
from faraday.evaluation.best import best_of, validation_evaluations, validation_folders
from faraday.session.alarm import collapse_warning
from faraday.session.held_out import unevaluated
from faraday.session.lineage import held_out_warnings
from faraday.session.loop import launch_training
from faraday.session.results import score_text
from faraday.store.judge_history import judge_change_notes
from faraday.store.ledger import Ledger
from faraday.store.refused_hosts import refused_hosts_summary
from faraday.store.run_folder import RunFolder

_log = logging.getLogger(__name__)


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe("Train a policy, or resume its run.", "recipe=stage_iv profile=laptop")
    parser.add_settings()


def _run(args: argparse.Namespace) -> None:
    settings = resolve(args.settings)
    if (
        settings.launcher.name == "slurm"
        and {"launcher", "launcher.name"} & given_values(args.settings).keys()
    ):
        raise FaradayError(
            "`faraday train` runs where it's typed. To submit a job, give the same to `faraday sweep`."
        )
    if args.dry_run:
        print(to_yaml(settings), end="")
        return
    _log.info(summary(launch_training(settings)))


def summary(run: RunFolder) -> str:
    settings, step, scores = read_settings(run.config), len(run.metrics()), run.held_out()
    if step in scores:
        lines = [
            f"Held-out score before: {scores.get(0, 'none, since no rollout has a verdict')}",
            f"Held-out score after:  {scores[step]}",
            *(f"  {warning}" for warning in held_out_warnings(run, settings)),
        ]
        if any(score.missing for score in scores.values()):
            lines.append("  The same command tries again the rollouts that have no verdict.")
    elif settings.train.replay:
        lines = ["No held-out score: a replay samples nothing."]
    else:
        lines = ["No held-out score: that takes a test or validation task, and eval.rollouts above 0."]
    if missing := unevaluated(settings, run):
        steps = ", ".join(map(str, missing))
        lines.append(
            f"Steps where some or all of the validation failed: {steps}. "
            "`faraday train` with the same settings tries again."
        )
    if any(evaluated > 0 for evaluated, _ in validation_folders(run)):  # step 0 may be another run's too
        lines += _best(run)
    lines += judge_change_notes(run.path)
    if warning := collapse_warning(settings, run.metrics()):
        lines.append(f"ALARM: {warning}")
    lines += [f"Spent on the {role}: {spent}" for role, spent in Ledger(run.ledger).by_role().items()]
    lines += refused_hosts_summary(run.path)
    return "\n".join(["", *lines, f"Adapter: {run.checkpoint(step)}", f"Curves:  {run.curves}"])


def _best(run: RunFolder) -> list[str]:
    try:
        evaluations = validation_evaluations(run)
        best, finding = best_of(evaluations)
    except FaradayError as error:
        return [f"No best checkpoint: {error}"]
    lines = [f"Validation score at step 0: {score_text(evaluations[0])}"]
    if finding:
        lines += [
            f"Best on validation, {best.name}: {score_text(best)}",
            f"  {finding.reason}",
            f"  {run.checkpoint(best.agent.step or 0)}",
        ]
    else:
        lines.append(
            "Best on validation is step 0: no evaluated checkpoint harms no slice and leads it, "
            "taking the worst case for any missing verdicts."
        )
    notes = [f"  {note}" for note in evaluations[0].notes]
    return [*lines, *notes, f"  `faraday compare {shlex.quote(str(run.path))}` shows the audit."]
