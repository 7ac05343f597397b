"""Small articles set with reportlab. Positions are in points from the top left, as the finder gives them."""

import io
from contextlib import contextmanager

import numpy as np
import pypdfium2 as pdfium
from PIL import Image
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfgen.canvas import Canvas

from faraday.taskgen.box import Box
from faraday.taskgen.figures import find_figures

WIDTH, HEIGHT = 612, 792
SENTENCE = "We study how the optimiser behaves when the steps that it takes are long and noisy. "


class Article:
    def __init__(self):
        self._file = io.BytesIO()
        self.canvas = Canvas(self._file, (WIDTH, HEIGHT))

    def text(self, x, y, words, size=10):
        self.canvas.setFont("Times-Roman", size)
        self.canvas.drawString(x, HEIGHT - y, words)

    def prose(self, x, y, lines=8, width=468):
        for index, line in enumerate(simpleSplit(SENTENCE * 2 * lines, "Times-Roman", 10, width)[:lines]):
            self.text(x, y + 12 * index, line)

    def line(self, x0, y0, x1, y1):
        self.canvas.line(x0, HEIGHT - y0, x1, HEIGHT - y1)

    def frame(self, x0, y0, x1, y1, fill=False):
        self.canvas.rect(x0, HEIGHT - y1, x1 - x0, y1 - y0, fill=fill)

    def plot(self, x, y, width=160, height=120):
        """Returns the box of its ink."""
        left, right, bottom = x + 18, x + width, y + height - 24
        self.frame(left, y, right, bottom)
        self.line(left, y + 10, right, bottom - 10)
        for tick in range(4):
            self.text(x, bottom - 8 - tick * (height - 40) / 4, f"0.{2 * tick + 2}", 8)
            self.text(left + 5 + tick * (width - 30) / 4, bottom + 11, f"{10 * tick + 10}", 8)
        self.text(x + width / 2, y + height, "hours", 8)
        return Box(x, y, right, y + height)

    def picture(self, image, box):
        self.canvas.drawImage(ImageReader(image), box.x0, HEIGHT - box.y1, box.x1 - box.x0, box.y1 - box.y0)
        return box

    def photo(self, box):
        return self.picture(
            Image.fromarray(np.random.default_rng(0).integers(200, size=(60, 60), dtype="u1")), box
        )

    def table(self, x, y, ruled="across"):
        for row in range(4):
            for column in range(3):
                self.text(
                    x + 10 + 60 * column, y + 11 + 15 * row, f"{31.47 + 7.3 * row * row + column**3:.3f}"
                )
        for row in {"across": (0, 1, 4), "grid": range(5), "columns": (1,)}[ruled]:
            self.line(x, y + 15 * row, x + 180, y + 15 * row)
        for column in {"across": (), "grid": range(4), "columns": (1, 2)}[ruled]:
            self.line(x + 60 * column, y, x + 60 * column, y + 60)
        return Box(x, y, x + 180, y + 60)

    @contextmanager
    def cropped_graphic(self, box):
        """What is drawn inside goes into a form, of which only the box shows."""
        self.canvas.beginForm("graphic")
        yield
        self.canvas.endForm()
        self.canvas.saveState()
        path = self.canvas.beginPath()
        path.rect(box.x0, HEIGHT - box.y1, box.x1 - box.x0, box.y1 - box.y0)
        self.canvas.clipPath(path, stroke=False)
        self.canvas.doForm("graphic")
        self.canvas.restoreState()

    def turn_page(self):
        self.canvas.showPage()

    def pdf(self):
        self.canvas.save()
        return self._file.getvalue()

    def image(self, box=None):
        image = pdfium.PdfDocument(self.pdf())[0].render(3).to_pil()
        return image.crop([3 * edge for edge in box]) if box else image

    def figures(self):
        return find_figures(self.pdf())


def with_body():
    """Prose at the head and the foot of the page, with 170 to 560 free."""
    article = Article()
    article.prose(72, 72)
    article.prose(72, 580)
    return article


def assert_fits(figure, ink):
    assert ink.grown(-0.5).within(figure.box) and figure.box.within(ink.grown(4)), (figure.box, ink)
