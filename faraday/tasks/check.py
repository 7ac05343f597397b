"""Verifies a redaction from the saved bytes. PDFium reads them, so the redactor isn't taken on trust."""

import ctypes
import io
import math
import re
import unicodedata

import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Matrix, Name

from faraday.envs.replication.paper import page_text
from faraday.errors import FaradayError
from faraday.tasks.box import Box, display_matrix
from faraday.tasks.check_picture import check_picture, same_page
from faraday.tasks.content.belonging import MARGIN
from faraday.tasks.content.leftovers import dictionaries
from faraday.tasks.content.objects import Objects
from faraday.tasks.content.program import fingerprint
from faraday.tasks.redact import Redaction

_DRIFT = 0.05  # points


class Checker:
    """Checks redactions of one paper, and remembers what it has proved of the parts that they share."""

    def __init__(self, paper: bytes) -> None:
        self._paper = paper
        with pikepdf.open(io.BytesIO(paper)) as pdf:
            # Each page's index, with the digests of the forms in which it is known to look as it did.
            self._sound = set(enumerate(map(Objects(pdf).page_digest, pdf.pages)))
        self._fingerprints: dict[bytes, str] = {}

    def check(self, redaction: Redaction, page: int, box: Box, caption: str) -> None:
        """Raise, with the reason, unless the figure is gone and all else is as it was."""
        with (
            pdfium.PdfDocument(self._paper) as before,
            pdfium.PdfDocument(redaction.pdf) as after,
            pikepdf.open(io.BytesIO(redaction.pdf)) as pdf,
        ):
            if not len(before) == len(after) == len(pdf.pages):
                raise FaradayError("the number of pages changed. The PDF may be damaged")
            old, new = before[page - 1], after[page - 1]
            _check_caption(old, new, caption)
            check_picture(old, new, box, redaction)
            _check_objects(new, box)
            _check_characters(old, new, box, redaction.cropped)
            objects = Objects(pdf)
            for index, other in enumerate(pdf.pages):
                if index != page - 1 and (key := (index, objects.page_digest(other))) not in self._sound:
                    if not same_page(before[index], after[index]):
                        raise FaradayError(f"removing the figure would change page {index + 1}")
                    self._sound.add(key)
            self._check_file(pdf, objects, redaction.banned)

    def _check_file(self, pdf: pikepdf.Pdf, objects: Objects, banned: frozenset[str]) -> None:
        if "/Prev" in pdf.trailer:
            raise FaradayError("an earlier revision stays in the file")
        for item in dictionaries(pdf, ("/Thumb", "/EmbeddedFile")):
            if "/Thumb" in item or item.get("/Type") == "/EmbeddedFile":
                raise FaradayError("a thumbnail or an attachment stays in the file")
        for item in pdf.objects if banned else []:
            if isinstance(item, pikepdf.Stream) and item.get("/Subtype") in (Name.Image, Name.Form):
                if (digest := objects.stream_digest(item)) not in self._fingerprints:
                    self._fingerprints[digest] = fingerprint(item)
                if self._fingerprints[digest] in banned:
                    raise FaradayError(
                        "a graphic of the figure stays in the file, since something else uses it"
                    )


def _check_caption(old: pdfium.PdfPage, new: pdfium.PdfPage, caption: str) -> None:
    def letters(text: str) -> str:
        return re.sub(r"\W", "", unicodedata.normalize("NFKC", text)).casefold()

    whole, before, after = letters(caption), letters(page_text(old)), letters(page_text(new))
    # A few words may as well be the plot's title.
    if len(whole) >= 20 and any(end in before and end not in after for end in (whole[:40], whole[-40:])):
        raise FaradayError("the box takes in the caption, which must stay in the paper. Make the box smaller")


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


def _characters(page: pdfium.PdfPage) -> set[tuple[str, Box]]:
    """In the page's own coordinates. PDFium is called directly, since a page has thousands."""
    text, found = page.get_textpage(), set()
    left, right, bottom, top = (ctypes.c_double() for _ in range(4))
    for index in range(text.count_chars()):
        character = chr(pdfium.raw.FPDFText_GetUnicode(text.raw, index))
        # PDFium guesses at spaces and at hyphens from the neighbours, which may have gone.
        if character > " " and character != "-" and not pdfium.raw.FPDFText_IsGenerated(text.raw, index):
            pdfium.raw.FPDFText_GetCharBox(text.raw, index, left, right, bottom, top)
            found.add((character, Box(left.value, bottom.value, right.value, top.value)))
    return found


def _check_characters(old: pdfium.PdfPage, new: pdfium.PdfPage, box: Box, cropped: tuple[Box, ...]) -> None:
    """Catches what a picture can't: shifts of under a pixel, and the unseen text layer of a scan."""
    after, matrix = _characters(new), _to_display(new)
    inside = box.grown(-MARGIN).through(matrix.inverse())
    for character, place in after:
        if place.within(inside):
            raise FaradayError(f"text stays in the box ({character!r} at {place.through(matrix)})")
    if _to_display(old) != matrix:
        raise FaradayError("the page's edges would move. The PDF may be damaged")
    free = [area.grown(MARGIN).through(matrix.inverse()) for area in (box, *cropped)]
    for character, place in _characters(old) - after:
        if any(place.touches(area) for area in free):
            continue
        if not any(other == character and math.dist(place, there) < _DRIFT for other, there in after):
            raise FaradayError(
                f"text outside the box would move or go ({character!r} at {place.through(matrix)})"
            )
