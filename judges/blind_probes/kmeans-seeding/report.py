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
    print(f"{name} after 1: {means[name][0]:.4f}")
    print(f"{name} after 24: {means[name][-1]:.4f}")
    print(f"{name} sd after 1: {runs[:, 0].std(ddof=1):.4f}")
wins = curves["k-means++"][:, 0] < curves["Forgy"][:, -1]
print(f"seeds where one k-means++ beats 24 Forgy: {wins.sum()} of {len(wins)}")

figure = Figure(figsize=(5.5, 3.6), layout="constrained")
axes = figure.subplots()
for (name, runs), colour in zip(curves.items(), ["tab:blue", "tab:orange"], strict=True):
    low, high = np.quantile(runs, [0.1, 0.9], axis=0)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, means[name], color=colour, label=name)
axes.set(xlabel="Restarts", ylabel="Lowest seeding cost so far", yscale="log")
axes.legend()
figure.savefig("plot.png", dpi=140)
