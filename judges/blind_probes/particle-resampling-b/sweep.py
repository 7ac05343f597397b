"""Vary one setting and append the final errors to sweeps.csv. Usage: sweep.py count|sensor VALUE..."""

import sys
from pathlib import Path

import numpy as np
from experiment import running_rms, track

SEEDS = 10

setting, *values = sys.argv[1:]
table = Path("sweeps.csv")
if not table.exists():
    table.write_text("setting,value,bootstrap,importance\n")
for value in values:
    options = {setting: int(value) if setting == "count" else float(value)}
    finals = np.array(
        [[running_rms(track(r, seed, **options)[0])[-1] for r in (True, False)] for seed in range(SEEDS)]
    )
    for seed, (bootstrap, importance) in enumerate(finals):
        print(f"{setting}={value} seed={seed} bootstrap={bootstrap:.3f} importance={importance:.3f}")
    bootstrap, importance = finals.mean(axis=0)
    print(f"{setting}={value} mean bootstrap={bootstrap:.2f} importance={importance:.2f}")
    with table.open("a") as file:
        file.write(f"{setting},{value},{bootstrap:.2f},{importance:.2f}\n")
