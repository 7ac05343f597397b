"""One evaluation: a checked copy of the evaluator in a sandbox that no agent has touched, and its output."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeGuard

from faraday.analysis.score_table import MAX_SCORE
from faraday.campaign.bridge import open_bridge, stand_in
from faraday.campaign.context import JobContext
from faraday.campaign.inside.wire import PROGRAM
from faraday.campaign.task import ResearchTask, sha256
from faraday.config.keys import flatten
from faraday.gateway.door import Door
from faraday.judge.quoting import one_line
from faraday.sandbox import CommandResult, SandboxError, SandboxKilled, SandboxLost, ToolError
from faraday.sandbox.closing import finish
from faraday.store.campaign import Evaluator, Result

MAX_BYTES = 4 << 20
_MAX_METRICS, _MAX_SLICES, _MAX_ITEMS = 100, 200, 20_000
_NAME_CHARS = 80

_RESULTS = "/workspace/results"
_ARGUMENTS = f"--program_path {PROGRAM} --results_dir {_RESULTS}"
_EVALUATE = f"mkdir {_RESULTS} && cd /evaluator && python evaluate.py {_ARGUMENTS}"
_KEPT_CHARS = 6000
_TRIES = 3


async def evaluate(
    context: JobContext, task: ResearchTask, evaluator: Evaluator, program: bytes, seed: int
) -> Result:
    """Run one of the task's evaluators on a program.

    A lost sandbox may be the host's doing, so it counts against the program only if it keeps happening.
    A kill from outside, or for the machine's lack of memory, never counts. On the last try it is raised.
    """
    for _ in range(_TRIES - 1):
        with suppress(SandboxError):
            result, is_lost = await _evaluate(context, task, evaluator, program, seed)
            if not is_lost:
                return result
    return (await _evaluate(context, task, evaluator, program, seed))[0]


async def _evaluate(
    context: JobContext, task: ResearchTask, evaluator: Evaluator, program: bytes, seed: int
) -> tuple[Result, bool]:
    sandboxes, contract = context.node.sandboxes, task.contract
    async with AsyncExitStack() as stack:

        async def as_program(source: bytes) -> Door:
            folder = await stack.enter_async_context(sandboxes.folder())
            (folder / Path(PROGRAM).name).write_bytes(source)
            return Door({str(Path(PROGRAM).parent): folder})

        common = await stack.enter_async_context(mounted(context, task, "public/", "/data"))
        common |= Door(env={"FARADAY_SEED": str(seed)})
        door, bridge = common | await as_program(program), None
        if contract.isolate:
            bridge = await stack.enter_async_context(open_bridge(sandboxes, door, context.gpu))
            door = common | await as_program(stand_in(contract.functions)) | bridge.door
        door |= await stack.enter_async_context(mounted(context, task, f"{evaluator}/", "/evaluator"))
        sandbox = await stack.enter_async_context(sandboxes.fresh(door, context.gpu))
        is_lost = False
        try:
            run = await sandbox.run(_EVALUATE, timeout=contract.seconds)
            await sandbox.raise_if_oom_killed()
            await sandbox.stop_processes()
            metrics, correct = [
                await sandbox.read_bytes(f"{_RESULTS}/{name}.json", limit=MAX_BYTES)
                for name in ("metrics", "correct")
            ]
        except SandboxKilled:
            raise
        except (SandboxLost, ToolError) as error:
            run, metrics, correct, is_lost = CommandResult(str(error), None, False, 0.0), None, None, True
        try:
            if bridge:
                await bridge.sandbox.raise_if_oom_killed()
            output = await bridge.output() if bridge else run.output
        except SandboxKilled:
            raise
        except (SandboxLost, ToolError) as error:
            output, is_lost = f"The program's sandbox was lost. {error}", True

    result = Result(
        evaluator=evaluator,
        evaluator_hash=task.digest(f"{evaluator}/"),
        program_hash=sha256(program),
        seed=seed,
        exit_code=None if run.timed_out else run.exit_code,
        fault=_failure(run, contract.seconds),
        seconds=round(run.seconds, 3),
        output=output[-_KEPT_CHARS:],
        log=run.output[-_KEPT_CHARS:],
    )
    return result if result.fault else read_metrics(result, metrics, correct), is_lost


@asynccontextmanager
async def mounted(context: JobContext, task: ResearchTask, part: str, at: str) -> AsyncIterator[Door]:
    """A read-only copy of one part of the task. The campaign's folder itself is never mounted."""
    async with context.node.sandboxes.folder() as copy:
        await finish(asyncio.to_thread(task.copy, part, copy))
        yield Door({at: copy})


def _failure(run: CommandResult, seconds: float) -> str | None:
    if run.timed_out:
        return f"The evaluation took more than {seconds:g} s."
    if run.exit_code == 0:
        return None
    last_line = one_line(run.output.strip().rpartition("\n")[2], 500)
    return f"The evaluator {f'exited with {run.exit_code}' if run.exit_code else 'was lost'}. {last_line}"


def read_metrics(result: Result, metrics: bytes | None, correct: bytes | None) -> Result:
    """Fill in the result from metrics.json and correct.json. Anything malformed is a fault, never a score."""
    try:
        verdict = _object("correct.json", correct)
        if not isinstance(verdict.get("correct"), bool):
            raise ValueError('correct.json must have "correct": true or false.')
        if not verdict["correct"]:
            raise ValueError(f"Not correct: {one_line(str(verdict.get('error') or 'no reason given'), 1000)}")
        fields = _object("metrics.json", metrics)
        if not _is_number(score := fields.pop("combined_score", None)):
            raise ValueError(
                f"combined_score must be a number of at most {MAX_SCORE:.0e}, not {score!r:.60}."
            )
        slices = _slices(fields.pop("slices", None))
        others = {_name(name): float(value) for name, value in flatten(fields).items() if _is_number(value)}
        if len(others) > _MAX_METRICS:
            raise ValueError(f"metrics.json may hold {_MAX_METRICS} other numbers, and has {len(others):,}.")
    except (ValueError, RecursionError) as error:
        return result.model_copy(update={"fault": str(error)})
    return result.model_copy(update={"score": float(score), "metrics": others, "slices": slices})


def _object(name: str, content: bytes | None) -> dict[str, Any]:
    if content is None:
        raise ValueError(f"The evaluator wrote no {name} of at most {MAX_BYTES >> 20} MB.")
    try:
        fields = json.loads(content)
    except ValueError as error:
        raise ValueError(f"{name} is not JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise ValueError(f"{name} must hold one JSON object.")
    return fields


def _slices(given: Any) -> dict[str, list[float]]:
    if given is None:
        return {}
    form = "slices must map each name to a score, or to a list of its items' scores"
    if not isinstance(given, dict):
        raise ValueError(f"{form}.")
    slices = {_name(name): own if isinstance(own, list) else [own] for name, own in given.items()}
    if bad := [name for name, scores in slices.items() if not (scores and all(map(_is_number, scores)))]:
        raise ValueError(f"{form}, all finite. {bad[0]!r} has something else.")
    if len(slices) < len(given):
        raise ValueError(f"Two slices have names that are alike in their first {_NAME_CHARS} characters.")
    if len(slices) > _MAX_SLICES or sum(map(len, slices.values())) > _MAX_ITEMS:
        raise ValueError(f"There may be {_MAX_SLICES} slices, with {_MAX_ITEMS:,} scores in all.")
    return {name: list(map(float, scores)) for name, scores in slices.items()}


def _name(name: str) -> str:
    return one_line(name, _NAME_CHARS) or "(no name)"


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= MAX_SCORE
