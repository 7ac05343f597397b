"""Carrying out a turn's tool calls, and wording their results."""

import asyncio
import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from faraday.clock import Clock
from faraday.config.parts import describe
from faraday.errors import FaradayError
from faraday.records.bookmark import Jobs
from faraday.records.episode import MalformedCall, Message, ToolCall
from faraday.rollout.tool_schemas import (
    ApplyPatch,
    Arguments,
    GrepFiles,
    JobOutput,
    KillJob,
    ListDir,
    ReadFile,
    Shell,
    Tool,
    Toolbox,
)
from faraday.sandbox import CommandResult, Sandbox, SandboxLost, ToolError

_DEFAULT_TIMEOUT_MS = 600_000
_COMMAND_CHARS = 200


@dataclass(frozen=True)
class Outcome:
    results: list[Message]
    invalid_calls: int


class ToolRunner:
    """Runs an episode's calls to a user's own tools."""

    def __init__(self, toolbox: Toolbox, clock: Clock, output_chars: int) -> None:
        self._toolbox, self._clock, self._output_chars = toolbox, clock, output_chars

    async def carry_out(self, calls: Sequence[ToolCall | MalformedCall]) -> Outcome:
        """All at once, with the results in call order."""
        checked = [_check(call, self._toolbox) for call in calls]
        texts = await asyncio.gather(*map(self._answer, checked))
        results = [Message(role="tool", content=self._shorten(text)) for text in texts]
        return Outcome(results, invalid_calls=sum(isinstance(call, str) for call in checked))

    async def _answer(self, call: Arguments | str) -> str:
        try:
            return f"Error: {call}" if isinstance(call, str) else await self._run(call)
        except (ToolError, SandboxLost) as error:
            return f"Error: {error}"

    async def _run(self, call: Arguments, sandbox: Sandbox | None = None) -> str:
        function = self._toolbox.functions.get(type(call))
        if not (function or (isinstance(call, Tool) and sandbox)):
            raise FaradayError(f"The tool {type(call).__name__} needs a sandbox, and this scenario has none.")
        try:
            async with self._clock.timeout():
                result = function(**dict(call)) if function else call.run(sandbox)  # type: ignore[attr-defined]
                return str(await result if inspect.isawaitable(result) else result)
        except (ToolError, SandboxLost, FaradayError):
            raise
        except Exception as error:
            if not self._clock.left:
                raise ToolError("The time is up.") from None
            # Shown to the policy, a bug would be trained on for as long as nobody read the transcripts.
            tool = f"{describe(function)}, called with {call!s:.300}," if function else f"{call!r:.300}"
            raise FaradayError(
                f"The tool {tool} raised {type(error).__name__}: {error}. "
                "Fix it, or raise ToolError for a failure that the policy should read."
            ) from None

    def _shorten(self, text: str) -> str:
        """An output's first and last lines say the most, so the middle goes."""
        if len(text) <= self._output_chars:
            return text
        half = self._output_chars // 2
        return f"{text[:half]}\n[{len(text) - 2 * half} characters cut{self._keep(text)}]\n{text[-half:]}"

    def _keep(self, text: str) -> str:
        """Store an output that is being cut, if there is anywhere to. Returns the words that say where."""
        return ""


