"""The benchmark's audit must be able to fail."""

import runpy

import pypdfium2 as pdfium
import pytest

from faraday import shipped
from faraday.taskgen.box import Box, Figure
from tests.taskgen.figures.article import Article

audit = runpy.run_path(str(shipped.ROOT / "scripts" / "benchmarks" / "figures.py"))
CAPTION = "Figure 1: Loss over time."
BOX = Box(198, 278, 362, 402)


def page(plot=False, lines=8, cover=False):
    article = Article()
    article.prose(72, 72, lines)
    article.text(210, 185, "Table 1: Scores on three sets.")
    article.table(190, 195)
    if plot:
        article.plot(200, 280)
    if cover:
        article.canvas.setFillGray(1)
        article.canvas.setStrokeGray(1)
        article.frame(*BOX, fill=True)
        article.canvas.setFillGray(0)
    article.text(210, 418, CAPTION)
    return audit["Page"](pdfium.PdfDocument(article.pdf()), 1)


def faults(after, box=BOX):
    figure = Figure(1, "Figure 1", CAPTION, box, "results_plot")
    return "; ".join(
        [*audit["leaks"](after, figure, []), *audit["losses"](page(plot=True), after, figure, [])]
    )


def test_a_clean_removal_passes():
    assert faults(page()) == ""


@pytest.mark.parametrize(("crop", "lost"), [(BOX, False), (BOX._replace(y1=500), True)])
def test_a_graphics_text_outside_the_box_is_lost_only_if_it_showed(crop, lost):
    before, after = Article(), Article()
    with before.cropped_graphic(crop):
        before.plot(200, 280)
        before.text(210, 480, "plot(hours, loss)")
    after.turn_page()
    pages = [audit["Page"](pdfium.PdfDocument(article.pdf()), 1) for article in (before, after)]
    found = "; ".join(audit["losses"](*pages, Figure(1, "Figure 1", CAPTION, BOX, "results_plot"), []))
    assert ("text outside the box is gone" in found) == lost


@pytest.mark.parametrize(
    ("after", "box", "fault"),
    [
        ({"plot": True, "cover": True}, BOX, "text is left in the box"),
        ({"plot": True, "cover": True}, BOX, "paths or images are left"),
        ({"plot": True}, BOX._replace(x0=216), "just outside the box"),
        ({"lines": 7}, BOX, "text outside the box is gone"),
        ({}, BOX._replace(y0=235), "a row of a table"),
        ({}, Box(70, 145, 545, 402), "a line of prose"),
    ],
)
def test_a_fault_is_caught(after, box, fault):
    assert fault in faults(page(**after), box)
