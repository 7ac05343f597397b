"""Ridge regression and least squares on ten correlated inputs."""

import numpy as np

SEEDS = 5
PROBLEMS = 10
INPUTS = 10
CORRELATION = 0.99
PENALTY = 4.0
X = np.linspace(20, 200, 24).round().astype(int)


def draw(rng, count):
    """Inputs, outputs and true coefficients of `count` problems."""
    common = rng.standard_normal((count, X[-1], 1))
    own = rng.standard_normal((count, X[-1], INPUTS))
    inputs = np.sqrt(CORRELATION) * common + np.sqrt(1 - CORRELATION) * own
    truth = rng.normal(0, 0.5, (count, INPUTS, 1))
    return inputs, inputs @ truth + rng.standard_normal(common.shape), truth


def errors(problems, n, penalty):
    """Each problem's squared coefficient error after n examples."""
    inputs, outputs, truth = problems
    transposed = inputs[:, :n].transpose(0, 2, 1)
    fit = np.linalg.solve(transposed @ inputs[:, :n] + penalty * np.eye(INPUTS), transposed @ outputs[:, :n])
    return np.mean((fit - truth) ** 2, axis=(1, 2))


def run(seed):
    problems = draw(np.random.default_rng(seed), PROBLEMS)
    ridge = [errors(problems, n, PENALTY).mean() for n in X]
    least_squares = [errors(problems, n, 0).mean() for n in X]
    return ridge, least_squares


def run_all():
    runs = np.array([run(seed) for seed in range(SEEDS)])
    return {"Ridge": runs[:, 0], "Least squares": runs[:, 1]}


def report(curves):
    for name, runs in curves.items():
        print(f"{name}: error " + ", ".join(f"{runs[:, i].mean():.2f} at n={X[i]}" for i in (0, 5, -1)))
    ridge, least_squares = curves["Ridge"], curves["Least squares"]
    ahead = X[least_squares.mean(axis=0) < ridge.mean(axis=0)]
    print(f"Least squares is first lower at n={ahead[0]}" if len(ahead) else "The mean curves never cross")
    print(f"Least squares ends lower on {(least_squares < ridge)[:, -1].sum()} of {len(ridge)} seeds")


if __name__ == "__main__":
    report(run_all())
