"""How a report's plots look, and how one becomes PDF and SVG."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from faraday.evaluation.report.contents import Contents

WIDTH = 6.5  # inches: a paper's text
# Okabe and Ito's colours, with grey for their black and wine for their yellow, which is lost on white.
COLOURS = ("#4d4d4d", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#882255")
_MARKERS = "osD^vPX<"
_DASHES = ((), (4, 1.5), (6, 1.5, 1, 1.5), (1, 1.5), (9, 1.5), (2, 1), (4, 1, 1, 1, 1, 1), (1, 3))
_STYLE = {
    "text.parse_math": False,  # names may hold $
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "faraday",  # so that the same scores give the same bytes
}
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is the process's

Builder = Callable[[Figure, Contents], str | None]  # draws and gives the caption, or has nothing to show


class Plot(NamedTuple):
    caption: str
    pdf: bytes
    svg: bytes


@contextmanager
def styled() -> Iterator[None]:
    with _ONE_AT_A_TIME, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page uses the browser's fonts
        yield


def draw(build: Builder, contents: Contents) -> Plot | None:
    if not contents.scored:
        return None
    with styled():
        figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
        if not (caption := build(figure, contents)):
            return None
        pdf, svg = io.BytesIO(), io.BytesIO()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        figure.set_layout_engine(None)  # it is laid out now, and that is most of the work
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Plot(caption, pdf.getvalue(), svg.getvalue())


def marks(contents: Contents, name: str) -> dict[str, Any]:
    """An agent keeps its colour and shape from plot to plot."""
    if (i := _place(contents, name)) is None:
        return {"color": "#aaaaaa", "marker": "o"}
    return {"color": COLOURS[i], "marker": _MARKERS[i]}


def stroke(contents: Contents, name: str) -> dict[str, Any]:
    i = _place(contents, name) or 0
    return {"color": COLOURS[i], "dashes": _DASHES[i]}


def _place(contents: Contents, name: str) -> int | None:
    return next((i for i, candidate in enumerate(contents.shown) if candidate.name == name), None)
