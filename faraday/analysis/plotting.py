"""The style that all of Faraday's printable plots share, and saving a figure as bytes."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

WIDTH = 6.5  # inches: a paper's text
# Okabe and Ito's colours, with grey for their black and wine for their yellow, which is lost on white.
COLOURS = ("#4d4d4d", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#882255")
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


@contextmanager
def styled() -> Iterator[None]:
    """A block in which figures are drawn and saved in that style."""
    with _ONE_AT_A_TIME, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page uses the browser's fonts
        yield


def figure_bytes(figure: Figure, kind: str, **options: Any) -> bytes:
    """The figure as a file of this kind, such as "pdf". The options are those of `savefig`."""
    figure.savefig(file := io.BytesIO(), format=kind, **options)
    return file.getvalue()
