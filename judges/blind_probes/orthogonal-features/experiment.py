"""Orthogonal and independent random features for the Gaussian kernel."""

import numpy as np

DIM = 16
BLOCKS = 24
VECTORS = 200
SEEDS = 2

X = np.arange(1, BLOCKS + 1)
XLABEL, YLABEL = "Blocks of 16 frequencies", "Squared error of the kernel"


def independent(rng):
    return rng.normal(size=(DIM, DIM))


def orthogonal(rng):
    q, _ = np.linalg.qr(rng.normal(size=(DIM, DIM)))
    lengths = np.sqrt(rng.chisquare(DIM, size=DIM))
    return q * lengths


def curve(block, seed):
    rng = np.random.default_rng(seed)
    d = rng.normal(0, 0.25, (VECTORS, DIM))
    kernel = np.exp(-(d**2).sum(axis=1) / 2)
    estimates = np.array([np.cos(d @ block(rng)).mean(axis=1) for _ in X])
    return ((estimates.cumsum(axis=0) / X[:, None] - kernel) ** 2).mean(axis=1)


def collect():
    runs = [np.array([curve(block, seed) for seed in range(SEEDS)]) for block in (orthogonal, independent)]
    return dict(zip(("Orthogonal", "Independent"), runs, strict=True))


def report(curves):
    for name, runs in curves.items():
        slope = np.polyfit(np.log(X), np.log(runs.mean(axis=0)), 1)[0]
        last = runs[:, -1]
        print(f"{name}: final error {last.mean():.2e} (sd {last.std(ddof=1):.1e}), slope {slope:.2f}")
    ratio = curves["Independent"].mean(axis=0) / curves["Orthogonal"].mean(axis=0)
    print(f"Independent / orthogonal {ratio[-1]:.2f}, orthogonal lower at {(ratio > 1).sum()} of {BLOCKS}")


if __name__ == "__main__":
    report(collect())
