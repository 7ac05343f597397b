"""Every setting, with its type and default. The published values are in the recipes."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from faraday import shipped
from faraday.config.launcher import LauncherSettings, SweepSettings
from faraday.config.paths import HubSet, checked_name
from faraday.config.plugins import (
    AdvantageSettings,
    AnyAdvantage,
    AnyEnv,
    AnyLoss,
    AnyReward,
    EnvSettings,
    LossSettings,
    RewardSettings,
)
from faraday.config.section import (
    Part,
    Section,
    Share,
    Text,
    Url,
    UserPath,
    Variable,
    name_or_file,
    name_or_part,
)
from faraday.errors import FaradayError

PRACTICE_SET = "builtin:practice"
JOB_CLUSTER = "FARADAY_JOB_CLUSTER"  # the variable in which a SLURM job names the Ray cluster that it raised
DEFAULT_MAX_USD = 50.0
MIN_GROUP = 3  # with fewer rewards, a rollout's siblings have no spread to scale by


def _read_cap(value: object) -> object:
    """Only the word lifts the cap. The `null` in an older config.yaml is a cap that nobody set."""
    if value is None:
        return DEFAULT_MAX_USD
    if isinstance(value, str) and value.strip().lower() == "unlimited":
        return None
    if isinstance(value, str) and not any(map(str.isdigit, value)):
        raise ValueError("give a number of dollars, or unlimited")
    return value


# In dollars, or None for no cap.
Cap = Annotated[
    PositiveFloat | None, BeforeValidator(_read_cap), PlainSerializer(lambda usd: usd or "unlimited")
]


class RunSettings(Section):
    dir: UserPath | None = None
    scratch: UserPath | None = None
    max_failure_rate: Share = 0.5
    max_usd: Cap = DEFAULT_MAX_USD
    max_unpriced_tokens: PositiveInt | None = None
    snapshot_minutes: PositiveFloat = 5
    snapshot_mb: PositiveInt = 128
    keep_checkpoints: PositiveInt = 2
    keep_every: PositiveInt = 25

    @property
    def folder(self) -> Path:
        assert self.dir is not None, "resolving the settings fills it in"
        return self.dir

    @property
    def limits(self) -> tuple[float | None, int | None]:
        """The limits on spending: in dollars, and in tokens that have no price."""
        return self.max_usd, self.max_unpriced_tokens


class ModelSettings(Section):
    name: Text
    device: Literal["cpu", "cuda"] = "cuda"


class LoraSettings(Section):
    rank: PositiveInt = 128
    alpha: PositiveFloat = 128


class OptimSettings(Section):
    lr: PositiveFloat
    max_grad_norm: PositiveFloat = 1.0


class TrainSettings(Section):
    steps: PositiveInt
    tasks_per_step: PositiveInt = 10
    group_size: int = Field(8, ge=MIN_GROUP)
    staleness: NonNegativeInt = 3
    batch_minutes: PositiveFloat = 240
    replay: UserPath | None = None
    loop: Part | None = None


class TaskSettings(Section):
    path: Annotated[Text, AfterValidator(checked_name)] | None = None

    @property
    def folder(self) -> Path:
        """A set on the Hub is downloaded when first asked for, which may raise FaradayError."""
        if self.path is None:
            raise FaradayError("tasks.path must be set.")
        if hub_set := HubSet.named(self.path):
            return hub_set.fetch()
        return (
            shipped.PRACTICE_TASKS if self.path == PRACTICE_SET else Path(self.path).expanduser().absolute()
        )


class RolloutSettings(Section):
    prompt: Annotated[str, name_or_file("full", "short")] = "full"
    tools: tuple[Part, ...] = ()
    minutes: PositiveFloat = 60
    context_tokens: PositiveInt = 131_072
    turn_tokens: PositiveInt = 16_384
    output_chars: int = Field(20_000, ge=100)
    slots: PositiveInt = 32


class SamplerSettings(Section):
    name: Literal["vllm", "in_process"] = "in_process"
    precision: Literal["auto", "fp8", "bf16", "fp32"] = "auto"
    temperature: PositiveFloat = 1.0
    cache_tokens: PositiveInt = 262_144
    replicas: PositiveInt = 1
    tensor_parallel: PositiveInt = 1
    urls: tuple[Url, ...] = ()
    vllm_args: tuple[Text, ...] = ()


class TrainerSettings(Section):
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    micro_batch_tokens: PositiveInt = 16_384
    recompute: bool = False
    tensor_parallel: PositiveInt = 1
    context_parallel: PositiveInt = 1
    data_parallel: PositiveInt = 1

    @property
    def ranks(self) -> int:
        return self.tensor_parallel * self.context_parallel * self.data_parallel


class RoleSettings(Section):
    """A model behind an API. The budgets are for one rollout, or for one judge sample."""

    model: Text | None = None
    effort: Text | None = None
    endpoint: Url | None = None
    key_env: Variable | None = None
    price: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=3, max_length=4)] | None = None
    output_tokens: PositiveInt | None = None
    max_usd: PositiveFloat | None = None


class ClientSettings(RoleSettings):
    """A role for which Faraday calls the model itself."""

    protocol: Literal["responses", "chat"] = "responses"


class CoderSettings(RoleSettings):
    name: Annotated[str, name_or_part("codex", "claude", "practice", "none")] = "codex"
    output_tokens: PositiveInt | None = 300_000
    prompt: UserPath | None = None


class JudgeSettings(ClientSettings):
    name: Annotated[str, name_or_part("rubric", "baseline", "single", "evidence")] = "rubric"
    output_tokens: PositiveInt | None = 100_000
    prompt: UserPath | None = None
    samples: PositiveInt = 3
    minutes: PositiveFloat = 10
    evidence_chars: int = Field(240_000, ge=10_000)


class RubricSettings(ClientSettings):
    prompt: UserPath | None = None


class ResearcherSettings(ClientSettings):
    model: Text | None = "gpt-5.5"


class BuilderSettings(ClientSettings):
    """The vision model of `faraday tasks build --model` and `faraday tasks variants`."""


class RewriterSettings(ClientSettings):
    """The model of `faraday rewrite-prompt`, and how long it works."""

    model: Text | None = "gpt-5.5"
    prompt: UserPath | None = None
    generations: int = Field(24, ge=1, le=500)
    tasks: PositiveInt = 10
    evidence_chars: int = Field(240_000, ge=10_000)


class ApiSettings(Section):
    concurrency: PositiveInt = 256
    requests_per_minute: PositiveFloat | None = None
    patience_minutes: PositiveFloat = 15
    codex: UserPath | None = None
    claude: UserPath | None = None


class SandboxSettings(Section):
    name: Literal["bubblewrap", "containerd", "docker", "podman", "apptainer"] = "bubblewrap"
    image: Text | None = None
    gpu: Literal["none", "mig", "shared"] = "none"
    per_gpu: PositiveInt = 7
    cpus: PositiveInt = 1
    internet: bool | Literal["open"] = False
    blocked_hosts: tuple[Text, ...] = ()
    allowed_hosts: tuple[Annotated[str, Field(pattern=r"^[^/\s]+$")], ...] = ()
    memory_mb: int = Field(16_384, ge=256)
    processes: int = Field(512, ge=16)
    file_mb: PositiveInt = 4096
    disk_mb: PositiveInt = 32_768
    files: int = Field(500_000, ge=1000)
    archive_mb: PositiveInt = 64


class ClusterSettings(Section):
    address: Text | None = None

    @property
    def joined(self) -> str | None:
        """The cluster to join, if any. A job's own is no setting, since its address ends with the job."""
        return self.address or os.environ.get(JOB_CLUSTER)


