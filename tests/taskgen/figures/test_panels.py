import pytest

from faraday.errors import FaradayError
from faraday.taskgen.box import Box
from faraday.taskgen.figures import find_figures
from faraday.taskgen.figures.panels import panel_of
from tests.taskgen.figures.article import Article, assert_fits, with_body

GRID = [(120, 200), (320, 200), (120, 370), (320, 370)]


def cut(article, letter, caption="Figure 1: Error against time (a) at first and (b) later."):
    article.text(120, 545, caption)
    [figure] = find_figures(paper := article.pdf())
    return panel_of(paper, figure, letter)


@pytest.mark.parametrize("index", range(4))
@pytest.mark.parametrize(
    ("spelling", "letters", "dx", "dy"),
    [("{}", "ABCD", -8, -6), ("{}", "ACBD", -8, -6), ("({}) A day", "abcd", 60, 134)],
    ids=["corner", "down the columns", "under"],
)
def test_a_panel_has_its_plot_and_its_letter(spelling, letters, dx, dy, index):
    article, inks = with_body(), []
    for (x, y), letter in zip(GRID, letters, strict=True):
        inks.append(article.plot(x, y) | Box(x + dx + 1, y + dy - 6, x + dx + 6, y + dy))
        article.text(x + dx, y + dy, spelling.format(letter))
    panel = cut(article, letters[index].swapcase())
    assert_fits(panel, inks[index])
    assert panel.label == f"Figure 1{letters[index].upper()}"
    assert f"panel {letters[index].upper()} alone" in panel.caption


def pictured(places):
    drawn, article = Article(), with_body()
    inks = [drawn.plot(x, y) for x, y in places]
    whole = (inks[0] | inks[-1]).grown(2)
    article.picture(drawn.image(whole), whole)
    return article, inks


def test_a_picture_is_divided_only_where_the_order_of_its_panels_is_certain():
    article, inks = pictured(GRID[2:])
    assert_fits(cut(article, "b"), inks[1])
    with pytest.raises(FaradayError, match="can't be read from a picture"):
        cut(pictured(GRID)[0], "b", "Figure 1: Error against time on days (a), (b), (c) and (d).")


def test_a_letter_that_the_figure_lacks_is_refused():
    with pytest.raises(FaradayError, match="its panels are A, B"):
        cut(pictured(GRID[2:])[0], "c")
