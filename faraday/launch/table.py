"""A sweep's runs side by side."""

import shlex
from collections.abc import Sequence
from typing import Any

from faraday.evaluation.candidates import pool
from faraday.evaluation.intervals import mean
from faraday.launch.standing import Standing
from faraday.records.ledger import Ledger, Spending


def describe(standing: Standing) -> dict[str, Any]:
    """A score is a mean over tasks and its standard error. What isn't known yet is None."""
    run, evaluation = standing.run, standing.evaluation
    history, held_out = run.metrics(), run.held_out()
    before, after = held_out.get(0), held_out.get(len(history)) if history else None
    evaluated = (
        mean(pool([evaluation.read()])[0].scores) if evaluation and evaluation.results.exists() else None
    )
    folders = [run.path, *standing.folder.evaluations(standing.point)]
    spent = sum((Ledger(folder / "ledger").total() for folder in folders), Spending())
    return {
        "name": standing.point.name,
        "values": standing.point.values,
        "state": standing.state,
        "failure": None if standing.queued else standing.failure,
        "step": len(history),
        "steps": standing.settings.train.steps,
        "reward": history[-1]["reward/carry_forward"] if history else None,
        "held_out_before": before and [before.mean, before.standard_error],
        "held_out_after": after and [after.mean, after.standard_error],
        "evaluation": evaluated and [evaluated.value, evaluated.standard_error],
        "usd": None if spent.unpriced else spent.usd,
        "run": str(run.path),
    }


def rows(runs: Sequence[dict[str, Any]], split: str) -> list[list[str]]:
    columns = {
        "run": [run["name"] for run in runs],
        "state": [run["state"] for run in runs],
        "steps": [f"{run['step']}/{run['steps']}" for run in runs],
        "reward": [_score(None if run["reward"] is None else [run["reward"], None]) for run in runs],
        "held-out before": [_score(run["held_out_before"]) for run in runs],
        "held-out after": [_score(run["held_out_after"]) for run in runs],
        f"{split} split": [_score(run["evaluation"]) for run in runs],
        "spent": ["unknown" if run["usd"] is None else f"${run['usd']:,.2f}" for run in runs],
    }
    shown = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    return [list(shown), *map(list, zip(*shown.values(), strict=True))]


def notes(standings: Sequence[Standing]) -> list[str]:
    """Why any run stopped, and what to do next."""
    lines, folder = [], standings[0].folder
    stopped = [standing for standing in standings if standing.left and not standing.queued]
    for standing in stopped:
        if cause := standing.failure:
            lines += f"{standing.point.name}: {cause}".splitlines()
        if (log := folder.log(standing.left[0], standing.index)).exists():
            lines.append(f"{standing.point.name}: see {log}")
    if stopped and not any(standing.is_claimed for standing in standings if not standing.queued):
        lines.append(f"To go on: faraday sweep resume {shlex.quote(str(folder.path))}")
    if len({standing.point.arm for standing in standings if standing.evaluation and not standing.left}) > 1:
        lines.append(
            f"Paired differences, with seeds pooled: faraday compare {shlex.quote(str(folder.path))}"
        )
    return lines


def _score(score: Sequence[float | None] | None) -> str:
    if score is None:
        return "-"
    return f"{score[0]:.3f}" + ("" if score[1] is None else f" ± {score[1]:.3f}")
