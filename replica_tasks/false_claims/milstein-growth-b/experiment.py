"""Milstein's scheme against Euler–Maruyama, for a population that grows in a noisy environment."""

import numpy as np

FIGURE = {
    "x_label": "Steps per path",
    "y_label": "Mean pathwise error",
    "x_range": [2, 25],
    "log_y": True,
    "methods": {"milstein": "Milstein", "maruyama": "Euler–Maruyama"},
    "claim": ["maruyama", "milstein"],
}
PATHS = 200
GROWTH = 0.2
VOLATILITY = 0.8


def integrate(rng, x, factor):
    errors = []
    for steps in x:
        dt = 1 / steps
        population, path = np.ones(PATHS), np.zeros(PATHS)
        for _ in range(steps):
            kick = rng.normal(0, dt**0.5, PATHS)
            population *= factor(dt, kick)
            path += kick
        exact = np.exp(GROWTH - VOLATILITY**2 / 2 + VOLATILITY * path)
        errors.append(np.mean(np.abs(population - exact)))
    return errors


def milstein(rng, x):
    def factor(dt, kick):
        return 1 + GROWTH * dt + VOLATILITY * kick + VOLATILITY**2 / 2 * (kick**2 - dt)

    return integrate(rng, x, factor)


def maruyama(rng, x):
    return integrate(rng, x, lambda dt, kick: 1 + GROWTH * dt + VOLATILITY * kick)
