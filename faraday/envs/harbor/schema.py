"""Harbor's task.toml, up to schema 1.4. Unlike Harbor's own reader, it refuses a key that it doesn't know."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

_REFERENCE = re.compile(r"\$\{(?P<name>[^}:]+)(?::-(?P<default>.*))?\}")
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _without_the_host(value: str) -> str:
    """A task is someone else's code, so `${NAME:-DEFAULT}` is always its default."""
    if not (reference := _REFERENCE.fullmatch(value)):
        return value
    if reference["default"] is None:
        raise ValueError(f"it needs the host's variable {reference['name']}, and no task is given those")
    return reference["default"]


def _absolute(path: str) -> str:
    parts = PurePosixPath(path.lstrip("/")).parts
    if not parts or ".." in parts:
        raise ValueError("give the path of a file or folder, without ..")
    return "/" + "/".join(parts)


Variables = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[str, AfterValidator(_without_the_host)],
]
User = Annotated[str, BeforeValidator(str)]
Host = Annotated[str, AfterValidator(lambda host: host.strip().lower().rstrip("."))]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class NetworkTable(Table):
    network_mode: Literal["no-network", "public", "allowlist"] | None = None
    allowed_hosts: tuple[Host, ...] = ()

    @model_validator(mode="after")
    def _lists_only_if_asked(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self

    def hosts(self, inherited: tuple[str, ...] | None = None) -> tuple[str, ...] | None:
        """The hosts that may be reached. None is all of them."""
        if self.network_mode is None:
            return inherited
        return None if self.network_mode == "public" else self.allowed_hosts


class Healthcheck(Table):
    command: str
    interval_sec: NonNegativeFloat = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: NonNegativeFloat = 0
    start_interval_sec: NonNegativeFloat = 5
    retries: NonNegativeInt = 3


class Environment(NetworkTable):
    build_timeout_sec: PositiveFloat = 600
    docker_image: str | None = None
    os: Annotated[Literal["linux", "windows"], BeforeValidator(lambda name: str(name).lower())] = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    storage_mb: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    gpu_types: tuple[str, ...] = ()
    tpu: dict[str, Any] | None = None
    mcp_servers: tuple[dict[str, Any], ...] = ()
    env: Variables = {}
    skills_dir: str | None = None
    healthcheck: Healthcheck | None = None
    workdir: Annotated[str, Field(pattern="^/")] | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_older_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        table = dict(table)
        if isinstance(allowed := table.get("allow_internet"), bool):
            del table["allow_internet"]
            table.setdefault("network_mode", "public" if allowed else "no-network")
        for key in table.keys() & {"memory", "storage"}:
            if not (size := re.fullmatch(r"([\d.]+)([GMK])", str(table.pop(key)).strip().upper())):
                raise ValueError(f"{key} must be a size such as 2G or 512M")
            megabytes = int(float(size[1]) * _MEGABYTES[size[2]])
            if table.setdefault(f"{key}_mb", megabytes) != megabytes:
                raise ValueError(f"{key} and {key}_mb disagree")
        return table


class Agent(NetworkTable):
    timeout_sec: PositiveFloat | None = None
    user: User | None = None


class CollectHook(Table):
    command: str
    service: str = "main"
    timeout_sec: PositiveFloat = 60
    user: User | None = None


class Verifier(NetworkTable):
    timeout_sec: PositiveFloat = 600
    env: Variables = {}
    user: User | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: tuple[CollectHook, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.environment and self.environment_mode == "shared":
            raise ValueError("a shared verifier can't have an environment of its own")
        return self

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Solution(Table):
    env: Variables = {}


class Artifact(Table):
    source: Annotated[str, AfterValidator(_absolute)]
    destination: str | None = None  # a path in Harbor's own output
    exclude: tuple[str, ...] = ()
    service: str = "main"

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_path(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str) else value


class Package(Table):
    name: str
    version: str | None = None
    description: str = ""
    authors: tuple[dict[str, str], ...] = ()
    keywords: tuple[str, ...] = ()


class TaskFile(Table):
    schema_version: Annotated[str, BeforeValidator(str), Field(pattern=r"^1(\.|$)")] = "1.4"
    version: str | float | None = None  # the older name of that
    task: Package | None = None
    metadata: dict[str, Any] = {}
    source: str | None = None
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    artifacts: tuple[Artifact, ...] = ()
    steps: tuple[dict[str, Any], ...] = ()
    multi_step_reward_strategy: str | None = None

    @property
    def verifier_environment(self) -> Environment:
        return self.verifier.environment or self.environment

    @property
    def agent_hosts(self) -> tuple[str, ...] | None:
        return self.agent.hosts(self.environment.hosts())

    @property
    def verifier_hosts(self) -> tuple[str, ...] | None:
        return self.verifier.hosts(self.verifier_environment.hosts())


def parse_task_file(text: str) -> tuple[TaskFile | None, list[str]]:
    """The file's content, or else all of its faults."""
    try:
        return TaskFile.model_validate(tomllib.loads(text)), []
    except tomllib.TOMLDecodeError as error:
        return None, [f"task.toml is not TOML: {error}"]
    except ValidationError as error:
        return None, [_explain(fault["loc"], fault["type"], fault["msg"]) for fault in error.errors()]


def _explain(place: tuple[int | str, ...], kind: str, message: str) -> str:
    key = ".".join(map(str, place))
    if kind != "extra_forbidden":
        return f"{key} in task.toml: {message.removeprefix('Value error, ')}"
    tables = [*Table.__subclasses__(), *NetworkTable.__subclasses__()]
    known = {name for table in tables for name in table.model_fields} - {place[-1]}
    guesses = get_close_matches(str(place[-1]), known, n=1, cutoff=0.8)
    return f"task.toml has the unknown key {key}" + "".join(f" (did you mean {guess}?)" for guess in guesses)
