import io

import pikepdf
import pytest

from faraday.taskgen.box import Box
from faraday.taskgen.figures import find_figures, scanned_pages
from tests.taskgen.figures.article import HEIGHT, WIDTH, Article, assert_fits, with_body


@pytest.mark.parametrize(
    ("opening", "label"),
    [
        ("Figure 3:", "Figure 3"),
        ("FIG. 3.", "Figure 3"),
        ("Fig 3.", "Figure 3"),
        ("Fig. 3 |", "Figure 3"),
        ("Fig. 3", "Figure 3"),
        ("Figure 2.1:", "Figure 2.1"),
        ("Figure S2.", "Figure S2"),
        ("Extended Data Fig. 1 |", "Extended Data Figure 1"),
    ],
)
def test_a_label_is_read_however_it_is_spelt(opening, label):
    article = with_body()
    ink = article.plot(200, 200)
    article.text(190, 340, f"{opening} Loss over time.")
    (figure,) = article.figures()
    assert (figure.page, figure.label, figure.caption) == (1, label, f"{opening} Loss over time.")
    assert_fits(figure, ink)


@pytest.mark.parametrize("place", [(190, 188), (190, 340), (375, 250)], ids=["above", "below", "beside"])
def test_the_caption_may_be_on_any_side(place):
    article = with_body()
    ink = article.plot(200, 200)
    article.text(*place, "Figure 1: Loss over time.")
    assert_fits(*article.figures(), ink)


@pytest.mark.parametrize(
    ("small", "rise", "read"), [("4", 4, "10^4"), ("-12", 4, "10^-12"), ("4", 0, "104"), ("4", -2, "104")]
)
def test_a_power_in_a_caption_is_not_read_as_another_number(small, rise, read):
    article = with_body()
    article.plot(200, 200)
    start = "Figure 1: Loss over 20-30 runs at a rate of 10"
    article.text(190, 340, start)
    article.text(190 + article.canvas.stringWidth(start, "Times-Roman", 10), 340 - rise, small, size=7)
    assert [figure.caption for figure in article.figures()] == [start.removesuffix("10") + read]


def test_a_caption_runs_to_its_end_and_no_further():
    article = with_body()
    article.plot(200, 200)
    lines = [
        "Figure 1: The loss of each of the three optimisers, in which a tall formula",
        "pushes a line down.",
    ]
    article.text(72, 340, lines[0])
    article.text(72, 357, lines[1])
    article.prose(72, 380)
    assert [figure.caption for figure in article.figures()] == [" ".join(lines)]


def test_a_sentence_that_opens_with_a_label_is_no_caption():
    article = with_body()
    article.plot(200, 200)
    article.text(72, 340, "Figure 2 shows that the loss falls, as it should do when the steps are short.")
    assert article.figures() == []


def test_panels_and_their_sub_captions_are_one_figure():
    article = with_body()
    ink = article.plot(90, 200) | article.plot(340, 200)
    article.text(150, 336, "(a) Short runs", 9)
    article.text(400, 336, "(b) Whole runs", 9)
    article.text(250, 360, "Figure 1: Loss over time.")
    assert_fits(*article.figures(), ink | Box(150, 330, 160, 338))


@pytest.mark.parametrize("second", [(320, 200), (110, 365)], ids=["side by side", "stacked"])
def test_neighbours_keep_their_own_drawings(second):
    article, inks = with_body(), []
    for number, (x, y) in enumerate([(110, 200), second], 1):
        inks.append(article.plot(x, y))
        article.text(x + 20, y + 140, f"Figure {number}: Loss over time.")
    for figure, ink in zip(article.figures(), inks, strict=True):
        assert_fits(figure, ink)


def test_the_other_column_stays_out():
    article = Article()
    article.prose(315, 72, lines=40, width=225)
    ink = article.plot(90, 70, width=205)
    article.text(120, 210, "Figure 1: Loss over time.")
    article.prose(72, 240, lines=26, width=225)
    assert_fits(*article.figures(), ink)


@pytest.mark.parametrize("ruled", ["across", "grid", "columns"])
def test_a_table_over_the_figure_stays_out(ruled):
    article = with_body()
    article.text(210, 195, "Table 1: Scores on three sets.")
    article.table(190, 205, ruled)
    article.text(190, 277, "Scores are means of five runs.", 8)
    ink = article.plot(200, 292)
    article.text(210, 432, "Figure 1: Loss over time.")
    assert_fits(*article.figures(), ink)


@pytest.mark.parametrize("head", ["title", "banner", "logo"])
def test_the_running_head_stays_out(head):
    article = Article()
    for page in range(3):
        if head == "banner":
            article.frame(0, 0, WIDTH, 40, fill=True)
        elif head == "logo":
            article.frame(200, 20, 280, 40, fill=True)
        else:
            article.text(220, 44, "Long Steps in Noisy Descent", 8)
        article.prose(72, 220)
        if page == 1:
            ink = article.plot(200, 56)
            article.text(210, 195, "Figure 1: Loss over time.")
        article.turn_page()
    assert_fits(*article.figures(), ink)


def test_text_that_a_crop_hides_is_not_part_of_the_figure():
    article = with_body()
    with article.cropped_graphic(Box(195, 170, 365, 325)):
        ink = article.plot(200, 172)
        article.prose(60, 108, lines=5)
    article.text(210, 340, "Figure 1: Loss over time.")
    assert_fits(*article.figures(), ink)


def test_a_figure_may_be_only_text():
    article = with_body()
    for row, code in enumerate(["while True:", "step = draw()", "take(step)"]):
        article.text(240, 230 + 12 * row, code)
    article.line(72, 268, 540, 268)
    article.text(230, 282, "Figure 1: The inner loop.")
    (figure,) = article.figures()
    assert_fits(figure, Box(240, 223, 294, 256))
    assert figure.kind != "results_plot"


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_the_box_is_on_the_page_as_displayed(rotation):
    article = with_body()
    x0, y0, x1, y1 = article.plot(200, 200)
    article.text(210, 340, "Figure 1: Loss over time.")
    with pikepdf.open(io.BytesIO(article.pdf())) as pdf:
        pdf.pages[0].Rotate = rotation
        pdf.save(turned := io.BytesIO())
    ink = {
        90: Box(HEIGHT - y1, x0, HEIGHT - y0, x1),
        180: Box(WIDTH - x1, HEIGHT - y1, WIDTH - x0, HEIGHT - y0),
        270: Box(y0, WIDTH - x1, y1, WIDTH - x0),
    }[rotation]
    assert_fits(*find_figures(turned.getvalue()), ink)


def test_a_supplement_may_count_from_one_again():
    article = Article()
    for page in range(1, 5):
        article.prose(72, 72)
        if page == 3:
            article.text(72, 200, "References")
        if page in (2, 4):
            article.plot(200, 200)
            article.text(210, 340, "Figure 1: Loss over time.")
        article.turn_page()
    assert [(figure.page, figure.in_appendix) for figure in article.figures()] == [(2, False), (4, True)]


def test_a_scanned_page_is_named():
    article = with_body()
    article.turn_page()
    article.picture(with_body().image(), Box(0, 0, WIDTH, HEIGHT))
    paper = article.pdf()
    assert scanned_pages(paper) == [2]
    assert find_figures(paper) == []
