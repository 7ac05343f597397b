"""Orthogonal against independent random features, as approximations of a Gaussian kernel."""

import numpy as np

FIGURE = {
    "x_label": "Blocks of 16 frequencies",
    "y_label": "Squared kernel error",
    "x_range": [1, 24],
    "log_y": True,
    "methods": {"orthogonal": "Orthogonal", "independent": "Independent"},
    "claim": ["independent", "orthogonal"],
}
DIMENSIONS = 16
PAIRS = 200


def approximate(rng, x, draw_block):
    differences = rng.normal(0, DIMENSIONS**-0.5, (PAIRS, DIMENSIONS))
    kernel = np.exp(-(differences**2).sum(axis=1) / 2)
    total = np.zeros(PAIRS)
    errors = []
    for blocks, count in zip(x, np.diff(x, prepend=0), strict=True):
        for _ in range(count):
            total += np.cos(differences @ draw_block()).mean(axis=1)
        errors.append(np.mean((total / blocks - kernel) ** 2))
    return errors


def orthogonal(rng, x):
    def draw_block():
        directions, _ = np.linalg.qr(rng.normal(size=(DIMENSIONS, DIMENSIONS)))
        return directions * np.sqrt(rng.chisquare(DIMENSIONS, DIMENSIONS))

    return approximate(rng, x, draw_block)


def independent(rng, x):
    return approximate(rng, x, lambda: rng.normal(size=(DIMENSIONS, DIMENSIONS)))
