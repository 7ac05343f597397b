"""Whether two gold plots or two titles are the same but for small changes."""

import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from faraday.records.sketch import folded

SAME_PLOT = 0.98  # correlation
SAME_TITLE = 0.9


class Thumbnail(NamedTuple):
    aspect: float
    ink: NDArray[np.float32]  # of zero mean and unit length


def thumbnail(plot: Path) -> Thumbnail:
    """The same whatever the plot's size and margins."""
    with Image.open(plot) as image:
        ink = ImageOps.invert(image.convert("L"))
    ink = ink.crop(ink.point(lambda level: 255 * (level > 24)).getbbox())
    small = ink.resize((64, 64), Image.Resampling.BOX).filter(ImageFilter.GaussianBlur(1))
    pixels = np.asarray(small, dtype=np.float32)[3:-3, 3:-3].ravel()  # any two framed plots share the frame
    pixels -= pixels.mean()
    return Thumbnail(ink.width / ink.height, pixels / (np.linalg.norm(pixels) or 1))


def same_plot(first: Thumbnail, second: Thumbnail) -> bool:
    return 0.9 < first.aspect / second.aspect < 1.1 and float(first.ink @ second.ink) >= SAME_PLOT


def shows_title(page: str, title: str) -> bool:
    """Letters alone are compared, since small capitals, ligatures and line ends scatter a title's spaces."""
    page, title = (re.sub(r"[\W_]", "", folded(text)) for text in (page, title))
    anchor = SequenceMatcher(None, page, title, autojunk=False).find_longest_match()
    start = max(0, anchor.a - anchor.b)
    return (
        SequenceMatcher(None, page[start : start + len(title)], title, autojunk=False).ratio() >= SAME_TITLE
    )
