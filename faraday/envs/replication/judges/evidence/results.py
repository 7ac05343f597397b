"""The numbers that a practice experiment writes to `results.json`, and what can be measured on them."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError, model_validator

from faraday.envs.replication.practice.experiment import Figure

Number = Annotated[float, Field(ge=-1e150, le=1e150)]  # finite, and so are sums of them


class Results(BaseModel):
    x: list[Number] = Field(min_length=2)
    curves: dict[str, list[list[Number]]] = Field(min_length=1)  # for each method, one curve a seed

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if any(a >= b for a, b in pairwise(self.x)):
            raise ValueError("x must rise")
        if not all(runs and all(len(run) == len(self.x) for run in runs) for runs in self.curves.values()):
            raise ValueError("every curve needs one value for each x")
        return self

    @classmethod
    def parse(cls, data: bytes | None) -> Self | None:
        try:
            return cls.model_validate_json(data or b"")
        except ValidationError:
            return None

    @property
    def seeds(self) -> int:
        """Copies of a run count once."""
        return min(len(set(map(tuple, runs))) for runs in self.curves.values())

    def mean(self, method: str) -> NDArray[np.float64]:
        return np.asarray(np.mean(self.curves[method], axis=0))

    def ending(self, method: str) -> float:
        """Where a method's curve ends: its mean over the last quarter of the points."""
        return float(self.mean(method)[-max(1, len(self.x) // 4) :].mean())

    def method_share(self, figure: Figure) -> float:
        return len(self.curves.keys() & figure.methods.keys()) / len(figure.methods)

    def scale(self, figure: Figure) -> float:
        return (self.x[-1] - self.x[0]) / (figure.x_range[1] - figure.x_range[0])

    def claim_share(self, figure: Figure) -> float:
        """The share of the claim's comparisons that these numbers bear out."""
        pairs = list(pairwise(figure.claim))
        held = [{a, b} <= self.curves.keys() and self.ending(a) < self.ending(b) for a, b in pairs]
        return sum(held) / len(pairs)

    def agreement(self, reference: "Results", figure: Figure) -> float:
        """How closely the figure's methods follow the true experiment. A missing method counts 0.

        A curve gets 0 when its mean distance from the truth is a quarter of the plot's height.
        """

        def heights(results: Results, method: str) -> NDArray[np.float64]:
            mean = results.mean(method)
            return np.log10(mean.clip(min=1e-300)) if figure.log_y else mean

        truth = {method: heights(reference, method) for method in figure.methods}
        tolerance = float(np.ptp(list(truth.values()))) / 4 or 1.0
        x = np.array(reference.x)
        shared = (x >= self.x[0]) & (x <= self.x[-1])
        total = 0.0
        for method in truth.keys() & self.curves.keys() if shared.any() else ():
            distance = np.abs(np.interp(x, self.x, heights(self, method)) - truth[method])[shared].mean()
            total += max(0.0, 1 - float(distance) / tolerance)
        return total / len(truth)