def _wandb_name(name: str) -> str:
    if len(name) > 128 or set(name) & set("/\\#?%:"):
        raise ValueError("W&B takes 128 characters at most, and none of / \\ # ? % :")
    return name


class AlarmSettings(Section):
    divergence: float = Field(10.0, gt=1)
    entropy: float = Field(2.0, gt=1)
    steps: PositiveInt = 3
    stop: bool = False


class WandbSettings(Section):
    project: Annotated[Text, AfterValidator(_wandb_name)] | None = None
    entity: Annotated[Text, AfterValidator(_wandb_name)] | None = None
    group: Text | None = None
    mode: Literal["online", "offline"] = "online"
    every: NonNegativeInt = 10


class EvalSettings(Section):
    rollouts: NonNegativeInt = 8
    every: NonNegativeInt = 0
    commits: NonNegativeInt = 0


class WarmStartSettings(Section):
    steps: NonNegativeInt = 0
    batch_size: PositiveInt = 4
    lr: PositiveFloat = 2e-3
    episodes: UserPath | None = None
    min_reward: Share | None = None
    demonstrations: PositiveInt = 64


class CampaignSettings(Section):
    checkpoint: UserPath | None = None
    workers: int = Field(2, ge=1, le=256)
    cycles: int = Field(20, ge=1, le=1000)
    evaluations: int = Field(4, ge=1, le=100)
    reopenings: int = Field(2, ge=0, le=20)
    prune_every: NonNegativeInt = 0
    seeds: int = Field(5, ge=2, le=100)
    variants: int = Field(6, ge=0, le=20)
    repairs: int = Field(10, ge=0, le=100)
    reviews: int = Field(5, ge=0, le=20)
    bibliography: UserPath | None = None
    searches: int = Field(0, ge=0, le=20)


