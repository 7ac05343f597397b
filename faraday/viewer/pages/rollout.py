"""One rollout: its transcript with each turn's credit, and the verdicts that gave it that."""

import json
from bisect import bisect_right
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from faraday.errors import FaradayError
from faraday.store.episode import AgentStep, MalformedCall, ToolCall, Turn
from faraday.store.verdict import DIMENSIONS, Verdict
from faraday.viewer.credit import KINDS, credits, kind_of, length_of
from faraday.viewer.groups import is_trained_on
from faraday.viewer.pages.workspace import open_workspace
from faraday.viewer.site import Missing, Subject
from faraday.viewer.stored import Place, Stored, read_stored_rollout, rollout_folder

_SHADES = (0.25, 0.6, 1.25, 2, 3.5)  # the credits at which a turn gets darker
_TEXT_CHARS, _CODER_CHARS = 12_000, 3000


@dataclass(frozen=True)
class Call:
    name: str
    text: str
    error: str | None = None


@dataclass(frozen=True)
class ShownTurn:
    turn: Turn
    kind: str
    length: int
    calls: list[Call]
    coder: list[AgentStep]
    credit: float | None
    weights: list[float]  # as each judge sample gave them

    @property
    def shade(self) -> int:
        return 0 if self.credit is None else bisect_right(_SHADES, self.credit)


def heading(subject: Subject, place: Place) -> dict[str, Any]:
    """What all of a rollout's pages begin with."""
    group = subject.index.group(place.step, place.task, subject.source.settings)
    if (row := next((row for row in group if row.place == place), None)) is None:
        raise Missing("There is no such rollout.")
    return {"place": place, "row": row, "group": group}


def rollout_page(subject: Subject, place: Place, *, is_whole: bool) -> dict[str, Any]:
    source, settings, values = subject.source, subject.source.settings, heading(subject, place)
    rollout = read_stored_rollout(source, place)
    others = [row.reward for row in values["group"] if row.place != place and row.reward is not None]
    try:
        folder, files = rollout_folder(source, place), open_workspace(source, place).files
        later = {name: folder.read_verdicts(name) for name in folder.scorings()}
    except FaradayError as error:
        files, later, values["fault"] = {}, {}, str(error)
    rubric = source.inside(source.run.rubric(place.task))
    shares = credits(rollout, settings.advantage) if rollout.verdicts else None
    return (
        {"fault": None}
        | values
        | transcript(rollout, shares, is_whole=is_whole)
        | {
            "baseline": fmean(others) if others else None,
            "rule": settings.advantage,
            "is_training": is_trained_on(source, place.step),
            "is_trained": place.step.number <= len(source.history()),
            "scorings": {
                name: verdicts for name, verdicts in ({"": rollout.verdicts} | later).items() if verdicts
            },
            "dimensions": DIMENSIONS,
            "reasons": _reasons,
            "kept": files.keys(),
            "writeup": files["writeup.md"].decode(errors="replace") if "writeup.md" in files else None,
            "rubric": rubric.read_text(errors="replace") if rubric.is_file() else None,
            "caption": subject.figures.caption(place.task),
            "has_gold": subject.figures.has_gold(place.task),
        }
    )


def transcript(rollout: Stored, shares: list[float] | None, *, is_whole: bool) -> dict[str, Any]:
    return {
        "rollout": rollout,
        "turns": _turns(rollout, shares),
        "chars": None if is_whole else _TEXT_CHARS,
        "coder_chars": None if is_whole else _CODER_CHARS,
    }


def _turns(rollout: Stored, shares: list[float] | None) -> list[ShownTurn]:
    steps = rollout.activity.steps_by_turn([turn.seconds for turn in rollout.turns])
    return [
        ShownTurn(
            turn,
            KINDS[kind_of(turn)],
            length_of(turn),
            list(map(_call, turn.reply.calls)),
            steps[k],
            shares[k] if shares else None,
            [verdict.turn_weights[k] for verdict in rollout.verdicts],
        )
        for k, turn in enumerate(rollout.turns)
    ]


def _reasons(verdicts: list[Verdict], dimension: str) -> dict[str, list[int]]:
    """Each with the numbers of the samples that gave it."""
    given: dict[str, list[int]] = {}
    for number, verdict in enumerate(verdicts, 1):
        if reason := verdict.reasons.get(dimension):
            given.setdefault(reason, []).append(number)
    return given


def _call(call: ToolCall | MalformedCall) -> Call:
    if isinstance(call, MalformedCall):
        return Call("malformed", call.text, call.error)
    texts = {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in call.arguments.items()
    }
    if len(texts) == 1:
        return Call(call.name, *texts.values())
    return Call(call.name, "\n".join(f"{name}: {text}" for name, text in texts.items()))
