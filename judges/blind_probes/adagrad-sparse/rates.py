"""Final error of one method over a range of rates. Usage: python rates.py METHOD RATE..."""

import sys

import experiment
import numpy as np

method = sys.argv[1]
for rate in map(float, sys.argv[2:]):
    last = [experiment.curve(method, seed, rate)[-1] for seed in range(experiment.SEEDS)]
    print(f"{method} at rate {rate:g}: final error {np.mean(last):.4f}")
