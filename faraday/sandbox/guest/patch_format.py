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

from .ranking import is_code
from .wire import Refusal

_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:(.*)")
_MOVE = "*** Move to:"
_END_OF_FILE = "*** End of File"
_MARKER = re.compile(r"@@( .*)?|\*\*\* (End of File|Move to:.*)|\\ No newline at end of file")
_BYTE_ORDER_MARK = "\ufeff"
_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
    | dict.fromkeys(range(0x2018, 0x201C), "'")
    | dict.fromkeys(range(0x201C, 0x2020), '"')
    | dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd")  # Bytes that aren't UTF-8, as read_file shows them.
)
# A looser match is tried only when no stricter one exists in the part of the file that is searched.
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
    """The text of a new file. Plus signs are optional, so a body that reads two ways is refused."""
    lines = _without_blank_end(section.body)
    while lines and _MARKER.fullmatch(lines[-1].rstrip()):
        lines = _without_blank_end(lines[:-1])
    if lines and lines[0].startswith("@@") and _MARKER.fullmatch(lines[0].rstrip()):
        lines = lines[1:]
    written = [line for line in lines if line.strip()]
    plus = [line for line in written if line.startswith("+")]
    doubtful = [line for line in written if _MARKER.fullmatch(line.rstrip())]
    if not plus or (plus[0] != written[0] and _are_bullets(section.path, plus)):
        pass
    elif plus[0] == written[0] or all(line.startswith("+") for line in lines[1:]):
        doubtful += [line for line in written[1:] if line[0] in " -"]
        lines = [line.removeprefix("+") for line in lines]
    elif is_code(section.path) or 2 * len(plus) >= len(written):
        doubtful += [line for line in written if not line.startswith("+")]
    if doubtful:
        raise Refusal(
            f"Start every line of the new file {section.path} with '+'. This one lacks it: {doubtful[0]}"
        )
    return "".join(f"{line}\n" for line in lines)


def _are_bullets(path: str, lines: list[str]) -> bool:
    return not is_code(path) and all(re.match(r"\+ \S", line) for line in lines)


def updated(section: Section, text: str) -> str:
    """The text after the section's hunks. The lines that they don't change keep their bytes."""
    hunks = _hunks(section)
    if not hunks:
        if not section.move_to:
            raise Refusal(f"The update of {section.path} is empty.")
        return text
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    text = text.removeprefix(mark)
    # Beside line feeds, a lone carriage return is more often a part of a line than its end.
    if "\n" in text:
        try:
            return mark + _apply(section.path, hunks, re.split(r"(\r?\n)", text))
        except Refusal:
            if not re.search(r"\r(?!\n)", text):
                raise
    return mark + _apply(section.path, hunks, re.split(r"(\r\n?|\n)", text))


def _apply(path: str, hunks: list[_Hunk], pieces: list[str]) -> str:
    """Apply the hunks. `pieces` are the file's lines and their ends, in turn."""
    old, ends = pieces[::2], [*pieces[1::2], ""]
    if not old[-1]:
        del old[-1], ends[-1]

    def end_near(index: int) -> str:
        return next(filter(None, reversed(ends[max(index - 1, 0) : index + 1])), "\n")

    new: list[tuple[str, str]] = []
    appended: list[tuple[str, str]] = []
    copied = 0
    for hunk in hunks:
        start = _locate(path, old, hunk, copied)
        if start is None:
            appended += [(line[1:], end_near(len(old) - 1)) for line in hunk.lines]
            continue
        new += zip(old[copied:start], ends[copied:start], strict=True)
        copied = start
        for line in hunk.lines:
            if line.startswith("+"):
                new.append((line[1:], end_near(max(copied - 1, 0))))
                continue
            if not line.startswith("-"):
                new.append((old[copied], ends[copied]))  # The file's own spelling: a match may be loose.
            copied += 1
    new += [*zip(old[copied:], ends[copied:], strict=True), *appended]
    # A last line without an end gets one only when lines now follow it.
    body = "".join(line + (end or end_near(len(old) - 1)) for line, end in new[:-1])
    return body + "".join(new[-1]) if new else ""


