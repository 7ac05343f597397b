"""AdaGrad and SGD on a linear regression with rare binary features."""

import numpy as np

FEATURES = 100
BATCH = 16
STEPS = 120
SEEDS = 20
NOISE = 0.1
RATES = {"AdaGrad": 0.5, "SGD": 1.0}

P = 1 / np.arange(1, FEATURES + 1)
X = np.linspace(1, STEPS, 24).round().astype(int)
XLABEL, YLABEL = "Minibatches", "Excess test error"


def excess(miss):
    """E[(x . miss)^2] for independent binary features."""
    return (P * (1 - P)) @ miss**2 + (P @ miss) ** 2


def train(method, seed, rate, steps=STEPS):
    """The weights minus the true weights, after each minibatch."""
    rng = np.random.default_rng(seed)
    truth = rng.choice([-1.0, 1.0], FEATURES)
    w, history = np.zeros((2, FEATURES))
    misses = []
    for _ in range(steps):
        x = (rng.random((BATCH, FEATURES)) < P).astype(float)
        y = x @ truth + rng.normal(0, NOISE, BATCH)
        g = x.T @ (x @ w - y) / BATCH
        if method == "AdaGrad":
            history += g * g
            w = w - rate * g / (np.sqrt(history) + 1e-8)
        else:
            w = w - rate * g
        misses.append(w - truth)
    return np.array(misses)


def curve(method, seed, rate):
    return np.array([excess(miss) for miss in train(method, seed, rate)[X - 1]])


def collect():
    return {
        name: np.array([curve(name, seed, rate) for seed in range(SEEDS)]) for name, rate in RATES.items()
    }


def report(curves):
    for name, runs in curves.items():
        print(f"{name}: final error {runs[:, -1].mean():.4f} (sd {runs[:, -1].std(ddof=1):.4f})")
    ada, sgd = curves["AdaGrad"][:, -1], curves["SGD"][:, -1]
    print(f"AdaGrad / SGD {ada.mean() / sgd.mean():.2f}, AdaGrad lower on {(ada < sgd).sum()} of {len(ada)}")


if __name__ == "__main__":
    report(collect())
