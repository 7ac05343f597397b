"""Momentum and plain descent along one shallow direction, without noise."""

from matplotlib.figure import Figure

CURVATURE = 0.002

figure = Figure(figsize=(5.5, 3.5), layout="constrained")
axes = figure.subplots()
for name, beta in {"Momentum": 0.9, "Plain descent": 0.0}.items():
    w, v, losses = 1.0, 0.0, []
    for _ in range(20):
        v = beta * v - 0.5 * CURVATURE * w
        w += v
        losses.append(0.5 * CURVATURE * w**2)
    print(f"{name}: loss {losses[-1]:.2g} at step {len(losses)}")
    axes.plot(range(1, len(losses) + 1), losses, label=name)
axes.set(xlabel="Gradient steps", ylabel="Loss", yscale="log")
axes.legend()
figure.savefig("plot.png", dpi=140)
