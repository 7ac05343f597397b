"""Cuts a task's files from a paper: the gold plot, the caption, and the paper without the figure."""

import io
import math
import re
import unicodedata
from functools import cached_property

import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]

from faraday.envs.replication.paper import render
from faraday.errors import FaradayError
from faraday.tasks.box import Box
from faraday.tasks.check import Checker
from faraday.tasks.redact import Redactor

GOLD_DPI = 200
GOLD_MAX_SIDE = 2400  # pixels
MIN_BOX_SIDE = 10  # points


class Cutter:
    """Cuts any number of figures from one paper, each from the whole of it. One thread at a time."""

    def __init__(self, paper: bytes) -> None:
        self._paper = paper

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self._paper)

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._paper)

    def cut(self, page: int, box: Box, caption: str) -> dict[str, bytes]:
        """A task's files by name, verified. A refusal's message is its reason, worded to follow a colon."""
        box = box_on_page(self._paper, page, box)
        try:
            files = {"caption.md": f"{caption.strip()}\n".encode()}
        except UnicodeEncodeError:
            raise FaradayError("the caption is not UTF-8 text. Check the terminal's encoding") from None
        try:
            redaction = self._redactor.redact(page, box)
            self._checker.check(redaction, page, box, caption)
        except (pikepdf.PikepdfError, pdfium.PdfiumError, ValueError, TypeError, IndexError) as error:
            # A malformed instruction shows up as operands of the wrong number or type.
            raise FaradayError(f"the PDF is damaged ({error}). Export it again") from error
        return files | {"paper.pdf": redaction.pdf, "gold.png": gold_plot(self._paper, page, box)}


def task_id(paper_id: str, label: str) -> str:
    return f"{_slug(paper_id)[:80] or 'paper'}-{_slug(label).lower()[:39]}"


def _slug(text: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9._]+", "-", plain).strip("-._")


def box_on_page(paper: bytes, page: int, box: Box, name: str = "The paper") -> Box:
    """The box, trimmed to the page's edges if it is within a point of them."""
    with pdfium.PdfDocument(paper) as document:
        if not 1 <= page <= len(document):
            raise FaradayError(f"{name} has no page {page}: its pages are 1 to {len(document)}.")
        edges = Box(0, 0, *document.get_page_size(page - 1))
    if not all(map(math.isfinite, box)) or min(box.x1 - box.x0, box.y1 - box.y0) < MIN_BOX_SIDE:
        raise FaradayError(
            f"The box {box} is empty or under {MIN_BOX_SIDE} points a side. "
            "Give left, top, right and bottom, in points from the page's top left."
        )
    if not box.within(edges.grown(1)):
        raise FaradayError(
            f"The box {box} runs off page {page}, which spans {edges}. Give it in points (72 an inch)."
        )
    return box & edges


def gold_plot(paper: bytes, page: int, box: Box) -> bytes:
    scale = min(GOLD_DPI / 72, GOLD_MAX_SIDE / max(box.x1 - box.x0, box.y1 - box.y0))
    with pdfium.PdfDocument(paper) as document:
        render(document[page - 1], scale, box).save(file := io.BytesIO(), "PNG", compress_level=2)
    return file.getvalue()
