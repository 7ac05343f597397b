"""Upper confidence bounds against ε-greedy and softmax exploration on Gaussian bandits."""

import numpy as np

FIGURE = {
    "x_label": "Rounds played",
    "y_label": "Cumulative regret",
    "x_range": [1, 200],
    "methods": {"ucb": "UCB", "greedy": "ε-greedy", "softmax": "Softmax"},
    "claim": ["ucb", "softmax", "greedy"],
}
BANDITS = 40
MEANS = np.linspace(0, 1, 5)
REWARD_NOISE = 0.25


def play(rng, x, choose):
    bandits = np.arange(BANDITS)
    pulls = np.zeros((BANDITS, MEANS.size))
    totals = np.zeros_like(pulls)
    played, regrets = 0, []
    for stop in x:
        while played < stop:
            # Every arm is tried once, in a random order, before the rule takes over.
            if played < MEANS.size:
                arms = (pulls + rng.random(pulls.shape)).argmin(axis=1)
            else:
                arms = choose(totals / pulls, pulls, played)
            pulls[bandits, arms] += 1
            totals[bandits, arms] += MEANS[arms] + rng.normal(0, REWARD_NOISE, BANDITS)
            played += 1
        regrets.append(np.mean(pulls @ (MEANS.max() - MEANS)))
    return regrets


def ucb(rng, x):
    def choose(estimates, pulls, played):
        return (estimates + REWARD_NOISE * np.sqrt(2 * np.log(played) / pulls)).argmax(axis=1)

    return play(rng, x, choose)


def greedy(rng, x):
    def choose(estimates, pulls, played):
        explores = rng.random(BANDITS) < 0.1
        return np.where(explores, rng.integers(MEANS.size, size=BANDITS), estimates.argmax(axis=1))

    return play(rng, x, choose)


def softmax(rng, x):
    def choose(estimates, pulls, played):
        # The largest score after Gumbel noise is a draw from the softmax of the scores.
        return (estimates / 0.2 + rng.gumbel(size=estimates.shape)).argmax(axis=1)

    return play(rng, x, choose)
