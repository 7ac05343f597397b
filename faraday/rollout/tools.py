"""Tools: their schemas, and running a turn's calls. A tool's docstring and fields are part of the prompt."""

import asyncio
import base64
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, model_validator
from pydantic.alias_generators import to_snake

from faraday.clock import Clock
from faraday.config.user_code import describe, load_part
from faraday.errors import FaradayError
from faraday.judge.quoting import clean_image
from faraday.sandbox import CommandResult, Sandbox, SandboxLost, ToolError
from faraday.store.episode import Jobs, MalformedCall, Message, ToolCall, ToolSchema

_DEFAULT_TIMEOUT_MS = 600_000
_COMMAND_CHARS = 200
# Every image is sent again with each later request, and is stored with the episode.
_MOST_IMAGES = 20
_IMAGE_SIDES = (1280, 800, 400)  # pixels. The first that fits the bytes is taken, and the last always does.
_IMAGE_BYTES = 512 << 10
_IMAGE_FILE_BYTES = 16 << 20


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ApplyPatch(Arguments):
    """Add, change, move or delete files. The patch starts with "*** Begin Patch" and ends with
    "*** End Patch". Between them, "*** Add File: PATH" is followed by the whole content and overwrites,
    "*** Delete File: PATH" stands alone, and "*** Update File: PATH" is followed by hunks: a line "@@", then
    lines starting with " " (context), "-" (remove) or "+" (add)."""

    patch: str


class ReadFile(Arguments):
    """Read a text file, with line numbers."""

    path: str
    offset: int = Field(1, ge=1, description="The first line to show.")
    limit: int = Field(2000, ge=1, description="How many lines to show.")


class ListDir(Arguments):
    """List a folder."""

    path: str = "."
    depth: int = Field(2, ge=1, description="How many levels to show.")


class GrepFiles(Arguments):
    """Find the lines that match a regular expression."""

    pattern: str
    path: str = "."
    include: str | None = Field(None, description="Search only the files that match this glob, such as *.py.")
    limit: int = Field(100, ge=1, description="How many matches to show.")


class Shell(Arguments):
    """Run a bash command in the workspace. Give timeout_ms or background, not both."""

    command: str
    timeout_ms: int | None = Field(
        None, ge=1, lt=2**53, description="Stop it after this long. Default: 10 minutes."
    )
    background: bool = Field(False, description="Return a job id at once. You are woken when the job ends.")

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.background and self.timeout_ms is not None:
            raise ValueError("give timeout_ms or background, not both")
        return self


class JobOutput(Arguments):
    """Show what a background job has printed so far, and whether it has ended."""

    job_id: int


class KillJob(Arguments):
    """Stop a background job."""

    job_id: int


class ViewImage(Arguments):
    """Look at a PNG or JPEG image, such as your plot. You can look at 20 in all."""

    path: str


class Tool(Arguments, ABC):
    """A user's own tool. Its name in snake case, its docstring and its fields are what the policy sees."""

    @abstractmethod
    async def run(self, sandbox: Sandbox) -> str:
        """Runs on the host. Raise ToolError for a failure that the policy should read."""


ToolLike = type[Arguments] | Callable[..., Any]

TOOLS: Mapping[str, type[Arguments]] = {
    "apply_patch": ApplyPatch,
    "read_file": ReadFile,
    "list_dir": ListDir,
    "grep_files": GrepFiles,
    "shell": Shell,
    "job_output": JobOutput,
    "kill_job": KillJob,
}


class Toolbox:
    """An episode's tools by name. `extras` are the classes that `rollout.tools` names."""

    def __init__(self, tools: Iterable[ToolLike] = TOOLS.values(), extras: Iterable[str] = ()) -> None:
        self.arguments: dict[str, type[Arguments]] = {}
        self.functions: dict[type[Arguments], Callable[..., Any]] = {}
        for tool in [*tools, *(load_part(part, Tool) for part in extras)]:  # type: ignore[type-abstract]
            arguments = _arguments(getattr(tool, "__func__", tool), hasattr(tool, "__func__"))
            name = to_snake(tool.__name__) if isinstance(tool, type) else tool.__name__
            if name in self.arguments:
                raise FaradayError(f"{_place(tool)}: there is already a tool named {name}. Rename it.")
            self.arguments[name] = arguments
            if not isinstance(tool, type):
                self.functions[arguments] = tool
        self.schemas: tuple[ToolSchema, ...] = tuple(
            _schema(name, arguments) for name, arguments in self.arguments.items()
        )

    @property
    def stored_schemas(self) -> list[ToolSchema] | None:
        """The schemas as an episode stores them: None for a sandbox's own tools and no others."""
        return None if self.arguments == TOOLS else list(self.schemas)


def tool_schemas(extras: Iterable[str] = ()) -> tuple[ToolSchema, ...]:
    """A sandbox's own tools, and those that `rollout.tools` names."""
    return Toolbox(extras=extras).schemas


