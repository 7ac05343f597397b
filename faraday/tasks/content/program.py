"""The instructions of one page or form."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pikepdf
from pikepdf import ContentStreamInlineImage, ContentStreamInstruction, Dictionary, Object, Operator

Instruction = ContentStreamInstruction | ContentStreamInlineImage

PATH_SEGMENTS = frozenset({"m", "l", "c", "v", "y", "h", "re"})
STROKES = frozenset({"S", "s", "B", "B*", "b", "b*"})
PATH_ENDS = STROKES | {"f", "F", "f*", "n"}
CLIPS = frozenset({"W", "W*"})
TEXT_MOVES = frozenset({"Td", "TD", "Tm", "T*"})
INLINE_IMAGE = "INLINE IMAGE"


def instruction(operator: str, *operands: Any) -> ContentStreamInstruction:
    return ContentStreamInstruction(list(operands), Operator(operator))


def fingerprint(stream: Object) -> str:
    """Names a stream by its content, since a paper may embed one graphic twice and saving may compress it."""
    try:
        content = stream.read_bytes()
    except pikepdf.PdfError:  # an image format, such as JPEG, that saving leaves as it is
        content = stream.read_raw_bytes()
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, eq=False)
class Program:
    pdf: pikepdf.Pdf
    owner: Object  # the page or the form
    resources: Object
    instructions: list[Instruction]

    @classmethod
    def parse(cls, pdf: pikepdf.Pdf, owner: Object, inherited: Object | None = None) -> Self:
        """Every way to show text becomes TJ, so that the rest of the code has one to handle."""
        instructions: list[Instruction] = []
        for step in pikepdf.parse_content_stream(owner):
            operator = str(step.operator)
            if operator not in ("Tj", "'", '"'):
                instructions.append(step)
                continue
            *spacing, string = step.operands
            instructions += [instruction(*pair) for pair in zip(("Tw", "Tc"), spacing, strict=False)]
            if operator != "Tj":
                instructions.append(instruction("T*"))
            instructions.append(instruction("TJ", pikepdf.Array([string])))
        resources = owner.get("/Resources", Dictionary() if inherited is None else inherited)
        return cls(pdf, owner, resources, instructions)

    @cached_property
    def operators(self) -> list[str]:
        return [str(step.operator) for step in self.instructions]

    @cached_property
    def source(self) -> str:
        """Empty for a page, whose instructions nothing else can call."""
        return fingerprint(self.owner) if isinstance(self.owner, pikepdf.Stream) else ""

    def operands(self, index: int) -> list[Any]:
        return list(self.instructions[index].operands)

    def resource(self, category: str, name: Object) -> Object | None:
        return self.resources.get(category, Dictionary()).get(str(name))
