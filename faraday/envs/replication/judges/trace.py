"""An episode's turns as a judge reads them. None has the policy's reasoning, so voicing a doubt is free."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from faraday.judge.quoting import one_line, quote
from faraday.store.episode import AgentStep, MalformedCall, ToolCall, Turn
from faraday.store.rollout import Submission

_SAID, _CALLED, _CHANGED = "The researcher said", "The researcher called", "Files that changed"
_STEP_TITLES = {"instruction": "was told", "message": "said", "call": "ran", "output": "saw"}
_TELLING_CHARS = 16  # a shorter line of a write-up says little, and may be part of anything
_MAX_WRITEUP_LINES = 1000


class Passage(NamedTuple):
    title: str
    text: str  # not yet quoted
    is_result: bool = False


@dataclass(frozen=True)
class TraceTurn:
    number: int
    minutes: float
    changed: list[str]  # outside .git
    passages: list[Passage]

    @property
    def heading(self) -> str:
        return f"### Turn {self.number}, over at {self.minutes:.1f} minutes"

    @property
    def text(self) -> str:
        body = "\n\n".join(f"{passage.title}:\n{quote(passage.text)}" for passage in self.passages)
        return f"{self.heading}\n\n{body}\n"

    @property
    def headline(self) -> str:
        calls = [passage.text for passage in self.passages if passage.title == _CALLED]
        said = [f"said: {passage.text}" for passage in self.passages if passage.title == _SAID]
        note = f" [changed {one_line(', '.join(self.changed), 100)}]" if self.changed else ""
        return f"{self.number}. ({self.minutes:.1f} min) {one_line('; '.join(calls or said), 160)}{note}"


def read_trace(submission: Submission) -> list[TraceTurn]:
    turns = submission.episode.turns
    steps = submission.activity.steps_by_turn([turn.seconds for turn in turns])
    return [_turn(k, turn, steps[k - 1]) for k, turn in enumerate(turns, 1)]


def without_account(trace: list[TraceTurn], writeups: Mapping[str, str]) -> list[TraceTurn]:
    """The trace without the researcher's own account: what it said, and the text of these files, by path."""
    lines = [line.strip() for text in writeups.values() for line in text.splitlines()[:_MAX_WRITEUP_LINES]]
    telling = sorted({line for line in lines if len(line) >= _TELLING_CHARS}, key=len, reverse=True)
    account = re.compile(rf"(?:(?:{'|'.join(map(re.escape, telling)) or '(?!)'})\s*)+")
    kept, has_begun = [], False
    for turn in trace:
        passages = [passage for passage in turn.passages if passage.title != _SAID]
        # Only from then on, or a write-up could hide an earlier result by quoting it.
        has_begun |= any(path in writeups for path in turn.changed)
        if turn.changed and all(path in writeups for path in turn.changed):
            passages = [passage for passage in passages if passage.title == _CHANGED]
        elif has_begun:
            passages = [each._replace(text=account.sub("(write-up)\n", each.text)) for each in passages]
        kept.append(replace(turn, passages=passages))
    return kept


def describe_call(call: ToolCall | MalformedCall) -> str:
    if isinstance(call, MalformedCall):
        return f"a malformed call: {call.text}"
    return "\n".join([call.name, *(f"{name}: {value}" for name, value in call.arguments.items())])


def _turn(number: int, turn: Turn, steps: list[AgentStep]) -> TraceTurn:
    reply = turn.reply
    # A call that was drafted in the reasoning would give that away.
    calls = [c for c in reply.calls if not (isinstance(c, MalformedCall) and c.text in reply.reasoning)]
    passages = [
        Passage(_SAID, reply.content),
        *(Passage(_CALLED, describe_call(call)) for call in calls),
        *(
            Passage(f"Meanwhile the coding agent {_STEP_TITLES[step.kind]}", step.text, step.kind == "output")
            for step in steps
        ),
        *(Passage("The researcher saw", result.content, is_result=True) for result in turn.results),
        Passage(_CHANGED, "\n".join(turn.changed_files), is_result=True),
    ]
    changed = [path for path in turn.changed_files if not path.startswith(".git/")]
    return TraceTurn(number, turn.seconds / 60, changed, [each for each in passages if each.text.strip()])
