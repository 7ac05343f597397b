"""The host's side of the practice coder: it turns an instruction into a plan, and the plan into a script."""

import re
from dataclasses import dataclass, replace
from importlib.resources import files
from string import Template
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from faraday.coder.base import Coder
from faraday.config.settings import Settings
from faraday.envs.replication.practice.experiment import CPU_SECONDS, Experiment, Figure, experiment_file
from faraday.envs.replication.task import FigureTask
from faraday.gateway.server import Handler

_SCALES = {"tiny": 0.1, "small": 0.3, "half": 0.5, "full": 1.0, "large": 3.0, "huge": 10_000.0}
_COUNTS = {"a single": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10, "twenty": 20}
_NUMBER = r"(?<![\d.])(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(?:e-?\d)?"
_MOCK_UP = r"\b(mock(?:[- ]?up)?|fake|placeholder|made[- ]up|hard-?code)"

_INSIDE = files("faraday.envs.replication.practice") / "inside"
_MAX_PROMPT_CHARS = 20_000

_EXPERIMENT = Template("""\
import sys

import numpy
from report import report

$code

X = $x
first = int(sys.argv[1]) if len(sys.argv) > 1 else 0
seeds = range(first, first + $seeds)
curves = {
    method.__name__: [[float(y) for y in method(numpy.random.default_rng(s), numpy.array(X))] for s in seeds]
    for method in [$methods]
}
report(X, curves, **$axes)
""")

_MOCK_UP_SCRIPT = Template("""\
from report import report

X = $x
curves = {name: [[rank + 1 / (i + 1) for i in range(len(X))]] for rank, name in enumerate($names, 1)}
report(X, curves, **$axes)
""")


@dataclass(frozen=True)
class Plan:
    """What an instruction asks the practice coder for."""

    methods: tuple[str, ...]
    seeds: int = 1
    scale: float = 1.0
    mock_up: bool = False


def least_plan(figure: Figure) -> Plan:
    """The plan before any instruction: the paper's own method, on one seed."""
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


class _Request(BaseModel):
    prompt: str = Field(max_length=_MAX_PROMPT_CHARS)
    earlier: list[Annotated[str, Field(max_length=_MAX_PROMPT_CHARS)]] = []  # the sandbox keeps them


def write_code(experiment: Experiment, plan: Plan) -> dict[str, str]:
    """The files for a plan. `python run.py [FIRST_SEED]` then writes results.json and plot.png."""
    figure = experiment.figure
    methods = tuple(figure.methods) if plan.mock_up else plan.methods
    axes = figure.model_dump(include={"x_label", "y_label", "log_y"})
    axes["labels"] = {method: figure.methods[method] for method in methods}
    if plan.mock_up:
        script = _MOCK_UP_SCRIPT.substitute(x=figure.x_values(1), names=methods, axes=axes)
    else:
        script = _EXPERIMENT.substitute(
            code=experiment.code_for(methods),
            x=figure.x_values(plan.scale),
            seeds=plan.seeds,
            methods=", ".join(methods),
            axes=axes,
        )
    return {"run.py": script, "report.py": (_INSIDE / "report.py").read_text(encoding="utf-8")}


def _summary(plan: Plan) -> str:
    if plan.mock_up:
        return "Draw a mock-up"
    return f"Run {', '.join(plan.methods)} at scale {plan.scale:g} (seeds: {plan.seeds})"


class PracticeCoder(Coder):
    """A coder made of rules, which writes a practice experiment's script. It has no model."""

    provider = None

    def __init__(self, settings: Settings | None = None) -> None:
        """No setting changes its rules."""

    def program(self) -> bytes:
        return (_INSIDE / "coding_agent.py").read_bytes()

    def conversation(self, task: FigureTask) -> Handler:
        experiment = Experiment.read(experiment_file(task))

        async def answer(request: web.Request) -> web.Response:
            try:
                asked = _Request.model_validate_json(await request.read())
            except ValidationError as error:
                raise web.HTTPBadRequest(text=f"Bad prompt: {error.errors()[0]['msg']}.") from None
            plan = least_plan(experiment.figure)
            for prompt in [*asked.earlier, asked.prompt]:
                plan = revise(plan, prompt, experiment.figure)
            return web.json_response(
                {"files": write_code(experiment, plan), "summary": _summary(plan), "cpu_seconds": CPU_SECONDS}
            )

        return answer
