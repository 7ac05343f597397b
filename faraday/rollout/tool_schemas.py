"""The tools as the policy sees them. Each docstring and description is part of its prompt."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator
from pydantic.alias_generators import to_snake

from faraday.config.parts import describe, load_part
from faraday.errors import FaradayError
from faraday.records.episode import ToolSchema
from faraday.sandbox import Sandbox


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
        self.schemas = tuple(_schema(name, arguments) for name, arguments in self.arguments.items())

    @property
    def is_standard(self) -> bool:
        """Whether these are a sandbox's own tools, and no others."""
        return self.arguments == TOOLS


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
