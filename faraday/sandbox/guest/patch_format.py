"""The Codex patch format, as pure functions of text.

*** Begin Patch
*** Add File: notes.md
+A first line.
*** Update File: run.py
*** Move to: experiment.py
@@ def main():
-    seeds = 1
+    seeds = 20
*** Delete File: old.py
*** End Patch
"""

import re
from collections.abc import Callable

from .wire import Refusal

_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:(.*)")
_MOVE = "*** Move to:"
_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
    | dict.fromkeys(range(0x2018, 0x201C), "'")
    | dict.fromkeys(range(0x201C, 0x2020), '"')
    | dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " ")
)
# A looser match is tried only when no stricter one exists anywhere.
_TOLERANCES: list[Callable[[str], str]] = [
    str,
    str.rstrip,
    str.strip,
    lambda line: line.translate(_PLAIN_PUNCTUATION).strip(),
]


class Section:
    """What a patch does to one file."""

    def __init__(self, action: str, path: str) -> None:
        if not path:
            raise Refusal(f"'*** {action} File:' needs a path.")
        self.action = action
        self.path = path
        self.move_to: str | None = None
        self.body: list[str] = []


class _Hunk:
    def __init__(self) -> None:
        self.anchors: list[str] = []
        self.lines: list[str] = []
        self.at_end = False


def parse(patch: str) -> list[Section]:
    lines = patch.strip().replace("\r\n", "\n").split("\n")
    if lines[0] in ("<<EOF", "<<'EOF'", '<<"EOF"') and lines[-1] == "EOF" and len(lines) > 2:
        lines = lines[1:-1]
    if lines[0].strip() != "*** Begin Patch":
        raise Refusal("A patch must start with the line '*** Begin Patch'.")
    if lines[-1].strip() != "*** End Patch":
        raise Refusal("A patch must end with the line '*** End Patch'.")
    sections: list[Section] = []
    for line in lines[1:-1]:
        last = sections[-1] if sections else None
        # Within an update, a leading space marks a line of the file, whatever follows it.
        if header := _HEADER.match(line if last and last.action == "Update" else line.lstrip()):
            sections.append(Section(header[1], header[2].strip()))
        elif line.rstrip() in ("*** Begin Patch", "*** End Patch"):
            raise Refusal(f"'{line}' is in the middle of the patch. Put all files in one patch.")
        elif last and last.action == "Update" and not last.body and line.startswith(_MOVE):
            last.move_to = line.removeprefix(_MOVE).strip()
        elif last and last.action != "Delete":
            last.body.append(line)
        elif line.strip():
            raise Refusal(
                f"Expected '*** Add File: ', '*** Update File: ' or '*** Delete File: ', not: {line}"
            )
    if not sections:
        raise Refusal("The patch changes no file.")
    return sections


def added(section: Section) -> str:
    lines = _without_blank_end(section.body)
    # The first line decides, so that a file given without markers keeps the plus signs that it has.
    if next(filter(None, lines), "").startswith("+"):
        lines = [line.removeprefix("+") for line in lines]
    return "".join(f"{line}\n" for line in lines)


def updated(section: Section, text: str) -> str:
    hunks = _hunks(section)
    if not hunks:
        if not section.move_to:
            raise Refusal(f"The update of {section.path} is empty.")
        return text
    newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
    old = text.removesuffix(newline).split(newline) if text else []
    new: list[str] = []
    appended: list[str] = []
    copied = 0
    for hunk in hunks:
        start = copied
        for anchor in hunk.anchors:
            start = _find(section.path, old, [anchor], start, at_end=False) + 1
        expected = [line[1:] for line in hunk.lines if not line.startswith("+")]
        if not expected:  # As in Codex, lines with no context go at the end, even after an @@ line.
            appended += [line[1:] for line in hunk.lines]
            continue
        start = _find(section.path, old, expected, start, hunk.at_end)
        new += old[copied:start]
        copied = start
        for line in hunk.lines:
            if line.startswith("+"):
                new.append(line[1:])
                continue
            if not line.startswith("-"):
                new.append(old[copied])  # The file's own spelling, since the match may have been loose.
            copied += 1
    return "".join(line + newline for line in new + old[copied:] + appended)


def _hunks(section: Section) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in section.body:
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(_Hunk())
            if line[2:].strip():
                hunks[-1].anchors.append(line[2:].removeprefix(" "))
        elif line.rstrip() == "*** End of File":
            hunks[-1].at_end = True
        elif line[:1] in ("", " ", "+", "-"):
            hunks[-1].lines.append(line)
        else:
            raise Refusal(
                f"In the update of {section.path}, a line must start with ' ', '+', '-' or '@@': {line}"
            )
    for hunk in hunks:
        hunk.lines = _without_blank_end(hunk.lines)
    return [hunk for hunk in hunks if hunk.lines]


def _without_blank_end(lines: list[str]) -> list[str]:
    """Empty lines before the next marker only set it apart."""
    end = len(lines)
    while end and not lines[end - 1]:
        end -= 1
    return lines[:end]


def _find(path: str, lines: list[str], expected: list[str], start: int, at_end: bool) -> int:
    if at_end:
        start = max(start, len(lines) - len(expected))
    for tolerate in _TOLERANCES:
        haystack, needle = ("\n".join(["", *map(tolerate, part), ""]) for part in (lines[start:], expected))
        if (index := haystack.find(needle)) >= 0:
            return start + haystack.count("\n", 0, index)
    where = "at the end of" if at_end else "in"
    raise Refusal(f"Could not find these lines {where} {path}:\n" + "\n".join(expected))
