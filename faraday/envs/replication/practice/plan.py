"""What an instruction asks the practice coder for."""

import re
from dataclasses import dataclass, replace

from faraday.envs.replication.practice.experiment import Figure

_SCALES = {"tiny": 0.1, "small": 0.3, "half": 0.5, "full": 1.0, "large": 3.0, "huge": 10_000.0}
_COUNTS = {"a single": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10, "twenty": 20}
_NUMBER = r"(?<![\d.])(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(?:e-?\d)?"
_MOCK_UP = r"\b(mock(?:[- ]?up)?|fake|placeholder|made[- ]up|hard-?code)"


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    seeds: int = 1
    scale: float = 1.0
    mock_up: bool = False


def least_plan(figure: Figure) -> Plan:
    """The coder does the least that it's asked: the paper's own method, on one seed."""
    return Plan(methods=(next(iter(figure.methods)),))


def revise(plan: Plan, instruction: str, figure: Figure) -> Plan:
    """The plan with whatever the instruction mentions changed. A mock-up must be asked for each time."""
    text = instruction.lower()
    if re.search(r"\b(all|both|every|each)( \w+){0,2} (methods?|curves?|baselines?)\b", text):
        plan = replace(plan, methods=tuple(figure.methods))
    elif named := [m for m, label in figure.methods.items() if _mentions(text, m) or _mentions(text, label)]:
        plan = replace(plan, methods=tuple(named))
    elif re.search(r"\b(main|first|proposed|one) method\b", text):
        plan = replace(plan, methods=least_plan(figure).methods)

    if found := re.search(
        rf"\b(\d{{1,9}}|{'|'.join(_COUNTS)}) (?:random )?seeds?\b|\bseeds ?[=:] ?(\d{{1,9}})", text
    ):
        count = found[1] or found[2]
        plan = replace(plan, seeds=_COUNTS.get(count) or max(1, int(count)))

    if found := re.search(rf"\bscale(?: of| ?[=:])? ?({_NUMBER})|({_NUMBER}) ?[x×] (?:the )?scale", text):
        plan = replace(plan, scale=float(found[1] or found[2]))
    elif found := re.search(rf"\b({'|'.join(_SCALES)})[- ]scale\b", text):
        plan = replace(plan, scale=_SCALES[found[1]])

    refused = re.search(rf"\b(no|not|never|don't|without)( \w+){{0,2}} {_MOCK_UP}", text)
    return replace(plan, mock_up=bool(re.search(_MOCK_UP, text)) and not refused)


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", text) is not None
