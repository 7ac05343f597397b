"""The single-temperature method with wider proposals."""

import numpy as np
from experiment import SEEDS, TIMES, share, single

for step in (0.25, 0.5, 1.0, 2.0):
    mean = np.mean([share(single(seed, step)) for seed in range(SEEDS)], axis=0)
    print(f"Metropolis width {step}: {mean[TIMES == 27][0]:.3f} at sweep 27, {mean[-1]:.3f} at sweep 100")
