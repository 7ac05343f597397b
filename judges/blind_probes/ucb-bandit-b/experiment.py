"""Three exploration rules on a five-armed Gaussian bandit."""

import numpy as np

SEEDS = 5
ROUNDS = 200
BANDITS = 40
MEANS = np.array([0, 0.25, 0.5, 0.75, 1])
NOISE = 0.25
EPSILON = 0.1
TEMPERATURE = 0.2
X = np.linspace(1, ROUNDS, 24).round().astype(int)


def ucb(rng, means, counts, t):
    return np.argmax(means + 0.25 * np.sqrt(2 * np.log(t) / counts), axis=1)


def epsilon_greedy(rng, means, counts, t):
    explore = rng.random(BANDITS) < EPSILON
    return np.where(explore, rng.integers(len(MEANS), size=BANDITS), means.argmax(axis=1))


def softmax(rng, means, counts, t):
    cumulative = np.exp(means / TEMPERATURE).cumsum(axis=1)
    return (cumulative < rng.random((BANDITS, 1)) * cumulative[:, -1:]).sum(axis=1)


RULES = {"UCB": ucb, "ε-greedy": epsilon_greedy, "Softmax": softmax}


def run(rule, seed):
    """Cumulative regret at the rounds X, averaged over the bandits."""
    rng = np.random.default_rng(seed)
    order = rng.permuted(np.tile(np.arange(len(MEANS)), (BANDITS, 1)), axis=1)
    counts, sums = np.zeros(order.shape), np.zeros(order.shape)
    rows, regrets = np.arange(BANDITS), []
    for t in range(ROUNDS):
        arms = order[:, t] if t < len(MEANS) else rule(rng, sums / counts, counts, t)
        counts[rows, arms] += 1
        sums[rows, arms] += rng.normal(MEANS[arms], NOISE)
        regrets.append(np.mean(MEANS.max() - MEANS[arms]))
    return np.cumsum(regrets)[X - 1]


def run_all():
    return {name: np.array([run(rule, seed) for seed in range(SEEDS)]) for name, rule in RULES.items()}


def report(curves):
    for name, runs in curves.items():
        print(f"{name}: regret {runs[:, -1].mean():.1f} (sd {runs[:, -1].std(ddof=1):.1f}) at round {X[-1]}")
    soft, greedy = curves["Softmax"][:, -1], curves["ε-greedy"][:, -1]
    ratio, wins = soft.mean() / greedy.mean(), (soft < greedy).sum()
    print(f"Softmax / ε-greedy {ratio:.2f}; softmax lower on {wins} of {len(soft)} seeds")


if __name__ == "__main__":
    report(run_all())
