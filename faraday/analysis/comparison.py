"""A comparison as `faraday compare` prints it, for people and for programs."""

from collections.abc import Sequence
from typing import Any

from faraday.analysis.audit import Audit, Effect, Finding, rivals
from faraday.analysis.candidates import Candidate
from faraday.analysis.caveats import caveats
from faraday.analysis.intervals import Estimate, mean
from faraday.analysis.terminal import columns, paragraphs

FORMAT = 1


def comparison_text(candidates: Sequence[Candidate], result: Audit) -> str:
    cluster_name = candidates[0].cluster_name
    counts = ["tasks", *[f"{cluster_name}s"] * (cluster_name != "task"), "seeds", "rollouts", "no verdict"]
    header = ["candidate", "mean ± s.e.", "95% interval", *counts]
    rows = [header, *(_candidate_row(candidate, cluster_name) for candidate in candidates)]
    if any(candidate.missing for candidate in candidates):
        cases = [[f"{m.worst:.4f}", f"{m.best:.4f}"] if (m := c.missing) else ["-", "-"] for c in candidates]
        rows = [row + more for row, more in zip(rows, [["worst case", "best case"], *cases], strict=True)]
    blocks = [
        columns(rows, numbers=True),
        *(_finding_text(finding, cluster_name) for finding in result.findings),
    ]
    if notes := caveats(candidates, result):
        blocks.append([f"Note: {note}" for note in notes])
    if result.is_test:
        blocks.append(
            ["These are test scores, so nothing is chosen by them. To choose, use split=validation."]
        )
    elif chosen := next((finding for finding in result.findings if finding.name == result.selected), None):
        blocks.append([f"Selected: {chosen.name}, the best defended candidate. {chosen.reason}"])
        if close := rivals(candidates, result):
            blocks[-1].append(f"These scores can't tell it from {', '.join(close)}.")
    else:
        blocks.append([f"Selected: {result.selected}, the baseline, since no candidate is defended."])
    return paragraphs(blocks)


def comparison_json(candidates: Sequence[Candidate], result: Audit) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "selected": None if result.is_test else result.selected,
        "roles": result.roles,
        "rivals": rivals(candidates, result),
        "baseline": result.baseline,
        "margin": result.margin,
        "candidates": {
            candidate.name: {
                "mean": _estimate_json(mean(candidate.scores)),
                "seeds": candidate.seeds,
                "rollouts_with_verdict": candidate.rollouts,
                "rollouts_without_verdict": candidate.rollouts_without_verdict,
                "tasks_without_verdict": candidate.tasks_without_verdict,
                "worst_case": candidate.missing and candidate.missing.worst,
                "best_case": candidate.missing and candidate.missing.best,
            }
            for candidate in candidates
        },
        "audit": {finding.name: _finding_json(finding) for finding in result.findings},
        "notes": caveats(candidates, result),
    }


def _candidate_row(candidate: Candidate, cluster_name: str) -> list[str]:
    cells = ["no score", "-", "0", "0"]
    if score := mean(candidate.scores):
        cells = [_with_error(score, ""), _interval(score, ""), str(score.tasks), str(score.clusters)]
    if cluster_name == "task":
        cells.pop()
    unjudged = candidate.rollouts_without_verdict
    return [candidate.name, *cells, str(candidate.seeds), str(candidate.rollouts + unjudged), str(unjudged)]


def _finding_text(finding: Finding, cluster_name: str) -> list[str]:
    lines = [finding.reason]
    if gap := finding.difference:
        noise = f"no interval from one {cluster_name}"
        if gap.noise:
            noise = f"95% interval {_interval(gap, '+')}, smallest detectable {gap.detectable:.4f}"
        won, tied, lost = finding.wins
        lines += [
            f"Difference {_with_error(gap, '+')}, {noise}.",
            f"Tasks won: {won} of {gap.tasks} ({finding.wins.share:.0%}), with {tied} tied and {lost} lost.",
            *([str(finding.separator)] if finding.separator else []),
        ]
        if finding.effects:
            header = ["slice", "difference", "threshold", "tasks", "effect"]
            lines += ["", *columns([header, *map(_effect_row, finding.effects)], numbers=True)]
    return [f"{finding.name}: {finding.role}", *(f"  {line}".rstrip() for line in lines)]


def _effect_row(effect: Effect) -> list[str]:
    if not (gap := effect.difference):
        return [str(effect.slice), "-", "-", "0", effect.change]
    return [str(effect.slice), f"{gap.value:+z.4f}", f"{effect.threshold:.4f}", str(gap.tasks), effect.change]


def _with_error(estimate: Estimate, sign: str) -> str:
    error = "" if estimate.standard_error is None else f" ± {estimate.standard_error:.4f}"
    return f"{estimate.value:{sign}z.4f}{error}"


def _interval(estimate: Estimate, sign: str) -> str:
    return " to ".join(f"{end:{sign}z.4f}" for end in estimate.interval) if estimate.interval else "-"


def _finding_json(finding: Finding) -> dict[str, Any]:
    separator = finding.separator
    return {
        "reason": finding.reason,
        "difference": _estimate_json(finding.difference),
        "beyond_noise": bool(finding.difference and finding.difference.beyond_noise),
        "wins": finding.wins._asdict() | {"share": finding.wins.share},
        "slices": [
            {
                "feature": effect.slice.feature,
                "value": effect.slice.value,
                "effect": effect.change,
                "difference": _estimate_json(effect.difference),
                "threshold": effect.threshold,
            }
            for effect in finding.effects
        ],
        "separator": separator and vars(separator) | {"confirmed": separator.confirmed},
    }


def _estimate_json(estimate: Estimate | None) -> dict[str, Any] | None:
    if estimate is None:
        return None
    fields = ("value", "standard_error", "interval", "detectable", "tasks")
    return {name: getattr(estimate, name) for name in fields} | {"papers": estimate.clusters}
