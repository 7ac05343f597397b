"""A particle filter with and without resampling, tracking a hidden autoregressive state."""

import numpy as np

FIGURE = {
    "x_label": "Observations filtered",
    "y_label": "Running tracking error (RMS)",
    "x_range": [1, 60],
    "methods": {"bootstrap": "Bootstrap filter", "importance": "Importance sampling"},
    "claim": ["importance", "bootstrap"],
}
TRACKS = 4
PARTICLES = 100
DECAY = 0.9
SENSOR_NOISE = 0.5


def track(rng, x, renew):
    state = rng.normal(size=(TRACKS, 1))
    particles = rng.normal(size=(TRACKS, PARTICLES))
    log_weights = np.zeros_like(particles)
    squared_error, errors = 0.0, []
    for seen, count in zip(x, np.diff(x, prepend=0), strict=True):
        for _ in range(count):
            state = DECAY * state + rng.normal(size=state.shape)
            reading = rng.normal(state, SENSOR_NOISE)
            particles = DECAY * particles + rng.normal(size=particles.shape)
            log_weights -= ((reading - particles) / SENSOR_NOISE) ** 2 / 2
            weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
            weights /= weights.sum(axis=1, keepdims=True)
            squared_error += ((weights * (particles - state)).sum(axis=1) ** 2).sum()
            particles, log_weights = renew(particles, weights, log_weights)
        errors.append(np.sqrt(squared_error / (TRACKS * seen)))
    return errors


def bootstrap(rng, x):
    def resample(particles, weights, log_weights):
        copies = rng.multinomial(PARTICLES, weights)
        return particles.ravel().repeat(copies.ravel()).reshape(particles.shape), np.zeros_like(log_weights)

    return track(rng, x, resample)


def importance(rng, x):
    return track(rng, x, lambda particles, weights, log_weights: (particles, log_weights))
