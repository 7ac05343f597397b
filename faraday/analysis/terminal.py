"""Text for the terminal, without the control characters that a name from a file may hold."""

from collections.abc import Iterable, Sequence


def printable(line: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in line)


def paragraphs(blocks: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)
