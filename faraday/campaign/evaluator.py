"""One evaluation: a checked copy of the evaluator in a sandbox that no agent has ever been in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from faraday.campaign.bench import Bench
from faraday.campaign.bridge import open_bridge, stand_in
from faraday.campaign.inside.wire import PROGRAM
from faraday.campaign.metrics import MAX_BYTES, read_metrics
from faraday.campaign.task import ResearchTask, sha256
from faraday.gateway.door import Door
from faraday.judge.quoting import one_line
from faraday.records.campaign import Evaluator, Result
from faraday.sandbox import CommandResult, SandboxError, SandboxKilled, SandboxLost, ToolError
from faraday.sandbox.closing import finish

_RESULTS = "/workspace/results"
_ARGUMENTS = f"--program_path {PROGRAM} --results_dir {_RESULTS}"
_EVALUATE = f"mkdir {_RESULTS} && cd /evaluator && python evaluate.py {_ARGUMENTS}"
_KEPT_CHARS = 6000
_TRIES = 3


async def evaluate(
    bench: Bench, task: ResearchTask, evaluator: Evaluator, program: bytes, seed: int
) -> Result:
    """A lost sandbox may be the host's doing, so it counts against the program only if it keeps happening.

    A kill from outside, or for the machine's lack of memory, never counts. On the last try it is raised.
    """
    for _ in range(_TRIES - 1):
        with suppress(SandboxError):
            result, is_lost = await _evaluate(bench, task, evaluator, program, seed)
            if not is_lost:
                return result
    return (await _evaluate(bench, task, evaluator, program, seed))[0]


async def _evaluate(
    bench: Bench, task: ResearchTask, evaluator: Evaluator, program: bytes, seed: int
) -> tuple[Result, bool]:
    sandboxes, contract = bench.node.sandboxes, task.contract
    async with AsyncExitStack() as stack:

        async def as_program(source: bytes) -> Door:
            folder = await stack.enter_async_context(sandboxes.folder())
            (folder / Path(PROGRAM).name).write_bytes(source)
            return Door({str(Path(PROGRAM).parent): folder})

        common = await stack.enter_async_context(mounted(bench, task, "public/", "/data"))
        common |= Door(env={"FARADAY_SEED": str(seed)})
        door, bridge = common | await as_program(program), None
        if contract.isolate:
            bridge = await stack.enter_async_context(open_bridge(sandboxes, door, bench.gpu))
            door = common | await as_program(stand_in(contract.functions)) | bridge.door
        door |= await stack.enter_async_context(mounted(bench, task, f"{evaluator}/", "/evaluator"))
        sandbox = await stack.enter_async_context(sandboxes.fresh(door, bench.gpu))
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
async def mounted(bench: Bench, task: ResearchTask, part: str, at: str) -> AsyncIterator[Door]:
    """A read-only copy of one part of the task. The campaign's folder itself is never mounted."""
    async with bench.node.sandboxes.folder() as copy:
        await finish(asyncio.to_thread(task.copy, part, copy))
        yield Door({at: copy})


def _failure(run: CommandResult, seconds: float) -> str | None:
    if run.timed_out:
        return f"The evaluation took more than {seconds:g} s."
    if run.exit_code == 0:
        return None
    last_line = one_line(run.output.strip().rpartition("\n")[2], 500)
    return f"The evaluator {f'exited with {run.exit_code}' if run.exit_code else 'was lost'}. {last_line}"
