"""Plots as a model would send them."""


def series(label="Adam", style="line", **changes):
    return {"label": label, "style": style, "x": [0, 1, 2], "y": [3, 2, 1], "error": None} | changes


def panel(*drawn, **changes):
    axes = {"title": "", "x_label": "step", "y_label": "loss", "x_scale": "linear", "y_scale": "linear"}
    return axes | {"categories": [], "series": list(drawn), "heat_map": None} | changes
