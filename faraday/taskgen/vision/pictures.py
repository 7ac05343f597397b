"""A page as the vision model sees it, and what the model may say of it."""

import io
import re
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field, field_validator, model_validator

from faraday.envs.replication.paper import render
from faraday.taskgen.box import Box, Kind

GRID = 1000

_LONG_SIDE = 1600  # pixels
_INK = 55  # of 255: this much darker than the paper, which a scan may show grey or yellow
_REACH = 10  # points that an edge may move outwards, to get clear of what it cuts
_MARGIN = 1  # points


class Region(BaseModel):
    """In thousandths of the page's width and height, from its top left corner."""

    left: int
    top: int
    right: int
    bottom: int

    @model_validator(mode="after")
    def _lies_on_the_page(self) -> Self:
        if not (0 <= self.left < self.right <= GRID and 0 <= self.top < self.bottom <= GRID):
            raise ValueError(f"it needs 0 <= left < right <= {GRID} and 0 <= top < bottom <= {GRID}")
        return self

    def on(self, page: Box) -> Box:
        across, down = page.x1 / GRID, page.y1 / GRID
        return Box(self.left * across, self.top * down, self.right * across, self.bottom * down)


class Sighting(BaseModel):
    number: str = Field(description="The figure's number alone, such as 3, A1 or 2.4")
    caption: str = Field(description="The whole caption as printed, label included")
    box: Region
    in_appendix: bool

    @field_validator("number")
    @classmethod
    def _is_a_number(cls, number: str) -> str:
        if not re.fullmatch(r"([A-Z][.-]?)?\d{1,3}([.-]\d{1,3})*[a-z]?|[IVXL]{1,7}", number):
            raise ValueError("give the number alone, such as 3, A1 or 2.4")
        return number

    @field_validator("caption")
    @classmethod
    def _on_one_line(cls, caption: str) -> str:
        if not caption.strip():
            raise ValueError("it is empty")
        return " ".join(caption.split())


class Survey(BaseModel):
    figures: list[Sighting]


class Inspection(BaseModel):
    observed: str = Field(description="What the box holds, and what lies at each of its four edges")
    kind: Kind
    needs: Literal["computation", "existing_data", "laboratory"]
    data: str = Field(description="The existing data that it needs, in a few words. Otherwise empty")
    carries_claim: bool
    why: str = Field(description="One sentence on what it needs, and on which claim it supports")
    verdict: Literal["pass", "repair", "no_figure"]
    fault: str = Field(description="One sentence on what is wrong. Empty for a pass")
    box: Region | None = Field(description="The right box, if this one needs repair")
    caption: str | None = Field(description="The right caption, if this one needs repair")

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        self.caption = " ".join((self.caption or "").split()) or None
        if self.verdict != "pass" and not self.fault.strip():
            raise ValueError("say what the fault is")
        if self.needs == "existing_data" and not self.data.strip():
            raise ValueError("name the data")
        if self.verdict == "repair" and not (self.box or self.caption):
            raise ValueError("a repair needs a box or a caption")
        if self.verdict == "pass" and (self.box or self.caption):
            raise ValueError("a pass has null for the box and the caption")
        return self

    @property
    def flaw(self) -> str:
        if self.needs == "laboratory":
            return f"it needs a laboratory: {self.why}"
        return "" if self.carries_claim else f"it carries no claim: {self.why}"


class PagePicture:
    def __init__(self, paper: bytes, page: int) -> None:
        with pdfium.PdfDocument(paper) as document:
            self.edges = Box(0, 0, *document.get_page_size(page - 1))
            self._scale = _LONG_SIDE / max(self.edges)
            self._image = render(document[page - 1], self._scale)

    def outlined(self, boxes: Iterable[Box]) -> bytes:
        """The page with boxes, and with rulers, from which a model reads positions better than it guesses."""
        image = self._image.copy()
        pen = ImageDraw.Draw(image)
        for mark in range(50, GRID, 50):
            x, y = mark * image.width / GRID, mark * image.height / GRID
            pen.line([(x, 0), (x, 8)], "blue", 2)
            pen.line([(0, y), (8, y)], "blue", 2)
            pen.text((x, 10), str(mark), "blue", anchor="mt", font_size=14)
            pen.text((10, y), str(mark), "blue", anchor="lm", font_size=14)
        for box in boxes:
            pen.rectangle(self._pixels(box).grown(2), outline="red", width=2)
        return _png(image)

    def cropped(self, box: Box) -> bytes:
        return _png(self._image.crop(self._pixels(box).grown(1)))

    def on_grid(self, box: Box) -> str:
        sides = zip(("left", "top", "right", "bottom"), box, self.edges[2:] * 2, strict=True)
        return ", ".join(f"{name} {round(edge / length * GRID)}" for name, edge, length in sides)

    def fitted(self, box: Box) -> Box:
        """Move a box's edges clear of ink. A model's is some points out, and redaction refuses to cut ink."""
        shade = np.asarray(self._image).min(axis=2)
        ink = shade < np.median(shade[::8, ::8]) - _INK
        x0, y0, x1, y1 = map(int, self._pixels(box))
        reach = round(_REACH * self._scale)
        for _ in range(2):  # a wider box may meet more ink above and below
            y0, y1 = _clear_of(ink[:, x0:x1].any(axis=1).tolist(), y0, y1, reach)
            x0, x1 = _clear_of(ink[y0:y1].any(axis=0).tolist(), x0, x1, reach)
        return Box(*(edge / self._scale for edge in (x0, y0, x1, y1))).grown(_MARGIN) & self.edges

    def _pixels(self, box: Box) -> Box:
        return Box(*(round(edge * self._scale) for edge in box))


def _clear_of(inked: list[bool], start: int, end: int, reach: int) -> tuple[int, int]:
    """The span, with each end that cuts ink moved out to the nearest blank line within reach."""
    blank = [line for line, has_ink in enumerate(inked) if not has_ink]
    return (
        max((line for line in blank if start - reach <= line <= start), default=start),
        min((line + 1 for line in blank if end - 1 <= line < end + reach), default=end),
    )


def _png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()
