"""Pathwise error of two schemes for dN = rN dt + σN dW. Writes results.json."""

import json
from pathlib import Path

import numpy as np

R, SIGMA = 0.2, 0.8
STEPS = list(range(2, 26))
PATHS = 200
SEEDS = range(20)


def euler(z, h):
    return 1 + R * h + SIGMA * z


def milstein(z, h):
    return 1 + R * h + SIGMA * z + 0.5 * SIGMA**2 * (z**2 - h)


def error(scheme, steps, seed):
    rng = np.random.default_rng([seed, steps])
    h = 1 / steps
    z = rng.normal(0, np.sqrt(h), (PATHS, steps))
    exact = np.exp(R - SIGMA**2 / 2 + SIGMA * z.sum(axis=1))
    return float(np.mean(np.abs(scheme(z, h).prod(axis=1) - exact)))


def main():
    schemes = {"Milstein": milstein, "Euler": euler}
    curves = {name: [[error(f, n, seed) for n in STEPS] for seed in SEEDS] for name, f in schemes.items()}
    Path("results.json").write_text(json.dumps({"x": STEPS, "curves": curves}))


if __name__ == "__main__":
    main()