class Settings(Section):
    format: Literal[1] = 1
    seed: int = Field(0, ge=0, lt=2**32)
    init_from: UserPath | None = None
    run: RunSettings = RunSettings()
    model: ModelSettings
    lora: LoraSettings = LoraSettings()
    optim: OptimSettings
    env: AnyEnv = EnvSettings()
    reward: AnyReward = RewardSettings()
    advantage: AnyAdvantage = AdvantageSettings()
    loss: AnyLoss = LossSettings()
    train: TrainSettings
    tasks: TaskSettings = TaskSettings()
    rollout: RolloutSettings = RolloutSettings()
    sampler: SamplerSettings = SamplerSettings()
    trainer: TrainerSettings = TrainerSettings()
    coder: CoderSettings = CoderSettings()
    judge: JudgeSettings = JudgeSettings()
    rubric: RubricSettings = RubricSettings()
    researcher: ResearcherSettings = ResearcherSettings()
    builder: BuilderSettings = BuilderSettings()
    rewriter: RewriterSettings = RewriterSettings()
    api: ApiSettings = ApiSettings()
    sandbox: SandboxSettings = SandboxSettings()
    cluster: ClusterSettings = ClusterSettings()
    launcher: LauncherSettings = LauncherSettings()
    sweep: SweepSettings = SweepSettings()
    alarm: AlarmSettings = AlarmSettings()
    wandb: WandbSettings = WandbSettings()
    eval: EvalSettings = EvalSettings()
    warm_start: WarmStartSettings = WarmStartSettings()
    campaign: CampaignSettings = CampaignSettings()

    @property
    def is_replication(self) -> bool:
        """Whether the environment is the default one, and not a user's."""
        return isinstance(self.env, EnvSettings)

    @property
    def task_source(self) -> str:
        """The task set or the environment, as messages name it."""
        return str(self.tasks.path) if self.is_replication else self.env.name

    def with_prompt(self, prompt: str) -> Self:
        """The same settings, with this as `rollout.prompt`."""
        return self.model_copy(update={"rollout": self.rollout.model_copy(update={"prompt": prompt})})

    def in_folder(self, folder: Path) -> Self:
        """The same settings, with this as `run.dir`."""
        run = self.run.model_copy(update={"dir": folder.expanduser().absolute()})
        return self.model_copy(update={"run": run})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sampler = self.sampler
        if self.is_replication and self.tasks.path is None:
            raise ValueError("tasks.path must be set")
        if sampler.name == "in_process" and (sampler.urls or sampler.replicas * sampler.tensor_parallel > 1):
            raise ValueError("sampler.urls, sampler.replicas and sampler.tensor_parallel need sampler=vllm")
        if sampler.tensor_parallel > 1 and self.model.device == "cpu":
            raise ValueError("sampler.tensor_parallel needs GPUs")
        if self.sampler.cache_tokens < self.rollout.context_tokens:
            raise ValueError("sampler.cache_tokens must hold at least one episode of rollout.context_tokens")
        if self.train.batch_minutes < self.rollout.minutes + self.judge.minutes:
            raise ValueError("train.batch_minutes must leave time for rollout.minutes and judge.minutes")
        if self.warm_start.min_reward is not None and self.warm_start.episodes is None:
            raise ValueError("warm_start.min_reward selects among warm_start.episodes, which is not set")
        return self
