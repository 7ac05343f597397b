"""Parallel tempering against one cold Metropolis chain, in a double well with a high barrier."""

import numpy as np

FIGURE = {
    "x_label": "Sweeps",
    "y_label": "Share in the far well",
    "x_range": [1, 100],
    "methods": {"tempering": "Parallel tempering", "metropolis": "Single temperature"},
    "claim": ["tempering", "metropolis"],
}
SYSTEMS = 100
BARRIER = 7.0


def energy(position):
    return BARRIER * (position**2 - 1) ** 2


def equilibrate(rng, x, temperatures, moves):
    coldness = 1 / np.array(temperatures)[:, None]
    position = np.full((len(temperatures), SYSTEMS), -1.0)
    shares = []
    for sweeps in np.diff(x, prepend=0):
        for _ in range(sweeps):
            for _ in range(moves):
                proposal = position + 0.25 / np.sqrt(coldness) * rng.normal(size=position.shape)
                cost = coldness * (energy(proposal) - energy(position))
                position = np.where(cost < rng.exponential(size=cost.shape), proposal, position)
            if len(temperatures) > 1:
                cold = rng.integers(len(temperatures) - 1)
                pair = position[cold : cold + 2]
                cost = (coldness[cold] - coldness[cold + 1]) * (energy(pair[1]) - energy(pair[0]))
                pair[:] = np.where(cost < rng.exponential(size=SYSTEMS), pair[::-1], pair)
        shares.append(np.mean(position[0] > 0))
    return shares


def tempering(rng, x):
    return equilibrate(rng, x, temperatures=[1, 3, 9], moves=1)


def metropolis(rng, x):
    return equilibrate(rng, x, temperatures=[1], moves=3)
