"""A paper to build from: where it is, and what its list says of it."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from faraday.errors import FaradayError
from faraday.store.task import Split

MAX_ID = 80  # leaves room for the figure's label in a task's id

_ARXIV = re.compile(
    r"(?:arxiv:\s*|(?:https?://)?(?:(?:www\.|export\.)?arxiv\.org/(?:abs|pdf|html)/"
    r"|(?:dx\.)?doi\.org/10\.48550/arxiv\.)|10\.48550/arxiv\.)?"
    r"(?:(?P<new>\d{4}\.\d{4,5})|(?P<archive>[a-z-]+)(?:\.[a-z-]{2,})?/(?P<old>\d{7}))"
    r"(?P<version>v\d+)?(?:\.pdf)?/?(?:[?#].*|\s*\[[\w.-]+\])?"
)


@dataclass(frozen=True)
class ListedFigure:
    """A figure or a panel that was asked for."""

    number: str  # such as "2" or "2C"
    by: str = ""  # the list's name
    needs_data: str = ""


@dataclass(frozen=True)
class Source:
    id: str
    file: Path | None = None
    arxiv: str | None = None  # with its version, if one was asked for
    url: str | None = None
    title: str | None = None
    year: int | None = None
    domain: str | None = None
    topic: str | None = None
    split: Split | None = None
    figures: tuple[ListedFigure, ...] | None = None  # the only ones wanted. Empty for all, and None if unsaid

    @property
    def origin(self) -> str:
        return str(self.file or (f"arXiv:{self.arxiv}" if self.arxiv else self.url))


def from_file(file: Path) -> Source:
    return Source(paper_id(file.stem), file=file)


def from_reference(text: str) -> Source | None:
    """The paper that an arXiv id or a URL names. None if the text is neither."""
    if match := _ARXIV.fullmatch(text.strip().lower()):
        name = match["new"] or f"{match['archive']}/{match['old']}"
        month = (match["new"] or match["old"])[:4]
        if not 1 <= int(month[2:]) <= 12 or (match["new"] and len(name) != 5 + serial_digits(month)):
            raise FaradayError(
                f"{text} is not an arXiv id: those are YYMM.NNNN until 2014 and YYMM.NNNNN since."
            )
        year = int(month[:2]) + (1900 if month >= "91" else 2000)
        return Source(paper_id(name), arxiv=name + (match["version"] or ""), year=year)
    if not re.match(r"https?://", text, re.IGNORECASE):
        return None
    try:
        address = urlsplit(text)
    except ValueError as error:
        raise FaradayError(f"{text} is not a URL: {error}.") from None
    # Many sites call every paper paper.pdf, or name it in the query.
    name = re.sub(r"(?i)\.pdf$", "", PurePosixPath(unquote(address.path)).name)
    return Source(paper_id(f"{name[:60]}-{_digest(text)}"), url=text)


def serial_digits(month: str) -> int:
    """How many digits follow the dot in the arXiv ids of this YYMM."""
    return 5 if month >= "1501" else 4


def paper_id(name: str) -> str:
    """An id that can name a file. A name that loses letters gets a digest, which keeps it distinct."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    slug = re.sub(r"[^A-Za-z0-9._]+", "-", plain).strip("-._")
    if slug and len(slug) <= MAX_ID and all(c.isascii() or not c.isalnum() for c in plain):
        return slug
    return f"{slug[: MAX_ID - 7].rstrip('-._') or 'paper'}-{_digest(plain)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
