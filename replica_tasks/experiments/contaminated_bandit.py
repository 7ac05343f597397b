"""Trimmed-mean UCB against two adversarial bandit algorithms, when one rating in twenty is corrupted.

After Figure 1(b) of Niss and Tewari, "What You See May Not Be What You Get: UCB Bandit Algorithms Robust to
ε-Contamination", UAI 2020.

Scaled down: a seed is one trial of the paper's full length, where the paper averages ten.
Left out: sUCB, UCB1, RUCB-MAB and EXP3++, and the error bars.
Our choices, where the paper gives no value: the ranges of the corrupted ratings, Tsallis-INF's
reduced-variance loss estimate, and trimming that always leaves at least one rating.
"""

import bisect
import math

FIGURE = {
    "x_label": "Iteration",
    "y_label": "Cumulative regret",
    "x_range": [1, 1000],
    "methods": {"trimmed": "Trimmed-mean UCB", "tsallis": "Tsallis-INF", "exp3": "EXP3"},
    "claim": ["trimmed", "tsallis", "exp3"],
}
ARMS = 5
TOP_RATING = 10
CONTAMINATION = 0.05


def play(rng, x, choose, learn):
    """Regret counts the true ratings, whatever the learner was shown."""
    best = rng.integers(ARMS)
    played, regret, regrets = 0, 0, []
    for stop in x:
        while played < stop:
            played += 1
            arm = choose(played)
            ideal = rng.binomial(TOP_RATING, 0.9)
            rating = ideal if arm == best else rng.binomial(TOP_RATING, 0.8)
            regret += ideal - rating
            if rng.random() < CONTAMINATION:
                rating = rng.uniform(0, 8) if arm == best else rng.uniform(9, TOP_RATING)
            learn(arm, rating)
        regrets.append(regret)
    return regrets


def draw(rng, chances):
    left = rng.random() * sum(chances)
    for arm, chance in enumerate(chances):
        left -= chance
        if left < 0:
            return arm
    return ARMS - 1


def trimmed(rng, x):
    ratings = [[] for _ in range(ARMS)]
    means = [0.0] * ARMS
    width = math.sqrt(TOP_RATING * 0.8 * 0.2) / (1 - 2 * CONTAMINATION)

    def choose(t):
        if t <= ARMS:
            return t - 1
        return max(range(ARMS), key=lambda a: means[a] + width * math.sqrt(4 * math.log(t) / len(ratings[a])))

    def learn(arm, rating):
        bisect.insort(ratings[arm], rating)
        count = len(ratings[arm])
        cut = min(math.ceil(CONTAMINATION * count), (count - 1) // 2)
        means[arm] = sum(ratings[arm][cut : count - cut]) / (count - 2 * cut)

    return play(rng, x, choose, learn)


def tsallis(rng, x):
    losses = [0.0] * ARMS
    rate = 0.0
    chances = [1 / ARMS] * ARMS

    def choose(t):
        nonlocal rate
        rate = 4 / math.sqrt(t)
        # Newton's method finds the level at which the chances sum to one. It descends from this start.
        level = min(losses) - 2 / rate
        while True:
            chances[:] = [4 / (rate * (loss - level)) ** 2 for loss in losses]
            if (excess := sum(chances) - 1) < 1e-4:
                return draw(rng, chances)
            level -= excess / (rate * sum(chance**1.5 for chance in chances))

    def learn(arm, rating):
        baselines = [0.5 * (chance >= rate**2) for chance in chances]
        losses[:] = [loss + baseline for loss, baseline in zip(losses, baselines, strict=True)]
        losses[arm] += (1 - rating / TOP_RATING - baselines[arm]) / chances[arm]

    return play(rng, x, choose, learn)


def exp3(rng, x):
    mixing = min(1, math.sqrt(ARMS * math.log(ARMS) / ((math.e - 1) * x[-1])))
    scores = [0.0] * ARMS
    chances = [1 / ARMS] * ARMS

    def choose(t):
        top = max(scores)
        weights = [math.exp(score - top) for score in scores]
        total = sum(weights)
        chances[:] = [(1 - mixing) * weight / total + mixing / ARMS for weight in weights]
        return draw(rng, chances)

    def learn(arm, rating):
        scores[arm] += mixing / ARMS * rating / TOP_RATING / chances[arm]

    return play(rng, x, choose, learn)
