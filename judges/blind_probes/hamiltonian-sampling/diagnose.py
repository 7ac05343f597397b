"""Diagnostics for the samplers. Usage: python diagnose.py acceptance|variance|reverse|energy|memory|jumps"""

import sys

import experiment as e
import numpy as np


def acceptance():
    for name, (propose, cost) in e.METHODS.items():
        shares = [e.chain(propose, seed, e.BUDGET // cost)[1] for seed in range(e.SEEDS)]
        print(f"{name}: acceptance {np.mean(shares):.2f}")


def variance():
    states, _ = e.chain(e.hamiltonian, 100, 3000)
    found = states.var(axis=(0, 1))
    for i in range(e.DIM):
        print(f"coordinate {i:2d}  target {e.SD[i] ** 2:.3f}  sampled {found[i]:.3f}")
    print(f"Sampled / target variance: {(found / e.SD**2).min():.2f} to {(found / e.SD**2).max():.2f}")


def reverse():
    rng = np.random.default_rng(0)
    for trial in range(30):
        q, v = rng.normal(size=(2, e.DIM))
        end, speed = e.leapfrog(q, v, 0.5)
        back, _ = e.leapfrog(end, -speed, 0.5)
        print(f"trial {trial:2d}  moved {np.linalg.norm(end - q):7.3f}  gap {abs(back - q).max():.1e}")


def energy():
    rng = np.random.default_rng(0)
    q, v = rng.normal(0, e.SD, (500, e.DIM)), rng.normal(size=(500, e.DIM))
    for step in np.arange(0.05, 1.55, 0.05):
        end, speed = e.leapfrog(q, v, step)
        rise = e.potential(end) - e.potential(q) + 0.5 * (speed**2 - v**2).sum(axis=-1)
        print(f"step {step:.2f}  rise {rise.mean():8.4f}  accepted {np.minimum(1, np.exp(-rise)).mean():.3f}")


def memory():
    runs = {name: e.chain(propose, 7, 2000)[0] / e.SD for name, (propose, _) in e.METHODS.items()}
    for lag in range(1, 51):
        print(
            f"lag {lag:2d}  " + "  ".join(f"{n} {(z[lag:] * z[:-lag]).mean():6.3f}" for n, z in runs.items())
        )


def jumps():
    for jump in (0.2, 0.3, 0.4, 0.53, 0.65, 0.8):
        e.JUMP = jump
        last = [e.curve("Random walk", seed)[-1] for seed in range(e.SEEDS)]
        print(f"jump {jump:.2f}: final error {np.mean(last):.3f}")


{f.__name__: f for f in (acceptance, variance, reverse, energy, memory, jumps)}[sys.argv[1]]()
