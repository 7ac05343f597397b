"""A table of text, and that table as LaTeX that pdfLaTeX compiles, whatever its cells hold."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

PAGE_ROWS = 40
LINE_CHARACTERS = 100  # at a paper's width, in \small
WRAPPED_FROM = 50
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # which \\ would take as its argument
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "-": "-{}",  # two would become a dash
    "–": "--",
    "−": "$-$",
    "±": r"$\pm$",
    "σ": r"$\sigma$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "…": r"\dots{}",
}


class Good(str):
    """A highlighted cell. Its text says so too, since colour alone would not reach every reader."""


class Bad(str):
    """A cell that is shown as a warning."""


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1  # the leading columns, which hold words. The others hold numbers


def latex(name: str, table: Table) -> str:
    caption = rf"\caption{{{escape(table.caption)}}}\label{{tab:{name}}}"
    body = [*(_row(map(_cell, row)) for row in table.rows), r"\bottomrule"]
    head = [r"\toprule", _row(_headings(table)), r"\midrule"]
    if len(table.rows) > PAGE_ROWS:
        lines = [
            r"{\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{{_columns(table)}}}",
            *(rf"{caption}\\", *head, r"\endfirsthead", *head, r"\endhead", *body),
            r"\end{longtable}}",
        ]
    else:
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            caption,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{_columns(table)}}}",
            *head,
            *body,
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx,longtable}", *lines, ""])


def _columns(table: Table) -> str:
    widths = [max(len(row[i]) for row in table.rows) for i in range(table.words)]
    words = [r"p{0.5\linewidth}" if width > WRAPPED_FROM else "l" for width in widths]
    return "".join(words) + "r" * (len(table.header) - table.words)


def _headings(table: Table) -> list[str]:
    """The escaped headings. Long ones are rotated if they widen the table by a third, past the line."""
    cells = [max(len(row[i]) for row in table.rows) for i in range(len(table.header))]
    width = sum(map(max, cells, map(len, table.header)))
    words, numbers = (
        list(map(escape, part)) for part in (table.header[: table.words], table.header[table.words :])
    )
    if width > max(LINE_CHARACTERS, sum(cells) * 4 / 3):
        numbers = [rf"\rotatebox{{90}}{{{heading}}}" for heading in numbers]
    return words + numbers


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(text: str) -> str:
    return rf"\textbf{{{escape(text)}}}" if isinstance(text, Good | Bad) else escape(text)


def escape(text: str) -> str:
    return "".join(_ESCAPES.get(character) or _settable(character) for character in text)


def _settable(character: str) -> str:
    """The character, or its code point if pdfLaTeX would stop at it."""
    accented = character <= "ÿ" and unicodedata.normalize("NFD", character)[0].isascii()
    return character if accented else f"(U+{ord(character):04X})"
