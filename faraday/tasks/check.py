"""Verifies a redaction from the saved bytes. PDFium reads them, so the redactor isn't taken on trust."""

import io
import math
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Matrix, Name

from faraday.errors import FaradayError
from faraday.tasks.box import Box, display_matrix
from faraday.tasks.content.leftovers import dictionaries
from faraday.tasks.content.program import fingerprint
from faraday.tasks.paper import page_text, render
from faraday.tasks.redact import MARGIN, Redaction

_SCALE = 2  # pixels a point, on the figure's page
_OTHER_SCALE = 0.5
_DRIFT = 0.05  # points
_NOISE = 24  # of 255: anti-aliasing and JPEG decoders differ by less


def check_redaction(paper: bytes, redaction: Redaction, page: int, box: Box, caption: str) -> None:
    """Raise, with the reason, unless the figure is gone and all else is as it was."""
    with pdfium.PdfDocument(paper) as before, pdfium.PdfDocument(redaction.pdf) as after:
        if len(before) != len(after):
            raise FaradayError("the number of pages changed. The PDF may be damaged")
        old, new = before[page - 1], after[page - 1]
        _check_caption(old, new, caption)
        _check_picture(old, new, box, redaction)
        _check_objects(new, box)
        _check_characters(old, new, box, redaction.cropped)
        for index in range(len(before)):
            if index != page - 1 and not _same_page(before[index], after[index]):
                raise FaradayError(f"removing the figure would change page {index + 1}")
    _check_file(redaction)


def _check_caption(old: pdfium.PdfPage, new: pdfium.PdfPage, caption: str) -> None:
    def letters(text: str) -> str:
        return re.sub(r"\W", "", unicodedata.normalize("NFKC", text)).casefold()

    whole, before, after = letters(caption), letters(page_text(old)), letters(page_text(new))
    # A few words may as well be the plot's title.
    if len(whole) >= 20 and any(end in before and end not in after for end in (whole[:40], whole[-40:])):
        raise FaradayError("the box takes in the caption, which must stay in the paper. Make the box smaller")


def _check_picture(old: pdfium.PdfPage, new: pdfium.PdfPage, box: Box, redaction: Redaction) -> None:
    before, after = (np.asarray(render(page, _SCALE), dtype=np.int16) for page in (old, new))
    inside = _pixels(box.grown(-MARGIN))
    if _ink(before[_pixels(box)]) is None:
        raise FaradayError("the box holds nothing. Its origin is the top left of the page, and y runs down")
    if (ink := _ink(after[inside])) is not None:
        left = ink.through(Matrix().translated(box.x0 + MARGIN, box.y0 + MARGIN))
        culprits = [mark for mark in redaction.crossing if mark.grown(1).touches(left)] or [left]
        raise FaradayError(
            f"the box cuts through text or a drawing at {min(culprits, key=lambda mark: mark.area)}. "
            "Move its edge to take that in or leave it out"
        )
    changed = np.abs(before - after).max(axis=2) > _NOISE
    # Overwriting pixels always empties the box, so look for ink that runs on beyond its edge.
    on_edge = changed.copy()
    on_edge[_pixels(box.grown(-1))] = False
    for image in redaction.cut_images:
        area = _pixels(image & box.grown(MARGIN))
        remains = np.abs(after[area] - np.median(after[inside][::4, ::4], axis=(0, 1))).max(axis=2) > _NOISE
        if remains.any() and on_edge[area].any():
            raise FaradayError(
                f"the box cuts through the picture at {image}. Move its edges onto blank space"
            )
    changed[_pixels(box.grown(MARGIN + 1))] = False
    if (place := _extent(changed)) is not None:
        raise FaradayError(f"the page would change outside the box, at {place}. Make the box take that in")


def _pixels(box: Box) -> tuple[slice, slice]:
    x0, y0, x1, y1 = (max(0, math.ceil(edge * _SCALE)) for edge in box)
    return slice(y0, y1), slice(x0, x1)


def _ink(picture: np.ndarray) -> Box | None:
    """Where a picture differs from its background."""
    return _extent(np.abs(picture - np.median(picture[::4, ::4], axis=(0, 1))).max(axis=2) > _NOISE)


def _extent(mask: np.ndarray) -> Box | None:
    ys, xs = np.nonzero(mask)
    return Box(*(float(x) / _SCALE for x in (xs.min(), ys.min(), xs.max(), ys.max()))) if len(xs) else None


def _to_display(page: pdfium.PdfPage) -> Matrix:
    return display_matrix(Box(*page.get_bbox()), page.get_rotation())


def _check_objects(page: pdfium.PdfPage, box: Box) -> None:
    """Finds what doesn't show: covered, white or transparent marks, and fills of no area."""
    matrices = [_to_display(page)]
    for item in page.get_objects(max_depth=64):
        del matrices[item.level + 1 :]
        if item.type == pdfium.raw.FPDF_PAGEOBJ_FORM:
            matrices.append(Matrix(*item.get_matrix().get()) @ matrices[-1])
        elif (place := Box(*item.get_bounds()).through(matrices[-1])).within(box):
            raise FaradayError(f"an object of the figure stays in the file, at {place}")


def _characters(page: pdfium.PdfPage) -> Iterator[tuple[str, Box]]:
    text, matrix = page.get_textpage(), _to_display(page)
    for index in range(text.count_chars()):
        character = chr(pdfium.raw.FPDFText_GetUnicode(text, index))
        # PDFium guesses at spaces and at hyphens from the neighbours, which may have gone.
        if character > " " and character != "-" and not pdfium.raw.FPDFText_IsGenerated(text, index):
            yield character, Box(*text.get_charbox(index)).through(matrix)


def _check_characters(old: pdfium.PdfPage, new: pdfium.PdfPage, box: Box, cropped: tuple[Box, ...]) -> None:
    """Catches what a picture can't: shifts of under a pixel, and the unseen text layer of a scan."""
    after = set(_characters(new))
    for character, place in after:
        if place.within(box.grown(-MARGIN)):
            raise FaradayError(f"text stays in the box ({character!r} at {place})")
    for character, place in set(_characters(old)) - after:
        if any(place.touches(area.grown(MARGIN)) for area in (box, *cropped)):
            continue
        if not any(other == character and math.dist(place, there) < _DRIFT for other, there in after):
            raise FaradayError(f"text outside the box would move or go ({character!r} at {place})")


def _same_page(old: pdfium.PdfPage, new: pdfium.PdfPage) -> bool:
    # Without annotations, since the icons of attached files are meant to go.
    before, after = (page.render(_OTHER_SCALE, draw_annots=False).to_numpy() for page in (old, new))
    return before.shape == after.shape and bool(np.abs(before.astype(np.int16) - after).max() <= _NOISE)


def _check_file(redaction: Redaction) -> None:
    with pikepdf.open(io.BytesIO(redaction.pdf)) as pdf:
        if "/Prev" in pdf.trailer:
            raise FaradayError("an earlier revision stays in the file")
        for item in dictionaries(pdf):
            if "/Thumb" in item or item.get("/Type") == "/EmbeddedFile":
                raise FaradayError("a thumbnail or an attachment stays in the file")
            if item.get("/Subtype") in (Name.Image, Name.Form) and fingerprint(item) in redaction.banned:
                raise FaradayError("a graphic of the figure stays in the file, since something else uses it")
