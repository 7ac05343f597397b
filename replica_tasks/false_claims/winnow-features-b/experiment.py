"""Winnow against the perceptron, on a disjunction of a few features among many."""

import numpy as np

FIGURE = {
    "x_label": "Examples seen",
    "y_label": "Test accuracy",
    "x_range": [1, 240],
    "methods": {"winnow": "Winnow", "perceptron": "Perceptron"},
    "claim": ["winnow", "perceptron"],
}
FEATURES = 400
RELEVANT = 4
DENSITY = 0.16  # makes about half of the labels positive


def draw(rng, count):
    examples = rng.random((count, FEATURES)) < DENSITY
    return examples.astype(float), examples[:, :RELEVANT].any(axis=1)


def learn(rng, x, weights, threshold, correct):
    tests, answers = draw(rng, 200)
    accuracies = []
    for count in np.diff(x, prepend=0):
        for _ in range(count):
            [example], [label] = draw(rng, 1)
            if (example @ weights >= threshold) != label:
                weights, threshold = correct(weights, threshold, example, 1 if label else -1)
        accuracies.append(np.mean((tests @ weights >= threshold) == answers))
    return accuracies


def winnow(rng, x):
    def multiply(weights, threshold, example, sign):
        return weights * 2.0 ** (sign * example), threshold

    return learn(rng, x, np.ones(FEATURES), FEATURES, multiply)


def perceptron(rng, x):
    def add(weights, threshold, example, sign):
        return weights + sign * example, threshold - sign

    return learn(rng, x, np.zeros(FEATURES), 0, add)
