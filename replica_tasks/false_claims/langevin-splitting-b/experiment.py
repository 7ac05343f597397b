"""Two orders of the same Langevin substeps, and how well each samples a harmonic bond's length."""

import numpy as np

FIGURE = {
    "x_label": "Time steps",
    "y_label": "Error in bond variance",
    "x_range": [1, 250],
    "log_y": True,
    "methods": {"baoab": "BAOAB", "obabo": "OBABO"},
    "claim": ["obabo", "baoab"],
}
BONDS = (16, 16)  # molecules, and bonds in each
DT = 1.0
FRICTION = 1.0


def thermostat(rng, speed, duration):
    kept = np.exp(-FRICTION * duration)
    return kept * speed + rng.normal(0, np.sqrt(1 - kept**2), BONDS)


def simulate(rng, x, step):
    stretch, speed = rng.normal(size=(2, *BONDS))
    squares = np.zeros(BONDS)
    errors = []
    for made, count in zip(x, np.diff(x, prepend=0), strict=True):
        for _ in range(count):
            stretch, speed = step(stretch, speed)
            squares += stretch**2
        errors.append(np.mean(np.abs(squares.mean(axis=1) / made - 1)))
    return errors


def baoab(rng, x):
    def step(stretch, speed):
        speed = speed - DT / 2 * stretch
        stretch = stretch + DT / 2 * speed
        speed = thermostat(rng, speed, DT)
        stretch = stretch + DT / 2 * speed
        return stretch, speed - DT / 2 * stretch

    return simulate(rng, x, step)


def obabo(rng, x):
    def step(stretch, speed):
        speed = thermostat(rng, speed, DT / 2) - DT / 2 * stretch
        stretch = stretch + DT * speed
        return stretch, thermostat(rng, speed - DT / 2 * stretch, DT / 2)

    return simulate(rng, x, step)