@lru_cache(maxsize=1024)
def _arguments(tool: Any, is_method: bool) -> type[Arguments]:
    """The model that checks a call's arguments. A function's is made from its signature."""
    if not (inspect.isfunction(tool) or (isinstance(tool, type) and issubclass(tool, Arguments))):
        raise FaradayError(f"{tool!r:.80} can't be a tool. Give a function, a method or a subclass of Tool.")
    if not tool.__doc__:
        raise FaradayError(f"{_place(tool)} needs a docstring, which tells the policy what the tool does.")
    if isinstance(tool, type):
        return tool
    fields: dict[str, Any] = {}
    for each in list(inspect.signature(tool, eval_str=True).parameters.values())[is_method:]:
        if each.annotation is each.empty or each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise FaradayError(f"{_place(tool)} is a tool, so `{each}` needs a name and a type annotation.")
        fields[each.name] = each.annotation, ... if each.default is each.empty else each.default
    return create_model(tool.__name__, __base__=Arguments, __doc__=tool.__doc__, **fields)


@lru_cache(maxsize=1024)
def _schema(name: str, arguments: type[Arguments]) -> ToolSchema:
    parameters = arguments.model_json_schema()
    description = " ".join(parameters.pop("description").split())
    for part in (parameters, *parameters["properties"].values()):
        part.pop("title", None)
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _place(tool: ToolLike) -> str:
    return f"{inspect.getfile(tool)}:{tool.__name__}" if isinstance(tool, type) else describe(tool)


@dataclass(frozen=True)
class Outcome:
    results: list[Message]
    invalid_calls: int


class ToolRunner:
    """Runs an episode's calls to a user's own tools."""

    def __init__(self, toolbox: Toolbox, clock: Clock, output_chars: int) -> None:
        self._toolbox, self._clock, self._output_chars = toolbox, clock, output_chars

    async def carry_out(
        self, calls: Sequence[ToolCall | MalformedCall], is_done: Callable[[], bool] = lambda: False
    ) -> Outcome:
        """Run a turn's calls, and return their results in call order.

        A sandbox's tools run all at once. Functions share the scenario's state, so they run one after
        another, and not once `is_done`: or a turn could hand in every possible answer.
        """
        checked, in_order = [_check(call, self._toolbox) for call in calls], asyncio.Lock()

        async def answer(call: Arguments | str) -> str | Message:
            if type(call) not in self._toolbox.functions:
                return await self._answer(call)
            async with in_order:
                return "Error: The episode is over." if is_done() else await self._answer(call)

        results = [
            Message(role="tool", content=self._shorten(each)) if isinstance(each, str) else each
            for each in await asyncio.gather(*map(answer, checked))
        ]
        return Outcome(results, invalid_calls=sum(isinstance(call, str) for call in checked))

    async def _answer(self, call: Arguments | str) -> str | Message:
        try:
            return f"Error: {call}" if isinstance(call, str) else await self._run(call)
        except (ToolError, SandboxLost) as error:
            return f"Error: {error}"

    async def _run(self, call: Arguments, sandbox: Sandbox | None = None) -> str | Message:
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
    """It also runs a sandbox's own tools. `logs` is a read-only folder: the host's path, and the policy's."""

    def __init__(
        self,
        toolbox: Toolbox,
        clock: Clock,
        output_chars: int,
        sandbox: Sandbox,
        logs: tuple[Path, str],
        jobs: Jobs,
    ) -> None:
        super().__init__(toolbox, clock, output_chars)
        self._sandbox, (self._logs, self._logs_inside), self._jobs = sandbox, logs, jobs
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
        observations = "\n\n".join(self._shorten(self._job_report(job, waits[job].result())) for job in ended)
        return Outcome([Message(role="user", content=observations)] if observations else [], invalid_calls=0)

    async def changed_files(self) -> list[str]:
        try:
            return await self._sandbox.changed_files()
        except ToolError:
            return []

    async def _run(self, call: Arguments, sandbox: Sandbox | None = None) -> str | Message:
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
            case ViewImage():
                return await self._view(call.path)
            case JobOutput():
                return self._job_report(call.job_id, await sandbox.job_output(self._inside(call.job_id)))
            case KillJob():
                return self._job_report(call.job_id, await sandbox.kill_job(self._inside(call.job_id)))
        return await super()._run(call, sandbox)

    async def _view(self, path: str) -> Message:
        data = await self._sandbox.read_bytes(path, limit=_IMAGE_FILE_BYTES, links_within=".")
        if data is None:
            raise ToolError(
                f"{path} is missing, over {_IMAGE_FILE_BYTES >> 20} MB, or a link out of the workspace."
            )
        for side in _IMAGE_SIDES:
            if not (png := await asyncio.to_thread(clean_image, data, side) or b""):
                raise ToolError(f"{path} is not a PNG or JPEG image of up to 50 megapixels.")
            if len(png) <= _IMAGE_BYTES:
                break
        if self._jobs.images >= _MOST_IMAGES:
            raise ToolError(f"You have looked at {_MOST_IMAGES} images, which is the limit.")
        self._jobs.images += 1
        text = f"Image {self._jobs.images} of at most {_MOST_IMAGES}: {path}"
        return Message(role="tool", content=self._shorten(text), image=base64.b64encode(png).decode())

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
        return f"; see {self._logs_inside}/{name}"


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
