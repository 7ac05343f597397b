"""Reading a paper: its text, and pictures of its pages. PDFium allows one thread at a time."""

import asyncio
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from PIL import Image

from faraday.errors import FaradayError

MAX_BYTES = 100_000_000
MAX_PAGES = 500
MAX_PAGE_SIDE = 3600  # points, or 50 inches

_READING_TEXT = threading.Lock()
_READER = ThreadPoolExecutor(1, "paper")  # of its own, so that a queue of papers holds up no other work


def read_paper(pdf: Path) -> bytes:
    """The bytes of a PDF that opens and is within the limits."""
    try:
        if (size := pdf.stat().st_size) > MAX_BYTES:
            raise FaradayError(f"{pdf} has {size / 1e6:.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f} MB.")
        paper = pdf.read_bytes()
        with pdfium.PdfDocument(paper) as document:
            if len(document) > MAX_PAGES:
                raise FaradayError(f"{pdf} has {len(document)} pages, and the limit is {MAX_PAGES}.")
            if max(max(document.get_page_size(i)) for i in range(len(document))) > MAX_PAGE_SIDE:
                raise FaradayError(f"{pdf} has a page over the limit of {MAX_PAGE_SIDE} points a side.")
    except OSError as error:
        raise FaradayError(f"Can't read {pdf}: {error.strerror}.") from None
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise FaradayError(f"{pdf} is encrypted. Save a copy without the password.") from None
        raise FaradayError(f"{pdf} is damaged or not a PDF. Download or export it again.") from None
    return paper


def paper_text(pdf: Path) -> str:
    """The text of every page, with a blank line between pages."""
    status = pdf.stat()
    with _READING_TEXT:
        return _text(pdf, status.st_mtime_ns, status.st_size)


async def paper_files(pdf: Path) -> dict[str, bytes]:
    """`paper.pdf` and `paper.txt`, as a sandbox gets them. They are read off the event loop."""
    return await asyncio.get_running_loop().run_in_executor(
        _READER, lambda: {"paper.pdf": pdf.read_bytes(), "paper.txt": paper_text(pdf).encode()}
    )


@lru_cache(maxsize=512)  # every rollout and judge sample of a task asks for it
def _text(pdf: Path, *version: int) -> str:
    with pdfium.PdfDocument(read_paper(pdf)) as document:
        return "\n\n".join(page_text(page) for page in document) + "\n"


def page_text(page: pdfium.PdfPage) -> str:
    text: str = page.get_textpage().get_text_range()
    # PDFium joins a word that a line's end has split, and leaves U+FFFE for the hyphen.
    return text.replace("\r\n", "\n").replace("\ufffe", "-\n").replace("\0", "").strip()


def render(
    page: pdfium.PdfPage, scale: float, box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    """The page as displayed, or a box of it, at `scale` pixels a point."""
    width, height = page.get_size()
    x0, y0, x1, y1 = box or (0, 0, width, height)
    sides = (x0, height - y1, width - x1, y0)
    # PDFium rounds a crop inwards, which would shave the figure's edge.
    crop = tuple(max(0, math.floor(side * scale) - 0.5) / scale for side in sides)
    image: Image.Image = page.render(scale, crop=crop).to_pil().convert("RGB")
    return image
