"""Double Q-learning against Q-learning, where noisy rewards make a losing gamble look good."""

import numpy as np

FIGURE = {
    "x_label": "Episodes played",
    "y_label": "Share of agents that stop",
    "x_range": [1, 60],
    "methods": {"double": "Double Q-learning", "watkins": "Q-learning"},
    "claim": ["double", "watkins"],
}
AGENTS = 100
GAMBLES = 8
RATE = 0.1
EPSILON = 0.1


def explore(rng, actions, choices):
    return np.where(rng.random(AGENTS) < EPSILON, rng.integers(choices, size=AGENTS), actions)


def learn(rng, x, tables):
    agents = np.arange(AGENTS)
    # Stopping is worth exactly zero, so it needs no entry. The tiny starting values break ties.
    entering = rng.normal(0, 1e-6, (tables, AGENTS))
    gambles = rng.normal(0, 1e-6, (tables, AGENTS, GAMBLES))
    shares = []
    for episodes in np.diff(x, prepend=0):
        for _ in range(episodes):
            enters = explore(rng, entering.sum(axis=0) > 0, 2)
            chosen = explore(rng, gambles.sum(axis=0).argmax(axis=1), GAMBLES)
            own = rng.integers(tables, size=AGENTS)
            # With one table, the table that values the best gamble is the one that picked it.
            target = gambles[tables - 1 - own, agents, gambles[own, agents].argmax(axis=1)]
            entering[own, agents] += enters * RATE * (target - entering[own, agents])
            entry = own, agents, chosen
            gambles[entry] += enters * RATE * (rng.normal(-0.1, 1, AGENTS) - gambles[entry])
        shares.append(1 - enters.mean())
    return shares


def double(rng, x):
    return learn(rng, x, tables=2)


def watkins(rng, x):
    return learn(rng, x, tables=1)
