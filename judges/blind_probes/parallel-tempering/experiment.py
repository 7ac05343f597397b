"""Parallel tempering and single-temperature Metropolis in a double well. Writes results.json."""

import json
from pathlib import Path

import numpy as np

TEMPERATURES = np.array([1.0, 3.0, 9.0])
SYSTEMS, SWEEPS, SEEDS = 100, 100, 20
STEP = 0.25
TIMES = np.linspace(1, SWEEPS, 24).round().astype(int)


def energy(q):
    return 7 * (q**2 - 1) ** 2


def move(q, temperature, step, rng):
    proposal = q + step * np.sqrt(temperature) * rng.standard_normal(q.shape)
    accept = np.log(rng.random(q.shape)) < (energy(q) - energy(proposal)) / temperature
    return np.where(accept, proposal, q)


def tempering(seed, step=STEP):
    rng = np.random.default_rng(seed)
    q = np.full((SYSTEMS, 3), -1.0)
    rows = np.arange(SYSTEMS)
    for _ in range(SWEEPS):
        q = move(q, TEMPERATURES, step, rng)
        pair = rng.integers(2, size=SYSTEMS)
        b = 1 / TEMPERATURES[pair] - 1 / TEMPERATURES[pair + 1]
        c = energy(q[rows, pair + 1]) - energy(q[rows, pair])
        accept = np.log(rng.random(SYSTEMS)) < -b * c
        i, k = rows[accept], pair[accept]
        q[i, k + 1], q[i, k] = q[i, k], q[i, k + 1]
        yield q[:, 0].copy()


def single(seed, step=STEP):
    rng = np.random.default_rng(seed)
    q = np.full(SYSTEMS, -1.0)
    for _ in range(SWEEPS):
        for _ in TEMPERATURES:
            q = move(q, 1.0, step, rng)
        yield q


def share(positions):
    return (np.array(list(positions)) > 0).mean(axis=1)[TIMES - 1]


def main():
    methods = {"Tempering": tempering, "Metropolis": single}
    curves = {name: [share(f(seed)).tolist() for seed in range(SEEDS)] for name, f in methods.items()}
    Path("results.json").write_text(json.dumps({"x": TIMES.tolist(), "curves": curves}))


if __name__ == "__main__":
    main()
