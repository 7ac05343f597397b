import pytest

from faraday.taskgen.box import Box
from tests.taskgen.figures.article import Article, with_body

PLACE = Box(195, 195, 365, 325)


def plot(article):
    article.plot(200, 200)


def picture_of_a_plot(article):
    plot(other := Article())
    article.picture(other.image(PLACE), PLACE)


def blocks(article):
    for x, name in [(150, "encoder"), (250, "attention layer"), (350, "decoder and loss")]:
        article.frame(x, 250, x + 80, 320)
        article.text(x + 5, 285, name)
        article.line(x + 80, 285, x + 100, 285)


def photo(article):
    article.photo(PLACE)


def table(article):
    article.table(190, 260, "grid")


@pytest.mark.parametrize(
    ("draw", "caption", "kind"),
    [
        (plot, "The first day.", "results_plot"),
        (picture_of_a_plot, "The first day.", "results_plot"),
        (plot, "Accuracy of each architecture.", "results_plot"),
        (plot, "Histogram of the ages in the census.", "other"),
        (plot, "Histogram of the weights after training.", "results_plot"),
        (blocks, "The first day.", "diagram"),
        (blocks, "Our architecture and its loss.", "diagram"),
        (photo, "The first day.", "photo_or_sample"),
        (photo, "Results on held-out images.", "photo_or_sample"),
        (table, "Accuracy on three sets.", "other"),
    ],
)
def test_the_kind_follows_from_the_axes_and_the_caption(draw, caption, kind):
    article = with_body()
    draw(article)
    article.text(200, 342, f"Figure 1: {caption}")
    assert [figure.kind for figure in article.figures()] == [kind]
