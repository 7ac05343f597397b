"""MinHash sketches, which tell whether two long texts are nearly the same."""

import re
import unicodedata
import zlib

SKETCH_SIZE = 128
SAME_TEXT = 0.3  # the share of five-word runs in common


def sketch(text: str) -> list[int]:
    """The smallest hashes of the text's five-word runs: a sample that any copy of it would also draw."""
    words = re.findall(r"[^\W\d_]{2,}", folded(text.replace("-\n", "")))
    runs = {zlib.crc32(" ".join(words[i : i + 5]).encode()) for i in range(len(words) - 4)}
    return sorted(runs)[:SKETCH_SIZE]


def same_text(first: list[int], second: list[int]) -> bool:
    if min(len(first), len(second)) < SKETCH_SIZE:  # too little text to tell
        return False
    sample = sorted({*first, *second})[:SKETCH_SIZE]
    return len(set(sample).intersection(first, second)) >= SAME_TEXT * SKETCH_SIZE


def folded(text: str) -> str:
    """The text in lower case, without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)).casefold()
