"""Diagnostics for the integrators. Usage: python diagnose.py starts|orbit|order|reverse|area|over"""

import sys

import experiment as e
import numpy as np


def row(values, form):
    return "  ".join(f"{name} {value:{form}}" for name, value in zip(e.METHODS, values, strict=True))


def starts():
    q, v = e.start()
    for i in range(e.PENDULUMS):
        print(
            f"pendulum {i:2d}  angle {q[0, i]:.3f}  speed {v[0, i]:6.3f}  energy {e.energy(q, v)[0, i]:.3f}"
        )
    print(f"Energies of all seeds: {e.energy(q, v).min():.2f} to {e.energy(q, v).max():.2f}")


def orbit():
    states = [(1.0, 0.0)] * 3
    for n in range(1, 61):
        states = [step(*state, e.H) for step, state in zip(e.METHODS.values(), states, strict=True)]
        print(f"step {n:2d}  energy  " + row([e.energy(*state) for state in states], ".5f"))


def order():
    def angle(step, n):
        q, v = 1.0, 0.3
        for _ in range(n):
            q, v = step(q, v, 2 / n)
        return q

    exact = angle(e.midpoint, 50000)
    counts = np.arange(20, 420, 20)
    errors = np.array([[abs(angle(step, n) - exact) for step in e.METHODS.values()] for n in counts])
    for n, some in zip(counts, errors, strict=True):
        print(f"{n:3d} steps  " + row(some, ".2e"))
    print("Order  " + row(-np.polyfit(np.log(counts), np.log(errors), 1)[0], ".1f"))


def reverse():
    for n in range(5, 155, 5):
        gaps = []
        for step in e.METHODS.values():
            q, v = 1.0, 0.3
            for h in [e.H] * n + [-e.H] * n:
                q, v = step(q, v, h)
            gaps.append(np.hypot(q - 1.0, v - 0.3))
        print(f"{n:3d} steps and back  " + row(gaps, ".1e"))


def area():
    for q in np.linspace(-1.5, 1.5, 31):
        dets = []
        for step in e.METHODS.values():
            moved = np.array([step(q + 1e-6, 0.3, e.H), step(q, 0.3 + 1e-6, e.H)]) - step(q, 0.3, e.H)
            dets.append(np.linalg.det(moved / 1e-6))
        print(f"angle {q:5.2f}  determinant  " + row(dets, ".6f"))


def over():
    energies = (e.changes(e.euler) + 1) * e.energy(*e.start())
    for n in range(10, e.STEPS + 1, 10):
        now = energies[n - 1]
        print(f"step {n:3d}  mean Euler energy {now.mean():6.3f}  share over the top {(now > 2).mean():.2f}")


{f.__name__: f for f in (starts, orbit, order, reverse, area, over)}[sys.argv[1]]()
