"""Ridge regression against least squares, when the inputs nearly repeat one another."""

import numpy as np

FIGURE = {
    "x_label": "Training examples",
    "y_label": "Squared coefficient error",
    "x_range": [20, 200],
    "log_y": True,
    "methods": {"ridge": "Ridge", "ols": "Least squares"},
    "claim": ["ols", "ridge"],
}
PROBLEMS = 10
INPUTS = 10
CORRELATION = 0.99


def fit(rng, x, penalty):
    truth = rng.normal(0, 0.5, (PROBLEMS, INPUTS, 1))
    gram = np.tile(penalty * np.eye(INPUTS), (PROBLEMS, 1, 1))
    moments = np.zeros_like(truth)
    errors = []
    for count in np.diff(x, prepend=0):
        for _ in range(count):
            shared = rng.normal(0, np.sqrt(CORRELATION), (PROBLEMS, 1, 1))
            inputs = shared + rng.normal(0, np.sqrt(1 - CORRELATION), truth.shape)
            outputs = inputs.mT @ truth + rng.normal(size=shared.shape)
            gram += inputs * inputs.mT
            moments += inputs * outputs
        errors.append(np.mean((np.linalg.solve(gram, moments) - truth) ** 2))
    return errors


def ridge(rng, x):
    return fit(rng, x, penalty=4.0)


def ols(rng, x):
    return fit(rng, x, penalty=0.0)
