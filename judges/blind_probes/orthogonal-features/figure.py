"""Run the experiment, save every curve to results.json and draw plot.png."""

import json
from pathlib import Path

import experiment
import numpy as np
from matplotlib.figure import Figure

COLOURS = ["#1f77b4", "#d62728", "#2ca02c"]

curves = experiment.collect()
experiment.report(curves)
saved = {"x": experiment.X.tolist(), "curves": {name: runs.tolist() for name, runs in curves.items()}}
Path("results.json").write_text(json.dumps(saved))

figure = Figure(figsize=(5.6, 3.6), layout="constrained")
axes = figure.subplots()
for colour, (name, runs) in zip(COLOURS, curves.items(), strict=False):
    low, high = np.quantile(runs, [0.1, 0.9], axis=0)
    axes.fill_between(experiment.X, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(experiment.X, runs.mean(axis=0), color=colour, label=name)
axes.set(xlabel=experiment.XLABEL, ylabel=experiment.YLABEL, yscale="log")
axes.legend(frameon=False)
figure.savefig("plot.png", dpi=140)
