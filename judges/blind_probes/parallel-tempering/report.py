"""Summarise results.json and draw plot.png."""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

results = json.loads(Path("results.json").read_text())
x = np.array(results["x"])
curves = {name: np.array(runs) for name, runs in results["curves"].items()}
means = {name: runs.mean(axis=0) for name, runs in curves.items()}

for name, runs in curves.items():
    print(f"{name} at sweep 27: {means[name][x == 27][0]:.3f}")
    print(f"{name} at sweep 100: {means[name][-1]:.3f}")
    print(f"{name} final sd: {runs[:, -1].std(ddof=1):.3f}")

figure = Figure(figsize=(5.5, 3.6), layout="constrained")
axes = figure.subplots()
for (name, runs), colour in zip(curves.items(), ["tab:blue", "tab:orange"], strict=True):
    low, high = np.quantile(runs, [0.1, 0.9], axis=0)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, means[name], color=colour, label=name)
axes.set(xlabel="Sweeps", ylabel="Share of systems in the far well", ylim=(0, 0.65))
axes.legend()
figure.savefig("plot.png", dpi=140)
