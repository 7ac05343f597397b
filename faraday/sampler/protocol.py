"""What a rollout asks of a sampler, whichever engine is behind it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from faraday.errors import FaradayError


@dataclass(frozen=True)
class Completion:
    """One turn's sampled tokens."""

    ids: list[int]
    logprobs: list[float]
    """One for each id, at the sampling temperature."""
    stopped: bool
    """It ended on a stop id, which is the last of `ids`, and not for want of room."""
    first_version: int
    last_version: int
    """The weights that sampled the first id and the last. They differ if a reload came in between."""
    seconds: float | None = field(default=None, compare=False)
    """How long the sampler worked on it, without outages and reloads. None if it doesn't know."""


class SamplerError(Exception):
    """The infrastructure's fault, never the policy's."""


def non_finite(version: int) -> FaradayError:
    """The error that stops a command, since such a turn's tokens are noise that a judge would score."""
    return FaradayError(
        f"The sampler's log-probabilities are not finite, with the weights of step {version}. Either a "
        "kernel is at fault, or those weights have diverged. The turn was not stored."
    )


class Sampler(Protocol):
    async def sample(
        self, episode: str, prompt: Sequence[int], *, max_tokens: int, stop_ids: Collection[int], seed: int
    ) -> Completion:
        """Sample the episode's next turn. `prompt` is the whole episode so far."""

    async def turn_seconds(self, episode: str, *, check: bool) -> float | None:
        """`Completion.seconds` so far for the episode's running turn, or None if it has none.

        It returns only when the turn is being worked on, so the caller's clock can stand still until then.
        With `check`, it first makes sure that the engine hasn't hung.
        """

    async def release(self, episode: str) -> None:
        """The episode is over: free its cache, and abandon its turn if one is running."""

    async def load(self, adapter: Path | None, version: int) -> None:
        """Switch to this PEFT adapter, on which running turns continue, or with None to the base model."""
