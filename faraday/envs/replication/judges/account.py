"""Cutting the researcher's own account from a trace, for the pass that marks only the work.

Only words are cut. Every command stays, and so does every result that doesn't repeat those words.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from faraday.envs.replication.judges.trace import SAID, STEP_TITLES, Passage, TraceTurn

_CUT = "(held back)\n"
_TELLING_CHARS = 16  # a shorter line says little, and may be part of anything
_MAX_LINES = 2000

_FILE = r"[\w./]*\b(?:writeup|readme)\.md"
_QUOTED = r"""(?:'[^']*'|"(?:[^"\\$`]|\\.)*")+"""  # in which a shell runs nothing
_HERE = r"""<<-? ?['"]?(?P<end>\w+)['"]?"""
_BODY = r".*\n(?P<words>(?s:.*?))^\s*(?P=end)\b"
_WRITING = [
    rf"\b(?:cat ?>>?|tee(?: -a)?) ?{_FILE} ?{_HERE}{_BODY}",
    rf"\bcat ?{_HERE} ?>>? ?{_FILE}{_BODY}",
    rf"\b(?:echo|printf)(?: -\w+)? (?P<words>{_QUOTED}(?: {_QUOTED})*) ?>>? ?{_FILE}",
    rf"\*\*\* (?:Add|Update) File: {_FILE}\n(?P<words>(?:[-+ @].*\n)*)",
    rf"\bgit commit(?: -[\w-]+)* -\w*m ?(?P<words>{_QUOTED})",
]
# In a turn that changed nothing but the write-up, that is what the coder was told about.
_INSTRUCTING = rf"\bcoding_agent\.py(?: --\w+)* (?P<words>{_QUOTED})"
_TALK = (STEP_TITLES["instruction"], STEP_TITLES["message"])


def without_account(trace: list[TraceTurn], writeups: Mapping[str, str]) -> list[TraceTurn]:
    """The trace without what the researcher said, its commit messages, and these files' texts."""
    final = _lines("\n".join(writeups.values()))
    account: list[str] = []
    earlier = ""  # all that is kept so far. An account can't hide any of it by quoting it
    turns = []
    for turn in trace:
        written = [path in writeups for path in turn.changed]
        is_only_writing = bool(written) and all(written)
        passages = []
        for passage in (passage for passage in turn.passages if passage.title != SAID):
            if not passage.is_result:
                passage, words = _without_words(passage, is_only_writing)
                # There are more ways to write a file than we know.
                lines = _lines(words) + [line for line in final if any(written) and line in passage.text]
                account += [line for line in lines if line not in earlier][: _MAX_LINES - len(account)]
            passages.append(passage._replace(text=_without_lines(passage.text, account)))
            earlier += passages[-1].text
        turns.append(replace(turn, passages=passages))
    return turns


def _without_words(passage: Passage, is_only_writing: bool) -> tuple[Passage, str]:
    """A command or message without the words that it writes down, and those words."""
    if is_only_writing and passage.title in _TALK:
        return passage._replace(text=_CUT), passage.text
    text, cut = passage.text, []
    for pattern in [*_WRITING, *[_INSTRUCTING] * is_only_writing]:
        for found in reversed(list(re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE))):
            cut.append(found["words"])
            text = text[: found.start("words")] + _CUT + text[found.end("words") :]
    return passage._replace(text=text), "\n".join(cut)


def _lines(text: str) -> list[str]:
    bare = (line.strip("'\"+ \t") for line in text.splitlines())
    return list(dict.fromkeys(line for line in bare if len(line) >= _TELLING_CHARS))[:_MAX_LINES]


def _without_lines(text: str, lines: list[str]) -> str:
    for line in sorted((line for line in lines if line in text), key=len, reverse=True):
        text = text.replace(line, _CUT)
    return re.sub(rf"(?:{re.escape(_CUT)}\s*)+", _CUT, text)  # or their number would tell its length