def _locate(path: str, lines: list[str], hunk: _Hunk, start: int) -> int | None:
    """Where the hunk's first line goes, at or after `start`. None if it is to be appended to the file."""
    anchor = None
    for text in hunk.anchors:
        anchor = _find_under(path, lines, [text], start, anchor)
        start = anchor + 1
    expected = [line[1:] for line in hunk.lines if not line.startswith("+")]
    if not expected:
        if anchor is None or hunk.at_end:
            return None
        if _block_end(lines, anchor) > start:
            raise Refusal(
                f"In {path}, where under '{lines[anchor].strip()}' do the new lines go? "
                "Give the line before or after them as context, starting with ' '."
            )
        return start
    if hunk.at_end:
        found = _find(lines, expected, max(start, len(lines) - len(expected)), len(lines))
        if found is None:
            raise _not_found(expected, f"at the end of {path}")
    else:
        repeats_anchor = anchor is not None and expected[0].strip() == lines[anchor].strip()
        found = _find_under(path, lines, expected, start - repeats_anchor, anchor)
    _check_indentation(path, hunk, lines[found : found + len(expected)])
    return found


def _find_under(path: str, lines: list[str], expected: list[str], start: int, anchor: int | None) -> int:
    """Where the expected lines start. If an anchor opens a block, they may not start inside another."""
    if anchor is None or (end := _block_end(lines, anchor)) == anchor + 1:
        found, where = _find(lines, expected, start, len(lines)), f"in {path}"
    else:
        found, where = _find(lines, expected, start, end), f"under '{lines[anchor].strip()}' in {path}"
        # As in a diff of git's, an anchor may be only the last heading before lines of its own level.
        if found is None and (later := _find(lines, expected, end, len(lines))) is not None:
            first = next(filter(str.strip, lines[later : later + len(expected)]), "")
            found = later if len(_indent(first)) <= len(_indent(lines[anchor])) else None
    if found is None:
        raise _not_found(expected, where)
    return found


def _block_end(lines: list[str], heading: int) -> int:
    """The index after the last line that is indented under this one."""
    end, level, in_string = heading + 1, len(_indent(lines[heading])), False
    for index in range(heading + 1, len(lines)):
        text = lines[index].strip()
        if in_string or (text and len(_indent(lines[index])) > level):
            end = index + 1
            in_string ^= (text.count('"""') + text.count("'''")) % 2 == 1
        elif text and not text.startswith((")", "]", "{", "#", "//")):  # a long signature's end, or a comment
            break
    return end


def _check_indentation(path: str, hunk: _Hunk, matched: list[str]) -> None:
    """Refuses a hunk whose old lines are indented unlike the file's, since its new lines would be too.

    New lines are trusted if they start at the level of the lines that they replace.
    """
    actual = iter(matched)
    is_shifted, is_trusted = False, True
    replaced: str | None = None  # the first line that the current change removes
    is_adding = False
    for line in hunk.lines:
        if line.startswith("+"):
            if line[1:].strip() and not is_adding:
                is_trusted &= replaced is not None and _indent(line[1:]) == _indent(replaced)
                is_adding = True
            continue
        real = next(actual)
        # A line of context that only lacks its marker is not shifted.
        is_shifted |= bool(real.strip()) and _indent(line[1:]) != _indent(real) and line != real
        if is_adding or not line.startswith("-"):
            replaced, is_adding = None, False
        if line.startswith("-") and replaced is None and real.strip():
            replaced = real
    if is_shifted and not is_trusted:
        raise Refusal(
            f"The hunk's indentation is not that of {path}. Write it again for these lines:\n"
            + "\n".join(matched)
        )


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _hunks(section: Section) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in section.body:
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(_Hunk())
            if line[2:].strip():
                hunks[-1].anchors.append(line[2:].removeprefix(" ").removeprefix(_BYTE_ORDER_MARK))
        elif line.rstrip() == _END_OF_FILE:
            hunks[-1].at_end = True
        elif line[:1] in ("", " ", "+", "-"):
            hunks[-1].lines.append(line[:1] + line[1:].removeprefix(_BYTE_ORDER_MARK))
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


def _find(lines: list[str], expected: list[str], start: int, end: int) -> int | None:
    """The strictest and then earliest match that starts from `start` and before `end`."""
    searched = lines[start : end + len(expected) - 1]
    for tolerate in _TOLERANCES:
        haystack, needle = ("\n".join(["", *map(tolerate, part), ""]) for part in (searched, expected))
        if (index := haystack.find(needle)) >= 0:
            return start + haystack.count("\n", 0, index)
    return None


def _not_found(expected: list[str], where: str) -> Refusal:
    return Refusal(f"Could not find these lines {where}:\n" + "\n".join(expected))
