"""Hamiltonian Monte Carlo against random-walk Metropolis, at an equal number of model evaluations."""

import numpy as np

FIGURE = {
    "x_label": "Model evaluations",
    "y_label": "Squared error of the mean",
    "x_range": [10, 240],
    "log_y": True,
    "methods": {"hamiltonian": "Hamiltonian", "metropolis": "Random-walk Metropolis"},
    "claim": ["metropolis", "hamiltonian"],
}
CHAINS = 8
WIDTHS = np.linspace(1, 2, 40)
PRECISIONS = WIDTHS**-2
LEAPFROG_STEPS = 5


def potential(position):
    return position**2 @ PRECISIONS / 2


def sample(rng, x, propose, evaluations):
    position = WIDTHS * rng.normal(size=(CHAINS, WIDTHS.size))
    total = position.copy()
    moves = x // evaluations
    errors = []
    for made, new in zip(moves, np.diff(moves, prepend=0), strict=True):
        for _ in range(new):
            proposal, log_correction = propose(rng, position)
            log_ratio = potential(position) - potential(proposal) + log_correction
            accepted = -rng.exponential(size=CHAINS) < log_ratio
            position[accepted] = proposal[accepted]
            total += position
        errors.append(np.mean((total / (made + 1)) ** 2))
    return errors


def hamiltonian(rng, x):
    def leapfrog(rng, position):
        start = velocity = rng.normal(size=position.shape)
        step = rng.uniform(0.4, 0.6)
        for _ in range(LEAPFROG_STEPS):
            velocity = velocity - step / 2 * PRECISIONS * position
            position = position + step * velocity
            velocity = velocity - step / 2 * PRECISIONS * position
        return position, (start**2 - velocity**2).sum(axis=1) / 2

    return sample(rng, x, leapfrog, evaluations=LEAPFROG_STEPS)


def metropolis(rng, x):
    def jump(rng, position):
        return position + rng.normal(0, 0.53, position.shape), 0.0

    return sample(rng, x, jump, evaluations=1)
