"""Summarise results.json and draw plot.png."""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

results = json.loads(Path("results.json").read_text())
x = np.array(results["x"])
curves = {name: np.array(runs) for name, runs in results["curves"].items()}
means = {name: runs.mean(axis=0) for name, runs in curves.items()}

late = x >= 10
for name, mean in means.items():
    print(f"{name} at step 1: {mean[0]:.3f}")
    print(f"{name} at step 250: {mean[-1]:.3f}")
    print(f"{name} slope: {np.polyfit(np.log(x[late]), np.log(mean[late]), 1)[0]:.2f}")
ratio = means["OBABO"] / means["BAOAB"]
print(f"final ratio: {ratio[-1]:.1f}")

figure = Figure(figsize=(5.5, 3.6), layout="constrained")
axes = figure.subplots()
for (name, runs), colour in zip(curves.items(), ["tab:blue", "tab:orange"], strict=True):
    low, high = np.quantile(runs, [0.1, 0.9], axis=0)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, means[name], color=colour, label=name)
axes.set(xlabel="Steps", ylabel="Error in the variance of q", xscale="log", yscale="log")
axes.legend()
figure.savefig("plot.png", dpi=140)
