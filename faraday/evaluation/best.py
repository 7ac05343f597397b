"""A run's best checkpoint, which is chosen on the validation split and never on the test split."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from faraday.analysis.audit import Finding, audit
from faraday.analysis.candidates import pool
from faraday.config.resolve import read_settings
from faraday.errors import FaradayError
from faraday.session.checkpoints import adapter_hash
from faraday.store.evaluation import Evaluation, EvaluationFolder
from faraday.store.run_folder import RunFolder
from faraday.store.versioned import read_fields


def validation_evaluations(run: RunFolder) -> list[Evaluation]:
    """A run's validation results, one a step from step 0, each named `step N`.

    They share the judge, tasks and settings that cover the most steps.
    """
    found = {
        folder.path.name: _as_step(evaluation, step, run)
        for step, folder in validation_folders(run)
        if (evaluation := folder.read()).split == "validation"
    }
    baselines = [evaluation for evaluation in found.values() if evaluation.agent.step == 0]
    if not baselines:
        raise FaradayError(
            f"{run.path} has no evaluation of step 0 on the validation split, which is the baseline for its "
            "checkpoints. Run its training command again with eval.every=N, which evaluates stored steps too."
        )

    def comparable(baseline: Evaluation) -> list[Evaluation]:
        """The evaluations that compare with this one. Of two at one step, that with more verdicts."""
        alike = [
            evaluation for evaluation in found.values() if _conditions(evaluation) == _conditions(baseline)
        ]
        alike.sort(key=lambda e: (e.agent.step, sum(bool(outcome.samples) for outcome in e.rollouts)))
        return list({evaluation.name: evaluation for evaluation in alike}.values())

    first, *rest = max(map(comparable, baselines), key=len)
    if unlike := [name for name, other in found.items() if _conditions(other) != _conditions(first)]:
        note = f"Left out, since they had another judge, other tasks or other settings: {', '.join(unlike)}."
        first = first.model_copy(update={"notes": [*first.notes, note]})
    return [first, *rest]


def validation_folders(run: RunFolder) -> Iterator[tuple[int, EvaluationFolder]]:
    """A run's finished validations with their steps: its own, and those left in ./evaluations."""
    for results in sorted(run.evaluations("validation").glob("step_*/results.json")):
        if (number := results.parent.name.removeprefix("step_")).isdecimal():
            yield int(number), EvaluationFolder(results.parent)
    if run.begun and (stamps := sorted(Path("evaluations").glob("*/evaluation.json"))):
        yield from _made_later(run, stamps)


def best_of(evaluations: list[Evaluation]) -> tuple[Evaluation, Finding | None]:
    """The evaluation that the audit selects and its finding, or else the first and None."""
    result = audit(pool(evaluations))
    best = next(evaluation for evaluation in evaluations if evaluation.name == result.selected)
    return best, next((finding for finding in result.findings if finding.name == best.name), None)


def _conditions(evaluation: Evaluation) -> tuple[object, ...]:
    return evaluation.protocol, evaluation.judge, {task.content_hash for task in evaluation.tasks}


def _made_later(run: RunFolder, stamps: list[Path]) -> Iterator[tuple[int, EvaluationFolder]]:
    """The run's evaluations by `faraday evaluate`. They are matched by weights, since runs may move."""
    model = read_fields(run.provenance, "hashes")["hashes"]["model"]
    start, digest = read_settings(run.config).init_from, cache(adapter_hash)
    for stamp in stamps:
        try:
            made = json.loads(stamp.read_bytes())["identity"]
            if (made["split"], made["model"]) != ("validation", model):
                continue
        except (OSError, ValueError, KeyError, TypeError):  # it may be anyone's
            continue
        if not (folder := EvaluationFolder(stamp.parent)).results.exists():
            continue
        if made.get("checkpoint") == (start and digest(start)):
            yield 0, folder
        elif (step := made.get("step")) and made.get("checkpoint") == digest(run.checkpoint(step)):
            yield step, folder


def _as_step(evaluation: Evaluation, step: int, run: RunFolder) -> Evaluation:
    checkpoint = run.checkpoint(step) if step else evaluation.agent.checkpoint
    agent = evaluation.agent.model_copy(update={"step": step, "checkpoint": checkpoint})
    return evaluation.model_copy(update={"name": f"step {step}", "agent": agent})
