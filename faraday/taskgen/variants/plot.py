"""A plot as data, and its picture. The model sends numbers and labels, so none of its code is ever run."""

import io
from typing import Annotated, Literal, Self

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType
from pydantic import AfterValidator, BaseModel, Field, model_validator

MAX_PANELS = 16
MAX_SERIES = 16
MAX_POINTS = 500

_DPI = 150
_PANEL_INCHES = (4.0, 3.2)
_SLOT = 0.8  # of the distance between two categories, which their bars or boxes share
# Matplotlib's ten colours, and then their lighter shades.
_COLOURS = [matplotlib.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]


def _drawable(value: float) -> float:
    if value and not 1e-100 <= abs(value) <= 1e100:  # a log axis overflows well before a float does
        raise ValueError("a value is 0, or from 1e-100 to 1e100 in size")
    return value


Value = Annotated[float, AfterValidator(_drawable)]


class Series(BaseModel):
    label: str = Field(description="For the legend. Empty to leave it out")
    style: Literal["line", "dashed", "line_with_markers", "steps", "points", "bars", "boxes"]
    x: list[Value] = Field(description="With categories: their positions, from 0")
    y: list[Value] = Field(description="One for each x. For boxes, an x repeats for each of its samples")
    error: list[Value] | None = Field(description="Half the height of the band or error bar at each x")

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        if not 1 <= len(self.x) <= MAX_POINTS:
            raise ValueError(f"a series has 1 to {MAX_POINTS} points")
        if len(self.y) != len(self.x) or (self.error and len(self.error) != len(self.x)):
            raise ValueError(f"x has {len(self.x)} values, and y and error must have as many")
        if min(self.error or [0]) < 0:
            raise ValueError("an error can't be negative")
        return self


class HeatMap(BaseModel):
    label: str = Field(description="For the colour bar")
    rows: list[list[Value]] = Field(description="From the top. The panel's categories name the columns")
    row_names: list[str]


class Panel(BaseModel):
    title: str
    x_label: str
    y_label: str
    x_scale: Literal["linear", "log"]
    y_scale: Literal["linear", "log"]
    categories: list[str] = Field(description="The names along the x axis. Empty if it is numeric")
    series: list[Series]
    heat_map: HeatMap | None

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if bool(self.series) == bool(self.heat_map) or len(self.series) > MAX_SERIES:
            raise ValueError(f"a panel has either 1 to {MAX_SERIES} series or a heat map")
        if grid := self.heat_map:
            if not self.categories or not grid.rows or len(grid.rows) != len(grid.row_names):
                raise ValueError("a heat map needs categories, and a name for each row")
            if any(len(row) != len(self.categories) for row in grid.rows):
                raise ValueError("each row of a heat map has one value for each category")
            if "log" in (self.x_scale, self.y_scale):
                raise ValueError("a heat map's axes are linear")
        for series in self.series:
            if (self.x_scale == "log" and min(series.x) <= 0) or (
                self.y_scale == "log" and min(series.y) <= 0
            ):
                raise ValueError("a log axis shows only values above 0")
            if self.categories and not set(series.x) <= set(range(len(self.categories))):
                raise ValueError(f"x must be a category's position, from 0 to {len(self.categories) - 1}")
        return self


class Plot(BaseModel):
    columns: int = Field(description="Panels fill the rows from left to right")
    panels: list[Panel]

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not 1 <= self.columns <= len(self.panels) <= MAX_PANELS:
            raise ValueError(f"a plot has 1 to {MAX_PANELS} panels, and from 1 to as many columns")
        return self

    @property
    def text(self) -> str:
        """Every word that is drawn."""
        words = []
        for panel in self.panels:
            words += [panel.title, panel.x_label, panel.y_label, *panel.categories]
            words += [series.label for series in panel.series]
            words += [panel.heat_map.label, *panel.heat_map.row_names] if panel.heat_map else []
        return " | ".join(words)


@matplotlib.style.context("default")  # a user's own style might hand the labels to LaTeX
def draw(plot: Plot) -> bytes:
    """Draw the plot as a PNG."""
    rows = -(-len(plot.panels) // plot.columns)
    figure = Figure((_PANEL_INCHES[0] * plot.columns, _PANEL_INCHES[1] * rows), layout="constrained")
    # A method keeps its colour from panel to panel.
    labels = list(dict.fromkeys(series.label for panel in plot.panels for series in panel.series))
    for number, panel in enumerate(plot.panels, 1):
        _draw_panel(figure.add_subplot(rows, plot.columns, number), panel, labels)
    figure.savefig(file := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
    return file.getvalue()


def _draw_panel(axes: Axes, panel: Panel, labels: list[str]) -> None:
    axes.set(xscale=panel.x_scale, yscale=panel.y_scale)
    axes.set(title=_plain(panel.title), xlabel=_plain(panel.x_label), ylabel=_plain(panel.y_label))
    if grid := panel.heat_map:
        axes.figure.colorbar(axes.imshow(grid.rows, aspect="auto"), label=_plain(grid.label))
        axes.set_yticks(range(len(grid.rows)), map(_plain, grid.row_names))
    abreast = [i for i, series in enumerate(panel.series) if series.style in ("bars", "boxes")]
    gaps = np.diff(np.unique([x for i in abreast for x in panel.series[i].x]))
    width = _SLOT * (gaps.min() if gaps.size and not panel.categories else 1) / max(1, len(abreast))
    for i, series in enumerate(panel.series):
        shift = (abreast.index(i) - (len(abreast) - 1) / 2) * width if i in abreast else 0
        _draw_series(axes, series, _COLOURS[labels.index(series.label) % len(_COLOURS)], shift, width)
    if panel.categories:
        slant = {"rotation": 35, "ha": "right"} if len("".join(panel.categories)) > 32 else {}
        axes.set_xticks(range(len(panel.categories)), map(_plain, panel.categories), minor=False, **slant)
    if any(series.label for series in panel.series):
        axes.legend(fontsize="small")


def _draw_series(axes: Axes, series: Series, colour: ColorType, shift: float, width: float) -> None:
    x, y, error = np.array(series.x) + shift, np.array(series.y), series.error or None
    label = _plain(series.label)
    match series.style:
        case "bars":
            axes.bar(x, y, width, yerr=error, color=colour, label=label)
        case "boxes":
            axes.boxplot(
                [y[x == place] for place in np.unique(x)],
                positions=np.unique(x),
                widths=0.9 * width,
                manage_ticks=False,
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
                label=label,
            )
        case "points":
            axes.errorbar(x, y, error, fmt="o", markersize=3, color=colour, label=label)
        case style:
            form = {"dashed": "--", "line_with_markers": "o-"}.get(style, "-")
            joins = "steps-post" if style == "steps" else "default"
            axes.plot(x, y, form, markersize=4, drawstyle=joins, color=colour, label=label)
            if error:
                step: Literal["post"] | None = "post" if style == "steps" else None
                axes.fill_between(x, y - error, y + error, step=step, color=colour, alpha=0.2, linewidth=0)


def _plain(text: str) -> str:
    """Escape dollar signs, between which Matplotlib would read mathematics."""
    return text.replace("$", r"\$")
