"""The power of a cluster-randomised crossover trial, with a steady and with a falling infection rate.

After Figure 1 of Reich, Myers, Obeng, Milstone and Perl, "Empirical Power and Sample Size Calculations for
Cluster-Randomized and Cluster-Randomized Crossover Studies", PLoS ONE 7(4), 2012 (Examples A and B).

Scaled down: 24 of the cluster counts, each with the paper's 1,000 simulated trials.
Left out: the smoothed lines and the mark at 80% power.

The paper fits a Poisson regression with an intercept for each cluster. Given a cluster's total, its treated
count is binomial, so that regression's estimate and Wald test have the closed forms used here.
"""

import numpy as np

FIGURE = {
    "x_label": "Number of clusters",
    "y_label": "Power",
    "x_range": [2, 50],
    "methods": {"steady": "Steady baseline (A)", "falling": "Falling baseline (B)"},
    "claim": ["falling", "steady"],
}
TRIALS = 1000
DAYS_AT_RISK = 2100  # in one cluster and period
RELATIVE_RISK = 0.75
CLUSTER_VARIANCE = 0.5


def count_events(rng, clusters, rates):
    """Infections by order of treatment (treated first, treated second), arm (treated, control) and trial."""
    first, second = rates
    by_order = np.array([[first * RELATIVE_RISK, second], [second * RELATIVE_RISK, first]])
    exposure = np.zeros((2, 1, TRIALS))
    for cluster in range(clusters):
        exposure[cluster % 2] += DAYS_AT_RISK * rng.lognormal(0, CLUSTER_VARIANCE**0.5, TRIALS)
    return rng.poisson(by_order[..., None] * exposure)


def power(arms):
    """The share of trials whose 95% interval excludes no effect, from counts by stratum, arm and trial."""
    # An empty cell makes the interval endless, so that trial detects nothing.
    arms = arms[..., arms.all(axis=(0, 1))]
    z = np.log(arms[:, 0] / arms[:, 1]).sum(axis=0) / np.sqrt((1 / arms).sum(axis=(0, 1)))
    return np.sum(np.abs(z) > 1.96) / TRIALS


def steady(rng, x):
    return [power(count_events(rng, n, (0.004, 0.004)).sum(axis=0, keepdims=True)) for n in x]


def falling(rng, x):
    # The period effect enters the two orders with opposite signs, so it cancels in their sum.
    return [power(count_events(rng, n, (0.004, 0.003))) for n in x]
