"""What a plan rests on that no setting fixes. Each figure is assumed, until it's given or measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from faraday.config.endpoints import Price
from faraday.config.settings import Settings

Source = Literal["assumed", "given", "measured"]

GIVABLE = ("episode_tokens", "episode_minutes", "policy_share", "peak_share", "coder_tokens", "judge_tokens")


class Tokens(NamedTuple):
    """Of an API model."""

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


@dataclass(frozen=True)
class Figures:
    episode_tokens: float  # at its end
    policy_share: float  # of those, what the policy wrote
    episode_minutes: float
    slowest_minutes: float  # of a batch's episodes
    judge_minutes: float  # for one sample
    peak_share: float  # of a GPU's FLOP/s, what the trainer makes useful. Recompute is not.
    coder_tokens: Tokens  # for one rollout
    judge_tokens: Tokens  # for one sample
    rubric_tokens: Tokens
    trainer_rate: float | None = None  # tokens a second for each rank. If known, it displaces `peak_share`.
    sources: Mapping[str, Source] = field(default_factory=dict)

    def source(self, name: str) -> Source:
        return self.sources.get(name, "assumed")

    def with_values(self, source: Source, values: Mapping[str, Any]) -> Self:
        return replace(self, **values, sources={**self.sources, **dict.fromkeys(values, source)})


def assume(settings: Settings, given: Mapping[str, Any] | None = None) -> Figures:
    """An episode takes all its time and half its context, and an agent that judges half its time."""
    given = given or {}
    tokens = given.get("episode_tokens", settings.rollout.context_tokens / 2)
    minutes = given.get("episode_minutes", settings.rollout.minutes)
    judge, judge_minutes = _AGENT_JUDGE, settings.judge.minutes / 2
    if settings.judge.name == "single":
        judge = Tokens(settings.judge.evidence_chars / _CHARS_A_TOKEN, 0, _SINGLE_JUDGE_OUTPUT)
        judge_minutes = min(judge_minutes, 1)
    figures = Figures(
        episode_tokens=tokens,
        policy_share=0.25,
        episode_minutes=minutes,
        slowest_minutes=max(minutes, settings.rollout.minutes),
        judge_minutes=judge_minutes,
        peak_share=0.3,
        coder_tokens=_within(Tokens(*(n * minutes for n in _CODER_A_MINUTE)), settings.coder.output_tokens),
        judge_tokens=_within(judge, settings.judge.output_tokens),
        rubric_tokens=_RUBRIC,
    )
    return figures.with_values("given", given)


def _within(tokens: Tokens, output_budget: int | None) -> Tokens:
    """An agent that has spent its output tokens reads no more either."""
    share = min(1, (output_budget or tokens.output) / tokens.output)
    return Tokens(*(count * share for count in tokens))
