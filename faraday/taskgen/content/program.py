"""The instructions of one page or form, and a saved file's objects by content."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pikepdf
from pikepdf import ContentStreamInlineImage, Dictionary, Object

PATH_SEGMENTS = frozenset({"m", "l", "c", "v", "y", "h", "re"})
STROKES = frozenset({"S", "s", "B", "B*", "b", "b*"})
PATH_ENDS = STROKES | {"f", "F", "f*", "n"}
CLIPS = frozenset({"W", "W*"})
FILL_COLOURS = frozenset({"g", "rg", "k", "cs", "sc", "scn"})
STROKE_COLOURS = frozenset(map(str.upper, FILL_COLOURS))
TEXT_MOVES = frozenset({"Td", "TD", "Tm", "T*"})
INLINE_IMAGE = "INLINE IMAGE"

# qpdf writes every bracket inside a string with a backslash, so strings don't nest.
STRING = rb"\((?:\\.|[^\\)])*\)"
_ITEM = re.compile(STRING + rb"|<[0-9a-f]*>|[-+.\d]+")

_Key = tuple[int, int]
# Strings are matched too, so that nothing inside one is taken for a reference.
_REFERENCE = re.compile(STRING + rb"| (\d+) (\d+) R\b", re.DOTALL)
_NOT_DRAWN = ("/Parent", "/Annots", "/B", "/Thumb", "/AA")


def fingerprint(stream: Object) -> str:
    """Names a stream by its content, since a paper may embed one graphic twice and saving may compress it."""
    try:
        content = stream.read_bytes()
    except pikepdf.PdfError:  # an image format, such as JPEG, that saving leaves as it is
        content = stream.read_raw_bytes()
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, eq=False)
class Program:
    """The instructions of one page or form."""

    pdf: pikepdf.Pdf
    owner: Object  # the page or the form
    resources: Object
    instructions: list[bytes]  # as qpdf spells them, which is far quicker to read than its objects
    operators: list[str]

    @classmethod
    def parse(cls, pdf: pikepdf.Pdf, owner: Object, inherited: Object | None = None) -> Self:
        """Parse a content stream. Every way to show text becomes TJ, so there is only one to handle."""
        steps = pikepdf.parse_content_stream(owner)
        lines = pikepdf.unparse_content_stream(steps).split(b"\n")
        images = set()
        if len(lines) != len(steps):  # an inline image takes several lines
            lines = [pikepdf.unparse_content_stream([step]) for step in steps]
            images = {i for i, step in enumerate(steps) if isinstance(step, ContentStreamInlineImage)}
        instructions: list[bytes] = []
        operators: list[str] = []
        for index, line in enumerate(lines):
            operands, _, name = line.rpartition(b" ")
            operator = INLINE_IMAGE if index in images else name.decode("latin-1")
            if operator == '"':
                word, character, operands = operands.split(b" ", 2)
                instructions += [word + b" Tw", character + b" Tc"]
                operators += ["Tw", "Tc"]
            if operator in ("'", '"'):
                instructions.append(b"T*")
                operators.append("T*")
            shows = operator in ("Tj", "'", '"')
            instructions.append(b"[%s] TJ" % operands if shows else line)
            operators.append("TJ" if shows else operator)
        resources = owner.get("/Resources", Dictionary() if inherited is None else inherited)
        return cls(pdf, owner, resources, instructions, operators)

    @cached_property
    def source(self) -> str:
        """The form's fingerprint. It's empty for a page, whose instructions nothing else can call."""
        return fingerprint(self.owner) if isinstance(self.owner, pikepdf.Stream) else ""

    def items(self, index: int) -> list[bytes]:
        """The strings of a TJ instruction, and the numbers between them."""
        return _ITEM.findall(self.instructions[index])

    def resource(self, category: str, index: int) -> Object | None:
        """The resource that an instruction names."""
        name = Object.parse(self.instructions[index].partition(b" ")[0])
        return self.resources.get(category, Dictionary()).get(str(name))


def numbers(instruction: bytes) -> list[float]:
    return list(map(float, instruction.split()[:-1]))


def spelled(*values: float) -> bytes:
    """Numbers as PDF writes them, which is with no exponent."""
    return b" ".join((b"%.9f" % value).rstrip(b"0").rstrip(b".") for value in values)


class Objects:
    """Digests of a saved file's objects by content, to tell without rendering that a page is as it was.

    They don't depend on the numbers that a save gives the objects.
    """

    def __init__(self, pdf: pikepdf.Pdf) -> None:
        self._pdf = pdf
        self._read: dict[_Key, tuple[bytes, list[_Key]]] = {}

    def page_digest(self, page: pikepdf.Page) -> bytes:
        """A digest of all that a page can draw with. Equal digests mean equal pages, annotations aside."""
        entries = {key: value for key, value in page.obj.items() if key not in _NOT_DRAWN}
        if "/OCProperties" in self._pdf.Root:  # it says which layers show
            entries["/OCProperties"] = self._pdf.Root.OCProperties
        own, references = _split(Dictionary(entries).unparse())
        return self._with_all_reached(own, references)

    def stream_digest(self, stream: Object) -> bytes:
        return self._with_all_reached(b"", [stream.objgen])

    def _with_all_reached(self, own: bytes, references: Iterable[_Key]) -> bytes:
        digest, pending = hashlib.sha256(own), list(references)
        order: dict[_Key, int] = {}
        while pending:
            if (key := pending.pop()) in order:
                digest.update(b"seen %d;" % order[key])
                continue
            order[key] = len(order)
            if key not in self._read:
                self._read[key] = _describe(self._pdf.get_object(key))
            digest.update(self._read[key][0])
            pending += self._read[key][1]
        return digest.digest()


def _describe(item: object) -> tuple[bytes, list[_Key]]:
    if isinstance(item, pikepdf.Stream):
        # Saving writes a length in place where the original may refer to one.
        entries = re.sub(rb" /Length \d+( \d+ R)?", b"", item.stream_dict.unparse())
        own, references = _split(entries)
        return hashlib.sha256(own + item.read_raw_bytes()).digest(), references
    # pikepdf gives numbers, booleans and null as Python's own.
    return _split(item.unparse(resolved=True) if isinstance(item, Object) else repr(item).encode())


def _split(source: bytes) -> tuple[bytes, list[_Key]]:
    """A digest of an object's text without its references, and those references."""
    references: list[_Key] = []

    def take(match: re.Match[bytes]) -> bytes:
        if match[1] is None:
            return match[0]
        references.append((int(match[1]), int(match[2])))
        return b" R"

    return hashlib.sha256(_REFERENCE.sub(take, source)).digest(), references