class SandboxToolRunner(ToolRunner):
    """It also runs a sandbox's own tools. `logs` is the host's side of the workspace's read-only logs/."""

    def __init__(
        self, toolbox: Toolbox, clock: Clock, output_chars: int, sandbox: Sandbox, logs: Path, jobs: Jobs
    ) -> None:
        super().__init__(toolbox, clock, output_chars)
        self._sandbox, self._logs, self._jobs = sandbox, logs, jobs
        self._earlier_jobs = jobs.started  # in the episode's earlier sandboxes, each of which counted from 1

    @property
    def open_jobs(self) -> list[int]:
        return sorted(self._jobs.open)

    async def wait_for_a_job(self) -> Outcome:
        """Sleep until a job ends, or the time does."""
        waits = {
            job: asyncio.ensure_future(self._sandbox.wait_job(self._inside(job))) for job in self.open_jobs
        }
        try:
            with suppress(TimeoutError):
                async with self._clock.timeout():
                    await asyncio.wait(waits.values(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            ended = [job for job, wait in waits.items() if not wait.cancel()]
            await asyncio.gather(*waits.values(), return_exceptions=True)
        news = "\n\n".join(self._shorten(self._job_report(job, waits[job].result())) for job in ended)
        return Outcome([Message(role="user", content=news)] if news else [], invalid_calls=0)

    async def changed_files(self) -> list[str]:
        try:
            return await self._sandbox.changed_files()
        except ToolError:
            return []

    async def _run(self, call: Arguments, sandbox: Sandbox | None = None) -> str:
        sandbox = self._sandbox
        match call:
            case ApplyPatch():
                return await sandbox.apply_patch(call.patch)
            case ReadFile():
                return await sandbox.read_file(call.path, offset=call.offset, limit=call.limit)
            case ListDir():
                return await sandbox.list_dir(call.path, depth=call.depth)
            case GrepFiles():
                return await sandbox.grep_files(
                    call.pattern, call.path, include=call.include, limit=call.limit
                )
            case Shell(background=True):
                job = self._earlier_jobs + await sandbox.start_job(call.command, terminal=True)
                self._jobs.started = max(self._jobs.started, job)
                self._jobs.open[job] = call.command[:_COMMAND_CHARS]
                return f"Started job {job}."
            case Shell():
                timeout = (call.timeout_ms or _DEFAULT_TIMEOUT_MS) / 1000
                result = await sandbox.run(call.command, timeout=timeout, clock=self._clock, terminal=True)
                return _command_report(result)
            case JobOutput():
                return self._job_report(call.job_id, await sandbox.job_output(self._inside(call.job_id)))
            case KillJob():
                return self._job_report(call.job_id, await sandbox.kill_job(self._inside(call.job_id)))
        return await super()._run(call, sandbox)

    def _inside(self, job: int) -> int:
        if 0 < job <= self._earlier_jobs:
            raise ToolError(f"Job {job} was lost when the sandbox was interrupted.")
        if self._earlier_jobs and not 0 < job <= self._jobs.started:
            raise ToolError(f"There is no job {job}.")
        return job - self._earlier_jobs

    def _job_report(self, job: int, result: CommandResult) -> str:
        if result.exit_code is None:
            return f"Job {job} is still running.\n{result.output}".rstrip()
        self._jobs.open.pop(job, None)
        return f"Job {job} ended with exit code {result.exit_code}.\n{result.output}".rstrip()

    def _keep(self, text: str) -> str:
        self._jobs.cuts += 1
        (self._logs / (name := f"output_{self._jobs.cuts}.txt")).write_text(text, encoding="utf-8")
        return f"; see logs/{name}"


def _check(call: ToolCall | MalformedCall, toolbox: Toolbox) -> Arguments | str:
    """The call's arguments, or what to tell the policy about them."""
    if isinstance(call, MalformedCall):
        return call.error
    if call.name not in toolbox.arguments:
        return f"There is no tool {call.name!r}. The tools are {', '.join(toolbox.arguments)}."
    try:
        return toolbox.arguments[call.name].model_validate(call.arguments)
    except ValidationError as error:
        faults = [
            ": ".join([*map(str, e["loc"]), e["msg"].removeprefix("Value error, ")]) for e in error.errors()
        ]
        return (
            f"{'; '.join(faults)}. {call.name} takes {', '.join(toolbox.arguments[call.name].model_fields)}."
        )


def _command_report(result: CommandResult) -> str:
    output = result.output.rstrip()
    if result.timed_out:
        return f"{output}\n[timed out after {result.seconds:.1f} s]".lstrip("\n")
    if result.exit_code:
        return f"{output}\n[exit code {result.exit_code}]".lstrip("\n")
    return output or "[ok]"
