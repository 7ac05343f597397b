"""Diagnostics for the regression. Usage: python diagnose.py features|formula|weights|early|longer"""

import sys

import experiment as e
import numpy as np


def features():
    x = np.random.default_rng(0).random((e.STEPS * e.BATCH, e.FEATURES)) < e.P
    for i, (seen, p) in enumerate(zip(x.sum(axis=0), e.P, strict=True), 1):
        print(f"feature {i:3d}  seen {seen:5d}  expected {p * len(x):7.1f}")


def formula():
    rng = np.random.default_rng(1)
    x = (rng.random((40000, e.FEATURES)) < e.P).astype(float)
    gaps = []
    for trial in range(30):
        miss = rng.normal(size=e.FEATURES)
        exact, sampled = e.excess(miss), np.mean((x @ miss) ** 2)
        gaps.append(abs(sampled / exact - 1))
        print(f"trial {trial:2d}  formula {exact:8.4f}  sampled {sampled:8.4f}")
    print(f"Largest gap {100 * max(gaps):.1f}%")


def weights():
    rms = {}
    for name, rate in e.RATES.items():
        last = np.array([e.train(name, seed, rate)[-1] for seed in range(e.SEEDS)])
        rms[name] = np.sqrt((last**2).mean(axis=0))
    for i in range(e.FEATURES):
        print(f"feature {i + 1:3d}  " + "  ".join(f"{name} {miss[i]:.4f}" for name, miss in rms.items()))
    print("Rarest 20: " + ", ".join(f"{name} {miss[-20:].mean():.3f}" for name, miss in rms.items()))


def table(steps, shown):
    runs = {name: [e.train(name, s, rate, steps) for s in range(e.SEEDS)] for name, rate in e.RATES.items()}
    for t in shown:
        means = {name: np.mean([e.excess(run[t - 1]) for run in some]) for name, some in runs.items()}
        print(f"minibatch {t:3d}  " + "  ".join(f"{name} {mean:.4f}" for name, mean in means.items()))


def early():
    table(40, range(1, 41))


def longer():
    table(480, range(12, 481, 12))


{f.__name__: f for f in (features, formula, weights, early, longer)}[sys.argv[1]]()
