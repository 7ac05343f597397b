"""Text for the terminal, without the control characters that a name from a file may hold."""

from collections.abc import Iterable, Sequence


def printable(line: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in line)


def paragraphs(blocks: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def columns(rows: Sequence[Sequence[str]], *, numbers: bool = False) -> list[str]:
    """The lines of a table. With `numbers`, every column but the first is aligned to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    align = str.rjust if numbers else str.ljust
    return ["  ".join([name.ljust(first), *map(align, cells, widths)]).rstrip() for name, *cells in rows]
