"""A practice task's experiment. The host only parses it; it runs nowhere but in a sandbox.

An experiment is a Python file with a `FIGURE` literal and, for each method, a function `(rng, x) -> y`.
"""

import ast
import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from faraday import shipped
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError

POINTS = 24  # along the x axis, at any scale
CPU_SECONDS = 2  # what one run of an experiment may use, all methods and seeds together


def experiment_file(task: FigureTask) -> Path:
    """A task's experiment, or an unrelated one to rehearse on if it has none."""
    return task.experiment if task.experiment.is_file() else shipped.EXPERIMENTS / "rehearsal.py"


class Figure(BaseModel):
    """What the figure shows and claims."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    x_label: str
    y_label: str
    x_range: tuple[int, int]  # at scale 1, the paper's
    log_y: bool = False
    methods: dict[str, str] = Field(min_length=2)  # function name to legend label, the paper's subject first
    claim: list[str] = Field(min_length=2)  # methods from the lowest curve to the highest, where they end

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not set(self.claim) <= set(self.methods) or len(set(self.claim)) < len(self.claim):
            raise ValueError("claim must list different names from methods")
        if not 1 <= self.x_range[0] < self.x_range[1]:
            raise ValueError("x_range must rise, from 1 or more")
        return self

    def x_values(self, scale: float) -> list[int]:
        """Whole numbers along the x axis. The scale stretches the axis, and with it the work."""
        start, stop = self.x_range
        span = max(1, (stop - start) * scale)
        return sorted({round(start + span * i / (POINTS - 1)) for i in range(POINTS)})


@dataclass(frozen=True)
class Experiment:
    figure: Figure
    statements: tuple[ast.stmt, ...]  # all but the docstring and FIGURE

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            module = ast.parse(path.read_bytes(), filename=str(path))
            body = module.body[1:] if ast.get_docstring(module) else module.body
            literals = [
                s for s in body if isinstance(s, ast.Assign) and ast.unparse(s.targets[0]) == "FIGURE"
            ]
            if len(literals) != 1:
                raise ValueError("it must assign FIGURE once")
            figure = Figure.model_validate(ast.literal_eval(literals[0].value))
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, ('FIGURE', *e['loc'])))}: {e['msg']}" for e in error.errors()
            )
            raise FaradayError(f"{path} is not a practice experiment: {faults}") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise FaradayError(f"{path} is not a practice experiment: {error}") from None
        if missing := figure.methods.keys() - {s.name for s in body if isinstance(s, ast.FunctionDef)}:
            raise FaradayError(f"{path} has no function for the method {', '.join(sorted(missing))}.")
        statements = tuple(s for s in body if s is not literals[0])
        _check_self_contained(path, statements, {"FIGURE", *figure.methods})
        return cls(figure, statements)

    def code_for(self, methods: Collection[str]) -> str:
        """The code that these methods need, without the claim, the comments or the other methods."""
        others = self.figure.methods.keys() - set(methods)
        kept = [s for s in self.statements if not (isinstance(s, ast.FunctionDef) and s.name in others)]
        module = copy.deepcopy(ast.Module(kept, type_ignores=[]))
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
                node.body = node.body[1:] or [ast.Pass()]
        return ast.unparse(module)


def _check_self_contained(path: Path, statements: Iterable[ast.stmt], left_out: set[str]) -> None:
    """Refuse code that uses names which the script leaves out. The policy would be blamed for the error."""
    for statement in statements:
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        if used := [name for name in names if name.id in left_out - local]:
            raise FaradayError(
                f"{path}, line {used[0].lineno}, uses {used[0].id}, which the coder's script may leave out. "
                "Move what it needs to a constant or a helper."
            )
