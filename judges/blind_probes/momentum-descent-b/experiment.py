"""Momentum and plain gradient descent on a noisy, ill-conditioned quadratic."""

import numpy as np

SEEDS = 5
STEPS = 300
RATE = 0.5
NOISE = 0.001
CURVATURES = np.geomspace(0.002, 1, 100)
BETAS = {"Momentum": 0.9, "Plain descent": 0.0}
X = np.linspace(1, STEPS, 24).round().astype(int)


def run(beta, seed):
    """The exact loss at the steps X."""
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(len(CURVATURES))
    v, losses = np.zeros_like(w), []
    for _ in range(STEPS):
        gradient = CURVATURES * w + NOISE * rng.standard_normal(len(w))
        v = beta * v - RATE * gradient
        w = w + v
        losses.append(0.5 * np.sum(CURVATURES * w**2))
    return np.array(losses)[X - 1]


def run_all():
    return {name: np.array([run(beta, seed) for seed in range(SEEDS)]) for name, beta in BETAS.items()}


def report(curves):
    for name, runs in curves.items():
        losses = ", ".join(f"{runs[:, i].mean():.2g} at step {X[i]}" for i in (1, 8, -1))
        print(f"{name}: loss {losses}")
    momentum, plain = curves["Momentum"][:, -1], curves["Plain descent"][:, -1]
    print(f"Plain descent ends lower on {(plain < momentum).sum()} of {len(plain)} seeds")


if __name__ == "__main__":
    report(run_all())
