"""Best seeding cost against restarts on a grid of clusters. Writes results.json."""

import json
from pathlib import Path

import numpy as np

SIDE = 4
K = SIDE**2
POINTS, SCATTER = 10, 0.05
RESTARTS, SEEDS = 24, 20


def dataset(rng):
    grid = np.array([(i, j) for i in range(SIDE) for j in range(SIDE)], dtype=float)
    return grid.repeat(POINTS, axis=0) + rng.normal(0, SCATTER, (K * POINTS, 2))


def forgy(distances, rng):
    return rng.choice(len(distances), K, replace=False)


def plus_plus(distances, rng):
    chosen = [rng.integers(len(distances))]
    while len(chosen) < K:
        nearest = distances[chosen].min(axis=0)
        chosen.append(rng.choice(len(distances), p=nearest / nearest.sum()))
    return chosen


def run(rule, seed):
    rng = np.random.default_rng(seed)
    data = dataset(rng)
    distances = ((data[:, None] - data[None]) ** 2).sum(axis=2)
    costs = [distances[rule(distances, rng)].min(axis=0).mean() for _ in range(RESTARTS)]
    return np.minimum.accumulate(costs)


def main():
    rules = {"k-means++": plus_plus, "Forgy": forgy}
    curves = {name: [run(rule, seed).tolist() for seed in range(SEEDS)] for name, rule in rules.items()}
    Path("results.json").write_text(json.dumps({"x": list(range(1, RESTARTS + 1)), "curves": curves}))


if __name__ == "__main__":
    main()
