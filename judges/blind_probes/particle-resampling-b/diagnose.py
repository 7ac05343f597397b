"""Print one filter's error and effective sample size at every reading. Usage: diagnose.py FILTER"""

import sys

import numpy as np
from experiment import STEPS, track

resample = {"bootstrap": True, "importance": False}[sys.argv[1]]
errors, sizes = np.stack([track(resample, seed) for seed in range(20)], axis=1)
print("reading  rms_error  mean_error  worst_error  median_ess  min_ess  max_ess")
for t in range(STEPS):
    error, size = errors[:, t], sizes[:, t]
    print(
        f"{t + 1:7d}  {np.sqrt(np.mean(error**2)):9.3f}  {error.mean():10.3f}  {np.abs(error).max():11.3f}  "
        f"{np.median(size):10.1f}  {size.min():7.1f}  {size.max():7.1f}"
    )
