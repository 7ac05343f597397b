"""Text for the terminal, which a name from a file must not steer."""

from collections.abc import Iterable, Sequence


def printable(line: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in line)


def paragraphs(blocks: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)
