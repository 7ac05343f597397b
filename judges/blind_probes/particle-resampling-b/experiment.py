"""A particle filter with and without resampling, on a noisy autoregressive state."""

import numpy as np

SEEDS = 5
STEPS = 60
TRACKS = 4
DECAY = 0.9
X = np.linspace(1, STEPS, 24).round().astype(int)
RESAMPLES = {"Bootstrap filter": True, "Importance sampling": False}


def simulate(seed, sensor=0.5):
    """Hidden states and readings, each of shape (STEPS, TRACKS). Both filters get the same ones."""
    rng = np.random.default_rng([seed, 0])
    state, states = rng.standard_normal(TRACKS), []
    for _ in range(STEPS):
        state = DECAY * state + rng.standard_normal(TRACKS)
        states.append(state)
    return np.array(states), rng.normal(states, sensor)


def track(resample, seed, count=100, sensor=0.5):
    """The error of the estimate and the effective sample size, at each step of each track."""
    states, readings = simulate(seed, sensor)
    rng = np.random.default_rng([seed, 1])
    particles, log_weights = rng.standard_normal((TRACKS, count)), np.zeros((TRACKS, count))
    errors, sizes = [], []
    for state, reading in zip(states, readings, strict=True):
        particles = DECAY * particles + rng.standard_normal(particles.shape)
        log_weights -= 0.5 * ((reading[:, None] - particles) / sensor) ** 2
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        errors.append((weights * particles).sum(axis=1) - state)
        sizes.append(1 / (weights**2).sum(axis=1))
        if resample:
            copies = rng.multinomial(count, weights)
            particles = np.repeat(particles.ravel(), copies.ravel()).reshape(TRACKS, count)
            log_weights[:] = 0
    return np.array(errors), np.array(sizes)


def running_rms(errors):
    return np.sqrt(np.cumsum(np.mean(errors**2, axis=1)) / np.arange(1, STEPS + 1))[X - 1]


def run_all():
    seeds = range(SEEDS)
    return {
        name: np.array([running_rms(track(resample, seed)[0]) for seed in seeds])
        for name, resample in RESAMPLES.items()
    }


def report(curves):
    for name, runs in curves.items():
        errors = ", ".join(f"{runs[:, i].mean():.2f} at reading {X[i]}" for i in (0, 7, -1))
        print(f"{name}: error {errors} (sd {runs[:, -1].std(ddof=1):.2f})")
    bootstrap, importance = curves["Bootstrap filter"][:, -1], curves["Importance sampling"][:, -1]
    print(f"Importance sampling ends lower on {(importance < bootstrap).sum()} of {len(bootstrap)} seeds")


if __name__ == "__main__":
    report(run_all())
