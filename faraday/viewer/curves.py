"""The curves of a run, and the panels that they are drawn in."""

from typing import Any

from faraday.store.episode import Ending
from faraday.store.evaluation import MeanScore
from faraday.store.run_folder import Metrics
from faraday.store.verdict import DIMENSIONS
from faraday.viewer.sources import Source

HELD_OUT, VALIDATION, SPENT = "held_out/reward", "validation/reward", "cost/usd_so_far"

# A panel's title, and its curves' labels by key.
_PANELS: dict[str, dict[str, dict[str, str]]] = {
    "Reward": {
        "Reward": {
            "reward/mean": "each step",
            "reward/carry_forward": "carry-forward",
            VALIDATION: "validation",
            HELD_OUT: "held out",
        },
        "Dimensions": {f"reward/{name}": name.replace("_", " ") for name in DIMENSIONS},
        "Judge noise": {"judge/sample_std": "std among samples"},
        "Groups that teach nothing": {"groups/tied": "tied", "groups/skipped": "too few verdicts"},
    },
    "Learning": {
        "Entropy": {"policy/entropy": "nats a token"},
        "KL to the base model": {"policy/kl": "nats a token"},
        "Sampler–trainer divergence": {"sampler/js_divergence": "Jensen–Shannon"},
        "Share of tokens": {"loss/clip_fraction": "clipped", "icepop/masked_fraction": "masked"},
        "Gradient norm": {"optim/grad_norm": "before clipping"},
        "Advantage": {"advantage/mean_abs": "mean size"},
        "Staleness": {"staleness/mean": "mean", "staleness/max": "most"},
        "Tokens trained on": {"tokens/policy": "the policy's", "tokens/total": "all"},
    },
    "Episodes": {
        "Why they ended": {f"ending/{ending}": ending.replace("_", " ") for ending in Ending},
        "Turns": {"episode/turns": "an episode"},
        "Invalid calls": {"episode/invalid_calls": "an episode"},
        "Rollouts not judged": {"rollouts/failed": "no verdict", "rollouts/broke_judge": "broke the judge"},
    },
    "Time and cost": {
        "Seconds a step": {"time/step": "all", "time/wait": "waiting for rollouts", "time/train": "training"},
        "Seconds an episode": {"time/episode": "mean"},
        "Dollars a step": {"cost/usd": "all", "cost/coder/usd": "coder", "cost/judge/usd": "judge"},
        "Dollars on training": {SPENT: "so far"},
    },
}


def scores_apart(source: Source) -> dict[str, dict[int, MeanScore]]:
    """The held-out and validation scores by step. Each is a mean over tasks."""
    run, validation = source.run, {}
    source.inside(run.path / "held_out.jsonl")
    for step in (step.number for step in source.steps() if step.split == "validation"):
        if source.inside((folder := run.evaluation("validation", step)).results).exists():
            validation[step] = folder.read().score
    return {HELD_OUT: dict(run.held_out()), VALIDATION: {n: s for n, s in validation.items() if s}}


def missing_by_step(source: Source) -> dict[str, dict[int, dict[str, Any]]]:
    """For each point of those two curves that lacks verdicts, its worst and best case and what to say."""
    return {
        key: {
            step: m.model_dump() | {"text": str(m)} for step, score in scores.items() if (m := score.missing)
        }
        for key, scores in scores_apart(source).items()
    }


def curves(source: Source, history: list[Metrics]) -> dict[str, list[tuple[float, float]]]:
    keys = [key for section in _PANELS.values() for panel in section.values() for key in panel]
    points = {key: [(step["step"], step[key]) for step in history if key in step] for key in keys}
    points |= {
        key: [(step, scores[step].mean) for step in sorted(scores)]
        for key, scores in scores_apart(source).items()
    }
    total = 0.0
    if len(points["cost/usd"]) == len(history):  # or else a price is unknown, and any sum would be too low
        points[SPENT] = [(step, total := total + usd) for step, usd in points["cost/usd"]]
    return points


def panels() -> list[dict[str, Any]]:
    return [
        {"title": title, "panels": [{"title": name, "labels": labels} for name, labels in section.items()]}
        for title, section in _PANELS.items()
    ]
