"""A rollout's evidence as one text of bounded length: the code and the commands whole, and nothing twice."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from faraday.envs.replication.judges.judge_input import WRITEUP_CHARS, JudgeInput
from faraday.judge.quoting import one_line, quote, shorten
from faraday.sandbox.guest.ranking import is_code

_RESULT_CHARS = 500  # the least of a command's output that still shows how it went
_DATA_CHARS = 4000  # of a results file or log: enough to see what it holds
_MAX_DATA_FILES = 60
_PAPER_SHARE = 1 / 8  # of the room, which the paper keeps however long the trace is
_REPEAT_LINES, _REPEAT_CHARS = 4, 200  # a shorter repeat is easier to read than a reference to it
# Our mark of a quotation, the coder's time stamp, and a patch's mark of a new line.
_MARKS = re.compile(r"\d*\| (\[\d+s\] (> |\$ |agent: )?)?\+?")


class Packed(NamedTuple):
    text: str
    fits: bool  # whether it has all the code and commands, and both ends of every result


class _Piece(NamedTuple):
    heading: str
    text: str = ""
    least: int | None = None  # how much of the text must be shown. By default all


class _Shown:
    """The runs of lines that the judge has been shown, and where."""

    def __init__(self) -> None:
        self._whole: dict[tuple[str, ...], str] = {}
        self._maybe_cut: dict[tuple[str, ...], str] = {}

    def add(self, quoted: str, place: str, *, is_whole: bool) -> str:
        places = self._whole if is_whole else self._maybe_cut
        for run in _runs(quoted.splitlines()):
            places.setdefault(run, place)
        return quoted

    def without_repeats(self, quoted: str, place: str, *, is_whole: bool) -> str:
        """The text, with each repeat cut to its first line and a reference.

        What must be whole refers only to what is, or a command could hide in the middle of a long result.
        """
        lines = quoted.splitlines()
        sources: list[str | None] = [None] * len(lines)
        for start, run in enumerate(_runs(lines)):
            if source := self._whole.get(run) or (None if is_whole else self._maybe_cut.get(run)):
                sources[start : start + len(run)] = [source] * len(run)
        self.add(quoted, place, is_whole=is_whole)
        kept = []
        for source, pairs in groupby(zip(sources, lines, strict=True), key=lambda pair: pair[0]):
            first, *rest = (line for _, line in pairs)
            is_cut = source and sum(map(len, rest)) >= _REPEAT_CHARS
            kept += [first, f"[{len(rest):,} more lines, as in {source}.]"] if is_cut else [first, *rest]
        return "\n".join(kept)


def _runs(lines: list[str]) -> list[tuple[str, ...]]:
    bare = [line[mark.end() :].strip() if (mark := _MARKS.match(line)) else line for line in lines]
    return list(zip(*(bare[start:] for start in range(_REPEAT_LINES)), strict=False))


def pack(judge_input: JudgeInput, chars: int) -> Packed:
    """About `chars` of evidence. What must be whole is served first, and the rest share what is left."""
    sections = _sections(judge_input, chars)
    room = max(0, chars - sum(len(piece.heading) for section in sections for piece in section))
    needs = [[len(piece.text[: piece.least]) for piece in section] for section in sections]
    served = _divide(needs, room)
    lacking = [
        [len(piece.text) - given for piece, given in zip(*pair, strict=True)]
        for pair in zip(sections, served, strict=True)
    ]
    extra = _divide(lacking, room - sum(map(sum, served)))
    texts = [
        f"{piece.heading}\n{shorten(piece.text, given + more)}".strip()
        for section in zip(sections, served, extra, strict=True)
        for piece, given, more in zip(*section, strict=True)
    ]
    return Packed("\n\n".join(texts), fits=served == needs)


def _sections(judge_input: JudgeInput, chars: int) -> list[list[_Piece]]:
    shown, files = _Shown(), judge_input.files

    def piece(heading: str, quoted: str, place: str, least: int | None = None) -> _Piece:
        return _Piece(heading, shown.without_repeats(quoted, place, is_whole=least is None), least)

    code = [_Piece("## Its code")] + [
        _Piece(f"### {one_line(path)}\n", shown.add(files[path], f"the file {one_line(path)}", is_whole=True))
        for path in filter(is_code, files)
    ]
    summary = [_Piece("", shown.add(judge_input.summary, "the task or the write-up above", is_whole=True))]
    if len(files.get("writeup.md", "")) > WRITEUP_CHARS:
        summary.append(
            piece("## Its write-up, with what we cut above\n", files["writeup.md"], "the write-up")
        )
    paper = piece("## The paper\n", quote(judge_input.paper), "the paper", int(_PAPER_SHARE * chars))
    trace = [_Piece("## Its trace")]
    for turn in judge_input.trace:
        trace += [_Piece(turn.heading)] + [
            piece(f"{title}:", quote(text), f"turn {turn.number}", _RESULT_CHARS if is_result else None)
            for title, text, is_result in turn.passages
        ]
    others = [path for path in files if not is_code(path) and path != "writeup.md"]
    data = [_Piece(f"## Its other files, up to {_MAX_DATA_FILES}")] + [
        piece(f"### {one_line(path)}\n", shorten(files[path], _DATA_CHARS), f"the file {one_line(path)}", 0)
        for path in others[:_MAX_DATA_FILES]
    ]
    history = piece("## Its git history\n", judge_input.history, "its history", 0)
    network = _Piece("## Its network log\n", judge_input.network, _RESULT_CHARS)
    return [summary, code, trace, data, [history], [network], [paper]]


def _divide(wants: list[list[int]], total: int) -> list[list[int]]:
    """Share `total` among the sections, and then within each. A flood takes no room from another's share."""
    return list(map(_shares, wants, _shares(list(map(sum, wants)), total)))


def _shares(wants: Sequence[int], total: int) -> list[int]:
    """Divide `total` equally, and give what the smaller wants leave over to the rest."""
    shares = [0] * len(wants)
    for served, i in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[i] = min(wants[i], total // (len(wants) - served))
        total -= shares[i]
    return shares
