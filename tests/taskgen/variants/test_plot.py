import io

import matplotlib
import numpy as np
import pytest
from PIL import Image

from faraday.taskgen.variants.edits import text_of, typeset
from faraday.taskgen.variants.plot import Plot, draw
from tests.taskgen.variants.drafts import panel, series

STYLES = ("line", "dashed", "line_with_markers", "steps", "points", "bars", "boxes")


def test_every_style_is_drawn_in_its_own_colour_and_labels_stay_text():
    drawn = [
        series(f"$\\broken{{{i}$", style, y=[i + 1, i + 1.5, i + 1], error=[0.1] * 3)
        for i, style in enumerate(STYLES + STYLES[:4])
    ]
    grid = {"label": "error", "rows": [[1, 2], [3, 4]], "row_names": ["a", "b"]}
    plot = Plot(columns=2, panels=[panel(*drawn), panel(heat_map=grid, categories=["c", "d"])])
    with matplotlib.rc_context({"text.usetex": True}):
        pixels = np.asarray(Image.open(io.BytesIO(draw(plot))).convert("RGB"))
    assert pixels.shape == (480, 1200, 3)
    palette = matplotlib.colormaps["tab20"](range(20), bytes=True)[:, :3]
    assert (
        sum((pixels[:, :600] == colour).all(axis=2).any() for colour in palette[[*range(0, 20, 2), 1]]) == 11
    )


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        (panel(), "either"),
        (panel(series(y=[1])), "as many"),
        (panel(series(y=[1, 2, 1e308])), "1e100"),
        (panel(series(y=[1, 2, float("nan")])), "1e100"),
        (panel(series(error=[1, 1, -1])), "negative"),
        (panel(series(), x_scale="log"), "above 0"),
        (panel(series(), categories=["a", "b"]), "position"),
        (panel(heat_map={"label": "", "rows": [[1]], "row_names": ["a"]}, categories=["a", "b"]), "each row"),
    ],
)
def test_what_cannot_be_drawn_is_refused(wrong, fault):
    with pytest.raises(ValueError, match=fault):
        Plot(columns=1, panels=[wrong])


def test_typeset_text_reads_back_page_for_page():
    pages = text_of(typeset("A ﬁt of 𝑥² ≤ $5 or $\\y 漢\f\f" + "word " * 60 + "\nline" * 90)).split("\f")
    assert pages[:2] == ["A fit of x² ≤ $5 or $\\y \ufffd", ""]
    assert pages[2].split() == ["word"] * 60 + ["line"] * 90
