"""Mean absolute energy error of each pendulum at time 75, for three step sizes."""

import experiment as e
import numpy as np

for h in (0.3, 0.15, 0.075):
    last = {name: np.abs(e.changes(step, h, round(75 / h))[-1]).mean() for name, step in e.METHODS.items()}
    print(f"h = {h}: " + ", ".join(f"{name} {error:.4f}" for name, error in last.items()))
