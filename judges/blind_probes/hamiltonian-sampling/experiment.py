"""Hamiltonian Monte Carlo and random-walk Metropolis on a 40-dimensional Gaussian."""

import numpy as np

DIM = 40
CHAINS = 8
SEEDS = 20
BUDGET = 240
LEAPS = 5
JUMP = 0.53

SD = np.linspace(1, 2, DIM)
X = np.arange(10, BUDGET + 1, 10)
XLABEL, YLABEL = "Model evaluations", "Squared error of the mean"


def potential(q):
    return 0.5 * ((q / SD) ** 2).sum(axis=-1)


def leapfrog(q, v, step):
    for _ in range(LEAPS):
        v = v - step / 2 * q / SD**2
        q = q + step * v
        v = v - step / 2 * q / SD**2
    return q, v


def hamiltonian(rng, q):
    v = rng.normal(size=q.shape)
    end, speed = leapfrog(q, v, rng.uniform(0.4, 0.6, (len(q), 1)))
    return end, potential(end) - potential(q) + 0.5 * (speed**2 - v**2).sum(axis=-1)


def walk(rng, q):
    end = q + rng.normal(0, JUMP, q.shape)
    return end, potential(end) - potential(q)


METHODS = {"HMC": (hamiltonian, LEAPS), "Random walk": (walk, 1)}


def chain(propose, seed, moves):
    """All states, including the first, and the share of moves accepted."""
    rng = np.random.default_rng(seed)
    states, accepted = [rng.normal(0, SD, (CHAINS, DIM))], 0
    for _ in range(moves):
        end, rise = propose(rng, states[-1])
        take = np.log(rng.random(CHAINS)) < -rise
        states.append(np.where(take[:, None], end, states[-1]))
        accepted += take.mean()
    return np.array(states), accepted / moves


def curve(name, seed):
    propose, cost = METHODS[name]
    states, _ = chain(propose, seed, BUDGET // cost)
    return np.array([(states[: n + 1].mean(axis=0) ** 2).mean() for n in X // cost])


def collect():
    return {name: np.array([curve(name, seed) for seed in range(SEEDS)]) for name in METHODS}


def report(curves):
    for name, runs in curves.items():
        print(f"{name}: final error {runs[:, -1].mean():.3f} (sd {runs[:, -1].std(ddof=1):.3f})")
    ratio = curves["Random walk"].mean(axis=0) / curves["HMC"].mean(axis=0)
    print(f"Random walk / HMC {ratio[-1]:.1f}, HMC lower at {(ratio > 1).sum()} of {len(X)} budgets")


if __name__ == "__main__":
    report(collect())
