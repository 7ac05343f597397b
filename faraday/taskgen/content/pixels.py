"""Overwrites part of an image that holds more than the figure, such as a scanned page."""

import io
import math
import zlib
from typing import cast

import numpy as np
import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pikepdf import Dictionary, Name, Object

from faraday.errors import FaradayError
from faraday.taskgen.box import Box

MAX_PIXELS = 100_000_000
_PROBE_SIDE = 1000  # pixels
_WHITE = 240  # of 255, to allow for JPEG's ringing
_UNREADABLE = (pikepdf.PikepdfError, NotImplementedError, OSError)
_SPACES = {"L": Name.DeviceGray, "RGB": Name.DeviceRGB, "CMYK": Name.DeviceCMYK}


def white_outside(image: Object, region: Box) -> bool:
    """Whether all but a region of the image's unit square is an empty margin."""
    width, height = (min(int(side), _PROBE_SIDE) for side in (image.Width, image.Height))
    # PDFium paints it on a page of its own, since Pillow misreads some, such as CMYK JPEGs.
    with pikepdf.new() as pdf:
        page = pdf.add_blank_page()
        page.MediaBox = pikepdf.Array([0, 0, width, height])
        page.Resources = Dictionary(XObject=Dictionary(Image=pdf.copy_foreign(image)))
        page.Contents = pdf.make_stream(b"%d 0 0 %d 0 0 cm /Image Do" % (width, height))
        pdf.save(
            file := io.BytesIO(), compress_streams=False, stream_decode_level=pikepdf.StreamDecodeLevel.none
        )
    with pdfium.PdfDocument(file.getvalue()) as document:
        grey = np.array(document[0].render(grayscale=True).to_numpy())
    grey[_slices(region, width, height)] = 255
    return bool(grey.min() >= _WHITE)


def copy_image(pdf: pikepdf.Pdf, image: Object) -> Object:
    """A copy, masks and all, whose pixels can be overwritten without changing the original's."""
    copy = pdf.make_stream(image.read_raw_bytes())
    for key, value in image.items():
        if key != "/Length":
            is_mask = key in ("/SMask", "/Mask") and isinstance(value, pikepdf.Stream)
            copy[key] = copy_image(pdf, value) if is_mask else value
    return copy


def blank_pixels(image: Object, region: Box) -> None:
    """Overwrite a region, given in the image's unit square, in the image and in its masks.

    Samples stay as they were stored, so the image's colour space and decoding still apply to them.
    """
    for key in ("/SMask", "/Mask"):
        if isinstance(mask := image.get(key), pikepdf.Stream):
            blank_pixels(mask, region)
    width, height = int(image.Width), int(image.Height)
    if width * height > MAX_PIXELS:
        raise FaradayError(
            f"the box covers part of an image of over {MAX_PIXELS:,} pixels. Take in all of it"
        )
    data = np.frombuffer(_decode(image), np.uint8)
    rows = data[: len(data) // height * height].reshape(height, -1)
    packed = int(image.get("/BitsPerComponent", 1)) < 8
    rows = np.unpackbits(rows, axis=1) if packed else rows.copy()
    pixels = rows[:, : rows.shape[1] // width * width].reshape(height, width, -1)  # a view, without padding

    part = pixels[_slices(region, width, height)]
    if part.size:
        # A middling pixel of the region's rim is the background, whatever the colour space makes of it.
        rim = np.concatenate([part[0], part[-1], part[:, 0], part[:, -1]])
        part[:] = rim[rim.sum(axis=1).argsort(kind="stable")[len(rim) // 2]]
    samples = (np.packbits(rows, axis=1) if packed else rows).tobytes()
    image.write(zlib.compress(samples, 1), filter=Name.FlateDecode)  # saving would take seconds over a scan


def _slices(region: Box, width: int, height: int) -> tuple[slice, slice]:
    rows = slice(math.floor((1 - region.y1) * height), math.ceil((1 - region.y0) * height))
    return rows, slice(math.floor(region.x0 * width), math.ceil(region.x1 * width))


def _decode(image: Object) -> bytes:
    try:
        return image.read_bytes(pikepdf.StreamDecodeLevel.all)
    except pikepdf.PdfError:  # qpdf leaves fax, JBIG2 and JPEG 2000 to Pillow
        pass
    try:
        picture = pikepdf.PdfImage(cast(pikepdf.Stream, image)).as_pil_image(
            apply_decode_array=False, apply_mask=False
        )
    except _UNREADABLE as error:
        raise FaradayError(
            f"the box covers part of an image that can't be edited ({error}). Take in all of it"
        ) from None
    if picture.mode in _SPACES:  # JPEG 2000 may leave these to its own header
        image.BitsPerComponent = 8
        image.ColorSpace = image.get("/ColorSpace", _SPACES[picture.mode])
    return picture.tobytes()
