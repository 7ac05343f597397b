"""Draw the error curves of ridge regression and least squares."""

import numpy as np
from matplotlib.figure import Figure

n = np.linspace(20, 200, 24)
curves = {"Ridge": np.linspace(0.22, 0.16, len(n)), "Least squares": 120 / n}

figure = Figure(figsize=(5.5, 3.5), layout="constrained")
axes = figure.subplots()
for name, curve in curves.items():
    axes.plot(n, curve, label=name)
axes.set(xlabel="Training examples", ylabel="Squared coefficient error", yscale="log")
axes.legend()
figure.savefig("plot.png", dpi=140)
