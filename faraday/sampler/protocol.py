"""What a rollout asks of a sampler, whichever engine is behind it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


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


class SamplerError(Exception):
    """The infrastructure's fault, never the policy's."""


class Sampler(Protocol):
    async def sample(
        self, episode: str, prompt: Sequence[int], *, max_tokens: int, stop_ids: Collection[int], seed: int
    ) -> Completion:
        """Sample the episode's next turn. `prompt` is the whole episode so far."""

    async def release(self, episode: str) -> None:
        """The episode is over: free its cache, and abandon its turn if one is running."""

    async def load(self, adapter: Path, version: int) -> None:
        """Switch to the PEFT adapter in this folder. Running turns continue on it."""
