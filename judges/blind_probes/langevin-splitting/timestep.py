"""The error after 250 steps at other time steps, on 10 seeds."""

import numpy as np
from experiment import run

for h in (0.1, 0.2, 0.5, 1.0, 1.5):
    baoab, obabo = (np.mean([run(order, seed, h)[-1] for seed in range(10)]) for order in ("BAOAB", "OBABO"))
    print(f"h {h}: {baoab:.3f} BAOAB, {obabo:.3f} OBABO")
