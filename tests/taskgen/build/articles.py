"""Short papers with prose, a plot on each page, and perhaps a diagram."""

import random

import pikepdf
from pikepdf import Dictionary, Name

from tests.taskgen.papers import text


def article(path, seed, plots=(None,), diagram=False, title="A Study of Momentum", edits=0):
    """The prose follows from `seed`, and so does each plot unless `plots` gives it a seed of its own."""
    drawings = [
        (_plot(f"{seed}-{i}" if plot is None else plot), "Test error against training steps.")
        for i, plot in enumerate(plots)
    ]
    drawings += [(_DIAGRAM, "Overview of the architecture of our model.")] * diagram
    rng, pdf = random.Random(seed), pikepdf.new()
    font = Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica)
    for number, (drawing, caption) in enumerate(drawings, 1):
        lines = [" ".join("".join(rng.choices("aeioustrn", k=5)) for _ in range(13)) for _ in range(14)]
        lines[:edits] = ["This line was written anew for the second version of the paper"] * edits
        prose = "".join(text(30, 130 - 12 * i if i < 10 else 510 - 12 * i, x) for i, x in enumerate(lines))
        content = text(30, 430, title) + prose + drawing + text(90, 155, f"Figure {number}: {caption}")
        page = pdf.add_blank_page(page_size=(400, 460))
        page.Contents, page.Resources = pdf.make_stream(content.encode()), Dictionary(Font=Dictionary(F=font))
    path.parent.mkdir(parents=True, exist_ok=True)
    pdf.save(path, deterministic_id=True)
    return path


def _plot(seed):
    rng = random.Random(seed)
    ticks = "".join(
        f"{110 + 45 * i} 200 m {110 + 45 * i} 196 l S 110 {200 + 30 * i} m 106 {200 + 30 * i} l S "
        + text(105 + 45 * i, 184, 20 * i)
        + text(88, 197 + 30 * i, i / 5)
        for i in range(5)
    )
    curve = "".join(f"{110 + 9 * i} {rng.randint(205, 315)} l " for i in range(1, 21))
    return f"110 200 180 120 re S {ticks} q 0 0 1 RG 110 260 m {curve} S Q "


_DIAGRAM = (
    "90 230 70 40 re S 230 230 70 40 re S 160 250 m 230 250 l S "
    + text(105, 246, "Encoder")
    + text(245, 246, "Decoder")
)
