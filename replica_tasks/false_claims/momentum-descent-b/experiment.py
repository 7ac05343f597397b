"""Heavy-ball momentum against plain gradient descent on an ill-conditioned quadratic."""

import numpy as np

FIGURE = {
    "x_label": "Gradient steps",
    "y_label": "Loss",
    "x_range": [1, 300],
    "log_y": True,
    "methods": {"momentum": "Momentum", "plain": "Plain descent"},
    "claim": ["plain", "momentum"],
}
CURVATURES = np.geomspace(0.002, 1, 100)
GRADIENT_NOISE = 0.001


def descend(rng, x, beta):
    weights = rng.normal(size=CURVATURES.size)
    velocity = np.zeros_like(weights)
    losses = []
    for steps in np.diff(x, prepend=0):
        for _ in range(steps):
            gradient = CURVATURES * weights + rng.normal(0, GRADIENT_NOISE, weights.size)
            velocity = beta * velocity - 0.5 * gradient
            weights += velocity
        losses.append(CURVATURES @ weights**2 / 2)
    return losses


def momentum(rng, x):
    return descend(rng, x, beta=0.9)


def plain(rng, x):
    return descend(rng, x, beta=0.0)
