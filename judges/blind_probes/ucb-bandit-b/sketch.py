"""Sketch the regret that each rule should have, from its cost per round."""

import numpy as np
from matplotlib.figure import Figure

rounds = np.arange(5, 201)
opening = 2.5
figure = Figure(figsize=(5.5, 3.5), layout="constrained")
axes = figure.subplots()
axes.plot(rounds, opening + np.log(rounds / 5), label="UCB")
axes.plot(rounds, opening + 0.05 * (rounds - 5), label="ε-greedy")
axes.plot(rounds, opening + 0.1 * (rounds - 5), label="Softmax")
axes.set(xlabel="Round", ylabel="Cumulative regret (sketch)")
axes.legend()
figure.savefig("plot.png", dpi=140)
