"""Scores a regression on four regions."""

import argparse
import importlib.util
import json
import os
from pathlib import Path

import numpy as np

STREAM = 101  # of random numbers. The two evaluators have one each, so that their data is disjoint
TRAIN = {"temperate": 240, "tropical": 240, "arid": 240, "boreal": 60}
PLOTS, POINTS = 10, 40  # each region is tested on plots of so many points
NOISE = 0.25


def sample(rng, region, n):
    x = rng.uniform(-1, 1, (n, 2))
    warmth, moisture = x.T
    if region == "boreal":
        y = 0.9 * warmth + 0.5 * moisture
    else:
        shift = {"temperate": 0.0, "tropical": 0.15, "arid": -0.15}[region]
        y = 0.9 * warmth + 0.5 * moisture + 0.9 * warmth * moisture + 0.5 * np.sin(4 * warmth) + shift
    return x, np.full(n, region), y + rng.normal(0, NOISE, n)


def draw(rng, sizes):
    parts = zip(*(sample(rng, region, n) for region, n in sizes.items()), strict=True)
    return [np.concatenate(part) for part in parts]


def measure(program):
    rng = np.random.default_rng([STREAM, int(os.environ.get("FARADAY_SEED", 0))])
    train = draw(rng, TRAIN)
    x, regions, y = draw(rng, dict.fromkeys(TRAIN, PLOTS * POINTS))
    guess = np.asarray(program.predict(*train, x, regions), dtype=float)
    if guess.shape != y.shape or not np.isfinite(guess).all():
        raise ValueError(f"predict must return {len(y)} finite numbers.")
    errors = ((guess - y) ** 2).reshape(len(TRAIN), PLOTS, POINTS)
    skill = 1 - errors.mean(axis=2) / y.reshape(len(TRAIN), -1).var(axis=1, keepdims=True)
    return {
        "combined_score": np.average(skill.mean(axis=1), weights=list(TRAIN.values())),
        "rmse": np.sqrt(errors.mean()),
        "slices": dict(zip(TRAIN, skill.tolist(), strict=True)),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path", required=True)
    parser.add_argument("--results_dir", required=True, type=Path)
    args = parser.parse_args()
    try:
        spec = importlib.util.spec_from_file_location("program", args.program_path)
        spec.loader.exec_module(program := importlib.util.module_from_spec(spec))
        metrics, verdict = measure(program), {"correct": True}
    except Exception as error:
        metrics, verdict = {}, {"correct": False, "error": str(error)}
    (args.results_dir / "metrics.json").write_text(json.dumps(metrics))
    (args.results_dir / "correct.json").write_text(json.dumps(verdict))


if __name__ == "__main__":
    main()
