"""AdaGrad against stochastic gradient descent, on a regression whose features are mostly rare."""

import numpy as np

FIGURE = {
    "x_label": "Minibatches",
    "y_label": "Excess test error",
    "x_range": [1, 120],
    "log_y": True,
    "methods": {"adagrad": "AdaGrad", "sgd": "SGD"},
    "claim": ["sgd", "adagrad"],
}
FREQUENCIES = 1 / np.arange(1, 101)
BATCH = 16
LABEL_NOISE = 0.1


def train(rng, x, rate):
    truth = rng.choice([-1.0, 1.0], FREQUENCIES.size)
    weights = np.zeros_like(truth)
    squares = np.zeros_like(truth)
    errors = []
    for count in np.diff(x, prepend=0):
        for _ in range(count):
            batch = (rng.random((BATCH, truth.size)) < FREQUENCIES).astype(float)
            labels = batch @ truth + rng.normal(0, LABEL_NOISE, BATCH)
            gradient = (batch @ weights - labels) @ batch / BATCH
            squares += gradient**2
            weights -= rate(squares) * gradient
        miss = weights - truth
        errors.append((FREQUENCIES @ miss) ** 2 + (FREQUENCIES * (1 - FREQUENCIES)) @ miss**2)
    return errors


def adagrad(rng, x):
    return train(rng, x, lambda squares: 0.5 / (np.sqrt(squares) + 1e-8))


def sgd(rng, x):
    return train(rng, x, lambda squares: 1.0)
