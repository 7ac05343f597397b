"""Overwrites part of an image that holds more than the figure, such as a scanned page."""

import math

import pikepdf
from pikepdf import Name, Object
from PIL import Image

from faraday.errors import FaradayError
from faraday.tasks.box import Box

_SPACES = {"1": Name.DeviceGray, "L": Name.DeviceGray, "RGB": Name.DeviceRGB, "CMYK": Name.DeviceCMYK}


def blank_pixels(image: Object, region: Box) -> None:
    """Overwrite a region, given in the image's unit square, in the image and in its masks."""
    for key in ("/SMask", "/Mask"):
        if isinstance(mask := image.get(key), pikepdf.Stream):
            blank_pixels(mask, region)
    pixels = _samples(image)
    width, height = pixels.size
    rectangle = (
        math.floor(region.x0 * width),
        math.floor((1 - region.y1) * height),
        math.ceil(region.x1 * width),
        math.ceil((1 - region.y0) * height),
    )
    # The commonest value is the background, whatever the colour space makes of it.
    part = pixels.crop(rectangle)
    _, background = max(part.getcolors(part.width * part.height) or [(0, 0)])
    pixels.paste(background, rectangle)
    image.write(pixels.tobytes())
    if pixels.mode != "1":
        image.BitsPerComponent = 8
    if "/ColorSpace" not in image and not image.get("/ImageMask"):
        image.ColorSpace = _SPACES[pixels.mode]


def _samples(image: Object) -> Image.Image:
    """The samples as stored, so that the image's colour space and decoding still apply to them."""
    try:
        return pikepdf.PdfImage(image).as_pil_image(apply_decode_array=False, apply_mask=False)
    except (pikepdf.PikepdfError, NotImplementedError, OSError, Image.DecompressionBombError) as error:
        raise FaradayError(
            f"the box covers part of an image that can't be edited ({error}). Take in the whole image"
        ) from None
