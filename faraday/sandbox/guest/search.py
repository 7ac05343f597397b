"""Searches files for a regular expression. It runs in a process of its own."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

from .files import open_text, shown
from .wire import Refusal
from .workspace import is_clutter, walk


def print_matches(pattern: str, path: str, include: str | None, limit: int) -> None:
    if limit < 1:
        raise Refusal("limit must be at least 1.")
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise Refusal(f"The pattern is not a valid regular expression: {error}.") from None
    matches = _in_folder(expression, path, include) if os.path.isdir(path) else _in_file(expression, path)
    lines = list(islice(matches, limit + 1))
    if len(lines) > limit:
        lines[-1] = f"[More than {limit} matches. Narrow the search or raise the limit.]"
    with open(1, "w", encoding="utf-8", errors="replace", closefd=False) as output:
        output.write("\n".join(lines) or "[No matches.]")


def _in_folder(expression: re.Pattern[str], folder: str, include: str | None) -> Iterator[str]:
    glob = (include or "*").removeprefix("**/")
    for path, status in walk(folder, is_clutter):
        if stat.S_ISREG(status.st_mode) and fnmatchcase(f"/{path}", f"*/{glob}"):
            with suppress(OSError, Refusal):
                yield from _in_file(expression, path)


def _in_file(expression: re.Pattern[str], path: str) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if expression.search(line.decode(errors="replace").rstrip("\r\n")):
                yield f"{path}:{number}:{shown(line)}"
