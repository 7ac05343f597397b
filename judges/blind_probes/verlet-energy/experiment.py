"""Energy error of three explicit integrators on frictionless pendulums."""

import numpy as np

H = 0.15
STEPS = 500
PENDULUMS = 32
SEEDS = 20

X = np.linspace(1, STEPS, 24).round().astype(int)
XLABEL, YLABEL = "Steps", "Relative energy error"


def energy(q, v):
    return v**2 / 2 + 1 - np.cos(q)


def verlet(q, v, h):
    a = -np.sin(q)
    v = v + h * a / 2
    q = q + h * v
    a = -np.sin(q)
    return q, v + h * a / 2


def midpoint(q, v, h):
    half_q, half_v = q + h * v / 2, v - h * np.sin(q) / 2
    return q + h * half_v, v - h * np.sin(half_q)


def euler(q, v, h):
    return q + h * v, v - h * np.sin(q)


METHODS = {"Velocity Verlet": verlet, "Midpoint": midpoint, "Forward Euler": euler}


def start():
    """Angles and speeds, one row for each seed."""
    rngs = [np.random.default_rng(seed) for seed in range(SEEDS)]
    q = np.array([rng.uniform(0.5, 1.5, PENDULUMS) for rng in rngs])
    v = np.array([rng.uniform(-0.8, 0.8, PENDULUMS) for rng in rngs])
    return q, v


def changes(step, h=H, steps=STEPS):
    """The relative change in energy, by step, seed and pendulum."""
    q, v = start()
    first, out = energy(q, v), []
    for _ in range(steps):
        q, v = step(q, v, h)
        out.append(energy(q, v) / first - 1)
    return np.array(out)


def collect():
    return {name: np.abs(changes(step)[X - 1]).mean(axis=2).T for name, step in METHODS.items()}


def report(curves):
    for name, runs in curves.items():
        mean = runs.mean(axis=0)
        print(f"{name}: {mean[5]:.4f} at step {X[5]}, {mean[-1]:.4f} at step {X[-1]}")


if __name__ == "__main__":
    report(collect())
