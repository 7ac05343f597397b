"""Langevin splittings on harmonic bonds. Writes results.json."""

import json
from pathlib import Path

import numpy as np

MOLECULES, BONDS = 16, 16
STEPS = 250
SEEDS = 20
TIMES = np.unique(np.geomspace(1, STEPS, 28).round().astype(int))


def run(order, seed, h=1.0):
    rng = np.random.default_rng(seed)
    q, v = rng.standard_normal((2, MOLECULES, BONDS))
    squares = []
    for _ in range(STEPS):
        for place, substep in enumerate(order):
            s = h if place == 2 else h / 2
            if substep == "A":
                q = q + s * v
            elif substep == "B":
                v = v - s * q
            else:
                c = np.exp(-s)
                v = c * v + np.sqrt(1 - c**2) * rng.standard_normal(v.shape)
        squares.append((q**2).mean(axis=1))
    running = np.cumsum(squares, axis=0)[TIMES - 1] / TIMES[:, None]
    return np.abs(running - 1).mean(axis=1)


def main():
    curves = {order: [run(order, seed).tolist() for seed in range(SEEDS)] for order in ("BAOAB", "OBABO")}
    Path("results.json").write_text(json.dumps({"x": TIMES.tolist(), "curves": curves}))


if __name__ == "__main__":
    main()
