"""Small PDFs written instruction by instruction, so that a test knows what is in the file."""

import io

import numpy as np
import pikepdf
import pypdfium2 as pdfium
from pikepdf import Dictionary, Name

from faraday.taskgen.cut import add_task

SIDE = 400
BOX = (100, 100, 300, 300)  # centred, so it is the same with y up or down
CAPTION = "Figure 1: The loss falls faster with momentum."

# Every number of the figure ends in these digits, so a search of the file finds any that stay.
SECRET = b".4321"
CURVE = "120.4321 120 m 200.4321 280 l 280.4321 150 l S "


def text(x, y, words):
    return f"BT /F 10 Tf {x} {y} Td ({words}) Tj ET "


PROSE = text(40, 350, "Body text above.") + text(100, 85, CAPTION)


class Paper:
    def __init__(self, folder):
        self.path, self.out = folder / "paper.pdf", folder / "set"
        self.pdf = pikepdf.new()
        font = Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica)
        # One list for every page and form, as many writers make it.
        self.resources = self.pdf.make_indirect(Dictionary(Font=Dictionary(F=font), XObject=Dictionary()))

    def page(self, content, **entries):
        page = self.pdf.add_blank_page(page_size=(SIDE, SIDE))
        page.Contents, page.Resources = self.pdf.make_stream(content.encode("latin-1")), self.resources
        for key, value in entries.items():
            page[f"/{key}"] = value
        return page

    def form(self, name, content, **entries):
        entries = {"BBox": [0, 0, SIDE, SIDE], "Resources": self.resources} | entries
        return self._xobject(name, content.encode(), Subtype=Name.Form, **entries)

    def image(self, name, data=None, **entries):
        """By default 40 × 40 pixels of grey noise."""
        data = data or np.random.default_rng(list(name.encode())).bytes(1600)
        entries = {"Width": 40, "Height": 40, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray} | entries
        return self._xobject(name, data, Subtype=Name.Image, **entries)

    def _xobject(self, name, data, **entries):
        entries = {key: value for key, value in entries.items() if value is not None}
        self.resources.XObject[f"/{name}"] = stream = self.pdf.make_stream(data, **entries)
        return stream

    def save(self, **options):
        self.pdf.save(self.path, **options)
        return self.path

    def add(self, **options):
        if not self.path.exists():
            self.save()
        return add_task(self.path, self.out, **{"page": 1, "bbox": BOX, "caption": CAPTION} | options)


def everything_in(path):
    """The file's bytes, and every object in it unpacked."""
    with pikepdf.open(path) as pdf:
        streams = [
            item.read_bytes(pikepdf.StreamDecodeLevel.all)
            for item in pdf.objects
            if isinstance(item, pikepdf.Stream)
        ]
        objects = [item.unparse(resolved=True) for item in pdf.objects if isinstance(item, pikepdf.Object)]
    return b"\n".join([path.read_bytes(), *streams, *objects])


def picture(path, page=1):
    with pdfium.PdfDocument(io.BytesIO(path.read_bytes())) as document:
        return np.asarray(document[page - 1].render(2).to_pil().convert("RGB"), dtype=int)


def assert_only_box_is_blank(original, redacted, box=BOX, noise=0):
    before, after = picture(original), picture(redacted)
    x0, y0, x1, y1 = (2 * edge for edge in box)
    assert np.ptp(before[y0:y1, x0:x1]) > 100
    assert np.ptp(after[y0 + 4 : y1 - 4, x0 + 4 : x1 - 4], axis=(0, 1)).max() == 0
    edge = 4 if noise else 0
    before[y0 - edge : y1 + edge, x0 - edge : x1 + edge] = after[y0 - edge : y1 + edge, x0 - edge : x1 + edge]
    assert np.abs(before - after).max() <= noise
