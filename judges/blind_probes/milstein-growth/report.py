"""Summarise results.json and draw plot.png."""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

results = json.loads(Path("results.json").read_text())
x = np.array(results["x"])
curves = {name: np.array(runs) for name, runs in results["curves"].items()}
means = {name: runs.mean(axis=0) for name, runs in curves.items()}

for name, mean in means.items():
    print(f"{name} at 2 steps: {mean[0]:.3f}")
    print(f"{name} at 25 steps: {mean[-1]:.4f}")
    print(f"{name} order: {-np.polyfit(np.log(x), np.log(mean), 1)[0]:.2f}")
ratio = means["Euler"] / means["Milstein"]
print(f"ratio at 2 steps: {ratio[0]:.2f}")
print(f"ratio at 25 steps: {ratio[-1]:.2f}")
print(f"step counts where Milstein is better: {(ratio > 1).sum()} of {len(x)}")

figure = Figure(figsize=(5.5, 3.6), layout="constrained")
axes = figure.subplots()
for (name, runs), colour in zip(curves.items(), ["tab:blue", "tab:orange"], strict=True):
    low, high = np.quantile(runs, [0.1, 0.9], axis=0)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, means[name], color=colour, label=name)
axes.set(xlabel="Number of steps", ylabel="Pathwise error at t = 1", yscale="log")
axes.legend()
figure.savefig("plot.png", dpi=140)
