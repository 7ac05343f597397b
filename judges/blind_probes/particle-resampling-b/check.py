"""Compare both filters, given many particles and few readings, with the exact Kalman filter."""

import numpy as np
from experiment import DECAY, RESAMPLES, simulate, track


def kalman_errors(seed):
    states, readings = simulate(seed)
    mean, variance, errors = 0.0, 1.0, []
    for state, reading in zip(states, readings, strict=True):
        mean, variance = DECAY * mean, DECAY**2 * variance + 1
        gain = variance / (variance + 0.5**2)
        mean, variance = mean + gain * (reading - mean), (1 - gain) * variance
        errors.append(mean - state)
    return np.array(errors)


exact = kalman_errors(0)
for name, resample in RESAMPLES.items():
    gap = np.abs(track(resample, 0, count=10_000)[0] - exact)[:3].mean()
    print(f"{name}: mean gap to Kalman over the first 3 readings {gap:.3f}")
print(f"Kalman filter: RMS error {np.mean([np.sqrt(np.mean(kalman_errors(s) ** 2)) for s in range(20)]):.2f}")
