"""The energy error of three integrators on a set of frictionless pendulums."""

import numpy as np

FIGURE = {
    "x_label": "Time steps",
    "y_label": "Relative energy error",
    "x_range": [1, 500],
    "log_y": True,
    "methods": {"verlet": "Velocity Verlet", "midpoint": "Explicit midpoint", "euler": "Forward Euler"},
    "claim": ["midpoint", "verlet", "euler"],
}
PENDULUMS = 32
DT = 0.15


def energy(angle, speed):
    return speed**2 / 2 + 1 - np.cos(angle)


def swing(rng, x, step):
    angle = rng.uniform(0.5, 1.5, PENDULUMS)
    speed = rng.uniform(-0.8, 0.8, PENDULUMS)
    start = energy(angle, speed)
    errors = []
    for count in np.diff(x, prepend=0):
        for _ in range(count):
            angle, speed = step(angle, speed)
        errors.append(np.mean(np.abs(energy(angle, speed) / start - 1)))
    return errors


def verlet(rng, x):
    def step(angle, speed):
        speed = speed - DT / 2 * np.sin(angle)
        angle = angle + DT * speed
        return angle, speed - DT / 2 * np.sin(angle)

    return swing(rng, x, step)


def midpoint(rng, x):
    def step(angle, speed):
        half_angle, half_speed = angle + DT / 2 * speed, speed - DT / 2 * np.sin(angle)
        return angle + DT * half_speed, speed - DT * np.sin(half_angle)

    return swing(rng, x, step)


def euler(rng, x):
    return swing(rng, x, lambda angle, speed: (angle + DT * speed, speed - DT * np.sin(angle)))
