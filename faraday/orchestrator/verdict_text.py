"""Verdicts for a person to read."""

import re
from collections.abc import Sequence
from statistics import fmean

from faraday.records.verdict import Verdict, mean_scores


def score_table(verdicts: Sequence[Verdict]) -> str:
    samples = [dict(verdict.scores) for verdict in verdicts]
    rows = {name: [sample[name] for sample in samples if name in sample] for name in mean_scores(samples)}
    rows["score"] = [verdict.score for verdict in verdicts]
    return "\n".join(
        f"  {name:25}{fmean(scores):.2f}" + f"  ({', '.join(f'{x:.2f}' for x in scores)})" * (len(scores) > 1)
        for name, scores in rows.items()
    )


def verdict_text(verdicts: Sequence[Verdict]) -> str:
    parts = ["# Verdict", f"```\n{score_table(verdicts)}\n```"]
    for number, verdict in enumerate(verdicts, 1):
        parts.append(f"## Sample {number}: {verdict.score:.2f}")
        for name, reason in verdict.reasons.items():
            score = f", {scores[name]:.2f}" if name in (scores := dict(verdict.scores)) else ""
            parts.append(f"**{name.replace('_', ' ').capitalize()}{score}.** {_inert(reason)}")
        parts.append(f"Weights by turn: {', '.join(f'{weight:g}' for weight in verdict.turn_weights)}")
    return "\n\n".join(parts) + "\n"


def _inert(text: str) -> str:
    """A judge may quote the rollout, so its words must not become a tag, a link or an image."""
    return re.sub(r"([\\<\[])", r"\\\1", " ".join(text.split()))
