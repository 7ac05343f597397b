"""Two ways to pick the starting centres of k-means, each keeping the best of its restarts."""

import numpy as np

FIGURE = {
    "x_label": "Restarts",
    "y_label": "Best cost per point",
    "x_range": [1, 24],
    "log_y": True,
    "methods": {"kmeanspp": "k-means++", "forgy": "Forgy"},
    "claim": ["forgy", "kmeanspp"],
}
SIDE = 4
CLUSTERS = SIDE**2
SPREAD = 0.05


def restart(rng, x, pick):
    # Points of the plane are complex numbers.
    grid = (np.arange(SIDE)[:, None] + 1j * np.arange(SIDE)).ravel().repeat(10)
    points = grid + rng.normal(0, SPREAD, grid.size) + 1j * rng.normal(0, SPREAD, grid.size)
    distances = np.abs(points[:, None] - points) ** 2
    best, costs = np.inf, []
    for count in np.diff(x, prepend=0):
        for _ in range(count):
            best = min(best, distances[pick(distances)].min(axis=0).mean())
        costs.append(best)
    return costs


def kmeanspp(rng, x):
    def pick(distances):
        centres = [rng.integers(len(distances))]
        nearest = distances[centres[0]]
        for draw in rng.random(CLUSTERS - 1):
            cumulative = nearest.cumsum()
            centres.append(cumulative.searchsorted(draw * cumulative[-1]))
            nearest = np.minimum(nearest, distances[centres[-1]])
        return centres

    return restart(rng, x, pick)


def forgy(rng, x):
    return restart(rng, x, lambda distances: rng.choice(len(distances), CLUSTERS, replace=False))
