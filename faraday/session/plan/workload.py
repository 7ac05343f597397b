"""What a stage takes in rollouts, rubrics and API models, and the assumed figures that a plan rests on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import mean
from typing import Any, Literal, NamedTuple, Self

from faraday.config.endpoints import Endpoint, Price, Role
from faraday.config.settings import Settings
from faraday.envs.base import Env, load_env
from faraday.errors import FaradayError
from faraday.session.preflight import TRAINING_ROLES, endpoints
from faraday.session.schedule import Schedule
from faraday.store.task import Task, held_out_tasks

Source = Literal["assumed", "given", "measured"]

OVERRIDABLE = (
    "episode_tokens",
    "episode_minutes",
    "policy_share",
    "peak_share",
    "coder_tokens",
    "judge_tokens",
)

_PUBLISHED_TRAIN, _PUBLISHED_HELD_OUT = 242, 68


class Tokens(NamedTuple):
    """An API model's token counts, by how they are priced."""

    input: float  # neither read from the provider's cache nor written to it
    cached: float
    output: float
    cache_write: float = 0

    def usd(self, price: Price) -> float:
        return price.usd(*self)


BUILDER_TOKENS = Tokens(40_000, 0, 10_000)  # for one paper, or one variant
_CODER_A_MINUTE = Tokens(5_000, 80_000, 1_400)
_AGENT_JUDGE = Tokens(100_000, 800_000, 10_000)
_SINGLE_JUDGE_OUTPUT = 3_000
_RUBRIC = Tokens(30_000, 0, 5_000)
_CHARS_A_TOKEN = 4
ACCUSED_SHARE = 0.1  # of rollouts, which are audited for that
_PROMPT_SHARE = 0.2  # of an episode that is one prompt and one reply


@dataclass(frozen=True)
class PlanInputs:
    """The sizes and speeds that a plan rests on, each assumed, given or measured."""

    episode_tokens: float  # at its end
    policy_share: float  # of those, what the policy wrote
    episode_minutes: float
    slowest_minutes: float  # of a batch's episodes
    judge_minutes: float  # for one sample
    peak_share: float  # of a GPU's FLOP/s, what the trainer makes useful. Recompute is not.
    coder_tokens: Tokens  # for one rollout
    judge_tokens: Tokens  # for one sample
    auditor_tokens: Tokens  # for one audit
    rubric_tokens: Tokens
    trainer_rate: float | None = None  # tokens a second for each rank. If known, it displaces `peak_share`.
    sources: Mapping[str, Source] = field(default_factory=dict)

    def source(self, name: str) -> Source:
        return self.sources.get(name, "assumed")

    def with_values(self, source: Source, values: Mapping[str, Any]) -> Self:
        return replace(self, **values, sources={**self.sources, **dict.fromkeys(values, source)})


def time_limits(settings: Settings, tasks: Sequence[Task] | None = None) -> list[float]:
    """The minutes that each task's episodes may take. By default for the tasks that a run trains on."""
    if tasks is None:
        tasks = [task for task in _found_tasks(settings) if task.split == "train"]
    usual = settings.rollout.minutes
    return [task.sandbox_resources().minutes or usual for task in tasks] or [usual]


def _found_tasks(settings: Settings) -> list[Task]:
    with suppress(FaradayError):
        return load_env(settings).checked_tasks
    return []


def assume(
    settings: Settings, given: Mapping[str, Any] | None = None, tasks: Sequence[Task] | None = None
) -> PlanInputs:
    """The default figures for these tasks, or for those that a run trains on, with `given` on top.

    An episode takes all its time and half its context, and an agent that judges half its time.
    """
    given, limits = given or {}, time_limits(settings, tasks)
    tokens = given.get("episode_tokens", settings.rollout.context_tokens / 2)
    minutes = given.get("episode_minutes", mean(limits))
    judge, judge_minutes = _AGENT_JUDGE, settings.judge.minutes / 2
    if settings.judge.name == "single":
        judge = Tokens(settings.judge.evidence_chars / _CHARS_A_TOKEN, 0, _SINGLE_JUDGE_OUTPUT)
        judge_minutes = min(judge_minutes, 1)
    passes = settings.judge.passes
    inputs = PlanInputs(
        episode_tokens=tokens,
        policy_share=0.25,
        episode_minutes=minutes,
        slowest_minutes=max(minutes, *limits),
        judge_minutes=passes * judge_minutes,
        peak_share=0.3,
        coder_tokens=_within(Tokens(*(n * minutes for n in _CODER_A_MINUTE)), settings.coder.output_tokens),
        judge_tokens=_within(Tokens(*(n * passes for n in judge)), settings.judge.output_tokens),
        auditor_tokens=_within(judge, settings.auditor.output_tokens),
        rubric_tokens=_RUBRIC,
    )
    if not settings.is_replication:
        inputs = _in_own_env(settings, inputs, given)
    return inputs.with_values("given", given)


