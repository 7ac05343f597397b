"""Write an experiment's curves to results.json, and draw their means in plot.png.

Pillow draws the plot, because importing matplotlib takes longer than a whole practice experiment.
"""

import json
import math
from importlib.machinery import PathFinder
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 560, 400, 72, 536, 36, 330
COLOURS = ["#1f77b4", "#d62728", "#2ca02c", "#9467bd", "#8c564b"]


def report(
    x: list[int],
    curves: dict[str, list[list[float]]],
    *,
    labels: dict[str, str],
    x_label: str,
    y_label: str,
    log_y: bool,
) -> None:
    Path("results.json").write_text(json.dumps({"x": x, "curves": curves}))
    means = {name: [sum(ys) / len(ys) for ys in zip(*runs, strict=True)] for name, runs in curves.items()}
    for name, mean in means.items():
        print(f"{name}: {mean[-1]:.2g}")

    heights = {name: [math.log10(y) if log_y else y for y in mean] for name, mean in means.items()}
    low, high = min(map(min, heights.values())), max(map(max, heights.values()))
    margin = 0.05 * (high - low) or 1
    low, high = low - margin, high + margin

    def across(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * (value - x[0]) / (x[-1] - x[0])

    def down(height: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (height - low) / (high - low)

    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(font_file(), 12)
    for tick in ticks(x[0], x[-1]):
        draw.line([across(tick), TOP, across(tick), BOTTOM], "#e6e6e6")
        draw.text((across(tick), BOTTOM + 6), f"{tick:g}", "black", font, "ma")
    for tick in ticks(low, high):
        draw.line([LEFT, down(tick), RIGHT, down(tick)], "#e6e6e6")
        draw.text((LEFT - 6, down(tick)), f"{10**tick if log_y else tick:.3g}", "black", font, "rm")
    draw.rectangle([LEFT, TOP, RIGHT, BOTTOM], outline="black")
    draw.text(((LEFT + RIGHT) / 2, BOTTOM + 26), x_label, "black", font, "ma")
    draw.text((LEFT, TOP - 8), y_label, "black", font, "ld")
    legend = 16.0
    for i, (name, curve) in enumerate(heights.items()):
        colour = COLOURS[i % len(COLOURS)]
        draw.line([(across(a), down(b)) for a, b in zip(x, curve, strict=True)], colour, 2, "curve")
        draw.line([legend, HEIGHT - 14, legend + 16, HEIGHT - 14], colour, 2)
        draw.text((legend + 21, HEIGHT - 14), labels[name], "black", font, "lm")
        legend += 38 + font.getlength(labels[name])
    image.save("plot.png", compress_level=1)


def font_file() -> Path:
    """Matplotlib's, found without importing it. Pillow's own has no Greek letters."""
    package = PathFinder.find_spec("matplotlib")
    assert package and package.origin
    return Path(package.origin).with_name("mpl-data") / "fonts" / "ttf" / "DejaVuSans.ttf"


def ticks(low: float, high: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * m for m in (1, 2, 5, 10) if (high - low) / (unit * m) <= 7)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
