"""A table in a CSV file, as people type it and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from faraday.errors import FaradayError

MAX_BYTES = 20_000_000
HEADER_WITHIN = 50  # rows that are not empty

_Line = tuple[int, list[str]]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # one for each wanted column that the table has, stripped and maybe empty


def read_table(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    *,
    required: Collection[str] = (),
    plain_list: str | None = None,
) -> list[Row]:
    """The rows below the header, without empty rows, `# ` comments and repeats of the header.

    `columns` gives each wanted column the headings it may have, best first. Case, spaces, punctuation and
    a remark in brackets don't count in a heading. A file of one column and no header is read as the column
    `plain_list`, if that is given.
    """
    text = _text(path)
    tables = [_lines(path, text, separator) for separator in ",;\t|"]
    # The header is the row that names the most columns, under the separator that lets it.
    places, header, below = max(
        (
            (_places(cells, columns), cells, lines[i + 1 :])
            for lines in tables
            for i, (_, cells) in enumerate(lines[:HEADER_WITHIN])
        ),
        key=lambda candidate: len(candidate[0]),
        default=({}, [], []),
    )
    if not places:
        if plain_list and not any(any(cells[1:]) for lines in tables for _, cells in _uncommented(lines)):
            return [Row(line, {plain_list: cells[0]}) for line, cells in _uncommented(tables[0])]
        raise FaradayError(f"{path} has no header row. Add one that names its columns: {', '.join(columns)}.")
    if missing := [name for name in required if name not in places]:
        raise FaradayError(
            f"{path} has no column named {' or '.join(missing)}. Its header has {', '.join(header)}."
        )
    for same in places.values():
        if len(same) > 1:
            raise FaradayError(f"{path} has {len(same)} columns named {header[same[0]]}. Keep one.")

    rows = []
    for line, cells in _uncommented(below):
        if any(cells[len(header) :]):
            raise FaradayError(
                f"{path}, line {line}: it has more cells than the header. Quote a cell that has a comma."
            )
        if cells != header:
            padded = cells + [""] * len(header)
            rows.append(Row(line, {name: padded[i] for name, (i,) in places.items()}))
    return rows


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FaradayError(f"{path} is over the limit of {MAX_BYTES / 1e6:.0f} MB for a table.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FaradayError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise FaradayError(f"Can't read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise FaradayError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".')
    if not text.strip():
        raise FaradayError(f"{path} is empty.")
    return text


def _lines(path: Path, text: str, separator: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines, line, odd_quotes = [], 1, text.count('"') % 2
    try:
        for cells in reader:
            if any(cells := [_unwrapped(cell) for cell in cells]):
                lines.append((line, cells))
            if odd_quotes and reader.line_num > line:  # it would swallow the rows below it
                raise csv.Error("a cell runs over the line's end")
            line = reader.line_num + 1
    except csv.Error as error:
        raise FaradayError(f"{path}, line {line}: {error}. Is a quotation mark left open?") from None
    return lines


def _uncommented(lines: list[_Line]) -> list[_Line]:
    return [(line, cells) for line, cells in lines if not cells[0].startswith(("# ", "```"))]


def _unwrapped(cell: str) -> str:
    """The cell without the ="…" or apostrophe that keeps a spreadsheet from reading a number or formula."""
    return re.sub(r"""^="(.*)"$|^'([\d=+@-].*)""", lambda m: m[1] or m[2] or "", cell.strip())


def _places(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """Where each column's best heading stands."""
    headings, places = [_plain(cell) for cell in header], dict[str, list[int]]()
    for name, known in columns.items():
        if best := next((heading for heading in map(_plain, known) if heading in headings), None):
            places[name] = [i for i, heading in enumerate(headings) if heading == best]
    return places


def _plain(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading).lower()
