"""Showing a judge what a rollout made, so that it can't pass for something that we said."""

import io

from PIL import Image

_MAX_PIXELS = 50_000_000
_SIDE = 1600  # providers shrink anything larger


def quote(text: str, *, numbered: bool = False) -> str:
    lines = text.replace("\0", "").splitlines()
    return "\n".join(f"{n if numbered else ''}| {line}" for n, line in enumerate(lines, 1))


def shorten(quoted: str, chars: int) -> str:
    """Cut the middle from a quoted text. What follows the cut is still marked as a quotation."""
    if len(quoted) <= chars:
        return quoted
    half = chars // 2
    tail = quoted[len(quoted) - half :]
    return f"{quoted[:half]}\n[We cut {len(quoted) - 2 * half:,} characters here.]\n| {tail}"


def one_line(text: str, chars: int = 200) -> str:
    line = "".join(filter(str.isprintable, " ".join(text[: 8 * chars].split())))  # it may reach a terminal
    return line if len(line) <= chars else f"{line[:chars]}…"


def clean_image(data: bytes | None, side: int = _SIDE) -> bytes | None:
    """The picture alone, as a PNG that any provider accepts, or None if there is no picture."""
    try:
        with Image.open(io.BytesIO(data or b""), formats=["PNG", "JPEG"]) as image:
            if image.width * image.height > _MAX_PIXELS:
                return None
            image.thumbnail((side, side))
            drawn = image.convert("RGBA")
    except Exception:  # a decoder may raise anything at a damaged file
        return None
    page = Image.new("RGB", drawn.size, "white")
    page.paste(drawn, mask=drawn)
    page.save(cleaned := io.BytesIO(), "PNG")
    return cleaned.getvalue()
