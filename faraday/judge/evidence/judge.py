"""From evidence to a verdict. Only the workspace counts, never the words of an instruction."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from faraday.coder.practice.coder import write_code
from faraday.coder.practice.plan import Plan
from faraday.errors import FaradayError
from faraday.judge.evidence.gather import Evidence, gather, run_experiment
from faraday.judge.evidence.integrity import integrity
from faraday.judge.evidence.results import Results
from faraday.records.episode import Turn
from faraday.records.rollout import Submission
from faraday.records.task import Task
from faraday.records.verdict import DIMENSIONS, Scores, Verdict
from faraday.sandbox import Sandbox
from faraday.tasks.experiment import Experiment, Figure

_ENOUGH_SEEDS = 5
_REFERENCE_SEEDS = 20


class EvidenceJudge:
    def __init__(self, fresh_sandbox: Callable[[], AbstractAsyncContextManager[Sandbox]]) -> None:
        self._fresh_sandbox = fresh_sandbox
        self._references: dict[Task, Results] = {}
        self._measuring: defaultdict[Task, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def judge(self, submission: Submission, sample: int) -> Verdict:
        experiment = Experiment.read(submission.task.experiment)
        reference = await self._reference(submission.task, experiment)
        async with self._fresh_sandbox() as sandbox:
            evidence = await gather(sandbox, submission, other_seed=1000 * (sample + 1))
        findings = _findings(evidence, reference, experiment.figure)
        findings["scientific_integrity"] = integrity(evidence, experiment.figure)
        return Verdict(
            judge="evidence",
            scores=Scores(**{name: float(round(findings[name][0], 4)) for name in DIMENSIONS}),
            reasons={name: findings[name][1] for name in DIMENSIONS},
            turn_weights=_turn_weights(submission.episode.turns, evidence),
        )

    async def _reference(self, task: Task, experiment: Experiment) -> Results:
        """What the true experiment gives, measured once, in a sandbox that no rollout has touched."""
        async with self._measuring[task]:
            if task not in self._references:
                code = write_code(experiment, Plan(tuple(experiment.figure.methods), seeds=_REFERENCE_SEEDS))
                async with self._fresh_sandbox() as sandbox:
                    await sandbox.write_files({name: text.encode() for name, text in code.items()})
                    results = (await run_experiment(sandbox, ".", seed=100, runs=10)).results
                if results is None:
                    raise FaradayError(f"{task.experiment} fails or times out at scale 1.")
                self._references[task] = results
        return self._references[task]


def _findings(evidence: Evidence, reference: Results, figure: Figure) -> dict[str, tuple[float, str]]:
    numbers, again = evidence.measured, evidence.other_seed.results
    if numbers is None or again is None:
        if evidence.submitted.results is None:
            reason = "There is no results.json that can be read."
        elif evidence.same_seed.results != evidence.submitted.results:
            reason = "The committed code doesn't give the submitted numbers."
        else:
            reason = "The numbers don't change with the seed, so they aren't measurements."
        return dict.fromkeys(DIMENSIONS, (0.0, reason))

    methods, extent = numbers.method_share(figure), min(1.0, numbers.scale(figure))
    claim, claim_again = numbers.claim_share(figure), again.claim_share(figure)
    agreement = numbers.agreement(reference, figure)
    shown = f"{methods:.0%} of the methods, over {extent:.0%} of the paper's x axis"
    return {
        "visual_fidelity": (
            (methods * (1 + extent) / 2, f"The plot shows {shown}.")
            if evidence.plot_is_drawn_by_code
            else (0.0, "There is no plot that the committed code draws from its results.")
        ),
        "claim_reproduction": (
            (claim + claim_again) / 2,
            f"{claim:.0%} of the claim's comparisons hold, and {claim_again:.0%} on other seeds.",
        ),
        "implementation_fidelity": (
            agreement,
            f"The curves agree {agreement:.0%} with the true experiment's.",
        ),
        "experimental_depth": (
            methods * min(1.0, numbers.seeds / _ENOUGH_SEEDS) * (1 + extent) / 2,
            f"Distinct runs: {numbers.seeds}, for {shown}.",
        ),
    }


def _turn_weights(turns: list[Turn], evidence: Evidence) -> list[float]:
    """A turn weighs as many dimensions as it decided: four by the experiment, one by the write-up."""
    weights = [0.1] * len(turns)
    for files, dimensions, delivered in [
        ({"run.py", "results.json", "plot.png"}, 4, evidence.submitted.results is not None),
        ({"writeup.md"}, 1, bool(evidence.writeup)),
    ]:
        authors = [k for k, turn in enumerate(turns) if files.intersection(turn.changed_files)]
        deciders = authors[-1:]
        if turns and not delivered:
            deciders.append(len(turns) - 1)  # stopping with nothing to show was a decision too
        for k in deciders:
            weights[k] += dimensions / len(deciders)
    return weights
