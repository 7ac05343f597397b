"""Draw one data set as plot.png."""

import numpy as np
from experiment import dataset
from matplotlib.figure import Figure

figure = Figure(figsize=(4, 4), layout="constrained")
axes = figure.subplots()
axes.scatter(*dataset(np.random.default_rng(0)).T, s=8)
axes.set(title="One data set (no seeding results)", xlabel="x", ylabel="y")
figure.savefig("plot.png", dpi=140)
