"""Check the inputs' moments, and the error of least squares against its closed form."""

import numpy as np
from experiment import CORRELATION, INPUTS, draw, errors

problems = draw(np.random.default_rng(1000), 500)
rows = problems[0].reshape(-1, INPUTS)
pairs = np.corrcoef(rows.T)[np.triu_indices(INPUTS, 1)]
print(f"Input variance {rows.var():.2f}, pairwise correlation {pairs.mean():.3f}")

covariance = CORRELATION + (1 - CORRELATION) * np.eye(INPUTS)
for n in (60, 200):
    exact = np.trace(np.linalg.inv(covariance)) / INPUTS / (n - INPUTS - 1)
    print(f"Least squares at n={n}: simulated {errors(problems, n, 0).mean():.2f}, closed form {exact:.2f}")
