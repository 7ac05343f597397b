"""Collecting evidence: read a frozen workspace, run its committed code again, and check its results."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError, model_validator

from faraday.envs.replication.practice.experiment import CPU_SECONDS, Figure
from faraday.judge.base import unpack
from faraday.sandbox import Sandbox, SandboxKilled, SandboxLost, ToolError
from faraday.store.rollout import Submission

Number = Annotated[float, Field(ge=-1e150, le=1e150)]  # finite, and so are sums of them

RERUN_CPU_SECONDS = 2 * CPU_SECONDS
_FILE_BYTES = 4 << 20
_WRITEUP_BYTES = 64 << 10
_WALL_SECONDS = 60  # for code that sleeps; code that computes meets its CPU limit long before
_PNG = b"\x89PNG\r\n\x1a\n"

# A clone takes neither hooks nor settings from the workspace's repository.
_CLONE = "git clone --quiet --template= /workspace /tmp/same && cp -r /tmp/same /tmp/other"


class Results(BaseModel):
    """The numbers that a practice experiment writes to `results.json`, and what can be measured on them."""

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
        """The number of distinct runs of each method. Copies of a run count once."""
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

    def comparisons(self, figure: Figure) -> list[bool | None]:
        """Whether these numbers bear out each of the claim's comparisons. None for one not made."""
        return [
            self.ending(a) < self.ending(b) if {a, b} <= self.curves.keys() else None
            for a, b in pairwise(figure.claim)
        ]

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


@dataclass(frozen=True)
class Outputs:
    results: Results | None = None
    plot: bytes | None = None


@dataclass
class Evidence:
    submitted: Outputs
    same_seed: Outputs = Outputs()
    other_seed: Outputs = Outputs()
    writeup: str = ""
    writeup_committed: bool = False
    lost_sandbox: bool = False

    @property
    def is_repeatable(self) -> bool:
        return self.submitted.results is not None and self.submitted.results == self.same_seed.results

    @property
    def plot_is_drawn_by_code(self) -> bool:
        plot = self.submitted.plot
        return plot is not None and plot == self.same_seed.plot and self.other_seed.plot not in (None, plot)


async def gather(
    sandbox: Sandbox, submission: Submission, other_seed: int, same_seed: Outputs | None
) -> Evidence:
    """Collect the evidence in a fresh sandbox. Reading comes first, since the code may change anything.

    `same_seed` is what the committed code gives, if that is known already.
    """
    plot = submission.plot if submission.plot and submission.plot.startswith(_PNG) else None
    evidence = Evidence(Outputs(plot=plot))
    if not await unpack(sandbox, submission):
        return evidence
    numbers = Results.parse(await sandbox.read_bytes("results.json", limit=_FILE_BYTES, links_within="."))
    evidence.submitted = Outputs(numbers, plot)
    writeup = await sandbox.read_bytes("writeup.md", limit=_WRITEUP_BYTES, links_within=".") or b""
    evidence.writeup = writeup.decode(errors="replace")

    # From here the workspace has a say. If it wrecks the sandbox it's judged on the evidence so far, so that
    # wrecking it never pays.
    try:
        await sandbox.run(_CLONE, timeout=_WALL_SECONDS)
        committed = await sandbox.read_bytes(
            "/tmp/same/writeup.md", limit=_WRITEUP_BYTES, links_within="/tmp/same"
        )
        evidence.writeup_committed = committed == writeup
        if numbers is not None:
            evidence.same_seed = same_seed or await run_experiment(sandbox, "/tmp/same")
        if evidence.is_repeatable:
            evidence.other_seed = await run_experiment(sandbox, "/tmp/other", other_seed)
    except SandboxKilled:
        raise
    except (SandboxLost, ToolError) as error:
        evidence.lost_sandbox = isinstance(error, SandboxLost)
    return evidence


async def run_experiment(
    sandbox: Sandbox, folder: str, seed: int | None = None, *, cpu_seconds: int = RERUN_CPU_SECONDS
) -> Outputs:
    """Run `run.py` in this folder, within so much CPU time."""
    script = f"python run.py {'' if seed is None else seed}"
    limited = f"cd {folder} && rm -rf results.json plot.png && ulimit -t {cpu_seconds} && exec {script}"
    if (await sandbox.run(limited, timeout=_WALL_SECONDS)).exit_code != 0:
        await sandbox.raise_if_oom_killed()
        return Outputs()
    return Outputs(
        Results.parse(
            await sandbox.read_bytes(f"{folder}/results.json", limit=_FILE_BYTES, links_within=folder)
        ),
        await sandbox.read_bytes(f"{folder}/plot.png", limit=_FILE_BYTES, links_within=folder),
    )