def _in_own_env(settings: Settings, inputs: PlanInputs, given: Mapping[str, Any]) -> PlanInputs:
    """Without a sandbox an episode waits only for the sampler. A score asks a model once, if at all."""
    env, rollout = load_env(settings), settings.rollout
    if is_single_turn(settings):
        tokens = min(rollout.turn_tokens / 2 / (1 - _PROMPT_SHARE), rollout.context_tokens)
        inputs = replace(inputs, episode_tokens=tokens, policy_share=1 - _PROMPT_SHARE)
    if not env.uses_sandbox:
        minutes = given.get("episode_minutes", 0)
        inputs = replace(inputs, episode_minutes=minutes, slowest_minutes=minutes)
    judge = Tokens(given.get("episode_tokens", inputs.episode_tokens), 0, _SINGLE_JUDGE_OUTPUT)
    return replace(
        inputs,
        judge_minutes=min(inputs.judge_minutes, 1) if env.uses_model else 0,
        judge_tokens=_within(judge, settings.judge.output_tokens),
        auditor_tokens=_within(judge, settings.auditor.output_tokens),
    )


def audits_per_rollout(settings: Settings) -> float:
    """In training: for each group's winner, for those drawn at random, and for the accused."""
    return 1 / settings.train.group_size + settings.auditor.random_share + ACCUSED_SHARE


def is_single_turn(settings: Settings) -> bool:
    """Whether every episode is one prompt and one reply."""
    env = load_env(settings)
    return type(env).scenario is Env.scenario and not (env.uses_sandbox or settings.rollout.tools)


def _within(tokens: Tokens, output_budget: int | None) -> Tokens:
    """The token counts, scaled down to an output budget. An agent that has spent it reads no more either."""
    share = min(1, (output_budget or tokens.output) / tokens.output)
    return Tokens(*(count * share for count in tokens))


@dataclass(frozen=True)
class Workload:
    batch: int  # rollouts in a step
    in_flight: int  # rollouts that staleness admits at once
    held_out: int  # rollouts in each of the two scorings
    rubrics: int  # that are yet to be written
    models: dict[Role, Endpoint]
    tasks_found: bool  # otherwise the set is taken to be as large as the published one
    uses_sandbox: bool


def played_tasks(settings: Settings, tasks: list[Task]) -> list[Task]:
    """The tasks that a run will train on or score. A short run meets few."""
    schedule = Schedule(
        [t for t in tasks if t.split == "train"], settings.train.tasks_per_step, settings.seed
    )
    played = [task for n in range(settings.train.steps) for task in schedule.batch(n)]
    played += held_out_tasks(tasks) if settings.eval.rollouts else []
    played += [task for task in tasks if task.split == "validation"] if settings.eval.every else []
    return list(dict.fromkeys(played))


def find_workload(settings: Settings) -> Workload:
    """Count a run's rollouts and rubrics. Raises FaradayError if the coder or the judge can't be loaded."""
    train, scored = settings.train, settings.eval.rollouts
    models = {endpoint.role: endpoint for endpoint in endpoints(settings, TRAINING_ROLES)}
    tasks = _found_tasks(settings)
    held_out = held_out_tasks(tasks) if scored else []
    if "rubric" not in models:
        rubrics = 0
    elif tasks:
        store, played = (
            load_env(settings).rubrics(),
            [task for task in tasks if task.split == "train"] + held_out,
        )
        rubrics = sum(store.find(task) is None for task in played)
    else:
        rubrics = _PUBLISHED_TRAIN + _PUBLISHED_HELD_OUT * bool(scored)
    batch = train.tasks_per_step * train.group_size
    return Workload(
        batch=batch,
        in_flight=batch * min(train.staleness + 1, train.steps),
        held_out=scored * (len(held_out) if tasks or not settings.is_replication else _PUBLISHED_HELD_OUT),
        rubrics=rubrics,
        models=models,
        tasks_found=bool(tasks),
        uses_sandbox=load_env(settings).uses_sandbox,
    )
