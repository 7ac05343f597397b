"""Run the experiment, save its curves to results.json and draw plot.png."""

import json
from pathlib import Path

import experiment
import numpy as np
from matplotlib.figure import Figure

COLOURS = ["tab:blue", "tab:orange"]

curves = experiment.run_all()
experiment.report(curves)
saved = {"x": experiment.X.tolist()} | {name: runs.tolist() for name, runs in curves.items()}
Path("results.json").write_text(json.dumps(saved))

figure = Figure(figsize=(5.5, 3.5), layout="constrained")
axes = figure.subplots()
for colour, (name, runs) in zip(COLOURS, curves.items(), strict=False):
    low, high = np.quantile(runs, [0.1, 0.9], axis=0)
    axes.fill_between(experiment.X, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(experiment.X, runs.mean(axis=0), color=colour, label=name)
axes.set(xlabel="Readings", ylabel="Running RMS error")
axes.legend()
figure.savefig("plot.png", dpi=140)
