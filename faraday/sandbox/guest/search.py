"""Searches files for a regular expression. It runs in a process of its own."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from .files import open_text, shown
from .wire import Refusal
from .workspace import is_clutter, walk

_GLOB_TOKEN = re.compile(r"\*\*/|\*\*|\[[!^]?.[^]]*\]|\\?.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": ".*", "?": "."}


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
    glob = _compile_glob(include or "*")
    for path, entry in walk(folder, is_clutter):
        if entry.is_file(follow_symlinks=False) and glob.fullmatch(os.path.abspath(path)):
            with suppress(OSError, Refusal):
                yield from _in_file(expression, path)


def _compile_glob(glob: str) -> re.Pattern[str]:
    """An expression for the absolute paths that end in a match of this glob. A `*` crosses folders too."""
    parts, braces = [], 0
    for token in _GLOB_TOKEN.findall(glob.removeprefix("./").removeprefix("/")):
        if token == "{":
            parts.append("(?:")
            braces += 1
        elif braces and token in (",", "}"):
            parts.append("|" if token == "," else ")")
            braces -= token == "}"
        elif token.startswith("[") and len(token) > 1:
            members = re.sub(r"[][\\&~|]", r"\\\g<0>", token[1:-1])
            parts.append(f"[{re.sub('^!', '^', members)}]")
        else:
            parts.append(_WILDCARDS.get(token) or re.escape(token.removeprefix("\\") or token))
    try:
        return re.compile(f".*/(?:{''.join(parts)})", re.DOTALL)
    except re.error:
        raise Refusal(f"include is not a valid glob, such as *.py or src/**/*.{{py,md}}: {glob}") from None


def _in_file(expression: re.Pattern[str], path: str) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if expression.search(line.decode(errors="replace").rstrip("\r\n")):
                yield f"{path}:{number}:{shown(line)}"
