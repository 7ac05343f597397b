"""The host's side of the practice coder: it turns an instruction into the script that carries it out."""

from importlib.resources import files
from string import Template
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from faraday.coder.protocol import Coder
from faraday.config.settings import Settings
from faraday.envs.replication.practice.experiment import CPU_SECONDS, Experiment, experiment_file
from faraday.envs.replication.practice.plan import Plan, least_plan, revise
from faraday.envs.replication.task import FigureTask
from faraday.gateway.server import Handler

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

_MOCK_UP = Template("""\
from report import report

X = $x
curves = {name: [[rank + 1 / (i + 1) for i in range(len(X))]] for rank, name in enumerate($names, 1)}
report(X, curves, **$axes)
""")


class _Request(BaseModel):
    prompt: str = Field(max_length=_MAX_PROMPT_CHARS)
    earlier: list[Annotated[str, Field(max_length=_MAX_PROMPT_CHARS)]] = []  # the sandbox keeps them


class PracticeCoder(Coder):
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


def write_code(experiment: Experiment, plan: Plan) -> dict[str, str]:
    """`python run.py [FIRST_SEED]` then writes results.json and plot.png."""
    figure = experiment.figure
    methods = tuple(figure.methods) if plan.mock_up else plan.methods
    axes = figure.model_dump(include={"x_label", "y_label", "log_y"})
    axes["labels"] = {method: figure.methods[method] for method in methods}
    if plan.mock_up:
        script = _MOCK_UP.substitute(x=figure.x_values(1), names=methods, axes=axes)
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
