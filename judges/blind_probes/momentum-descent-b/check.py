"""Compare the simulated final loss with its exact expectation, from the covariance of (w, v)."""

import numpy as np
from experiment import BETAS, CURVATURES, NOISE, RATE, STEPS, run_all

curves = run_all()
for name, beta in BETAS.items():
    step = np.array([[[1 - RATE * c, beta], [-RATE * c, beta]] for c in CURVATURES])
    covariance = np.tile(np.diag([1.0, 0.0]), (len(CURVATURES), 1, 1))
    for _ in range(STEPS):
        covariance = step @ covariance @ step.transpose(0, 2, 1) + (RATE * NOISE) ** 2
    exact = 0.5 * CURVATURES @ covariance[:, 0, 0]
    print(f"{name}: simulated {curves[name][:, -1].mean():.2g}, exact {exact:.2g}")
