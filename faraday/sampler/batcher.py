"""Continuous batching: turns join and leave the batch between steps, within a budget of KV memory."""

import math
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from faraday.sampler.attention import KVCache, Segment
from faraday.sampler.model import PolicyModel
from faraday.sampler.protocol import Completion, SamplerError, non_finite

# Bounds the activations of a forward pass, and how long a reload or a cancellation waits for one.
PREFILL_TOKENS_PER_STEP = 512


@dataclass
class Turn:
    """A request, and its progress."""

    episode: str
    ids: list[int]
    """The prompt, and then what has been sampled."""
    max_length: int
    stop_ids: frozenset[int]
    random: Random
    result: Future[Completion] = field(default_factory=Future)
    logprobs: list[float] = field(default_factory=list)
    first_version: int = 0


class Batcher:
    """Owned by one thread. A running turn holds all the cache it can need, so it always finishes."""

    def __init__(self, model: PolicyModel, temperature: float, cache_tokens: int) -> None:
        self._model, self._temperature, self._cache_tokens = model, temperature, cache_tokens
        self._version = 0
        # All by episode, oldest first.
        self._waiting: dict[str, Turn] = {}
        self._running: dict[str, Turn] = {}
        self._caches: dict[str, KVCache] = {}
        self._stale: set[str] = set()  # Running turns whose cache holds the work of earlier weights.

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    @property
    def version(self) -> int:
        return self._version

    def add(self, turn: Turn) -> None:
        # A retry can overtake the cancellation of the attempt before it.
        self._end(turn.episode, SamplerError(f"A newer request replaced this turn of {turn.episode}."))
        self._waiting[turn.episode] = turn

    def release(self, episode: str) -> None:
        self._end(episode, SamplerError(f"{episode} was released during its turn."))
        self._caches.pop(episode, None)

    def clear(self) -> None:
        for episode in {*self._waiting, *self._caches}:
            self.release(episode)

    def load(self, adapter: Path | None, version: int) -> None:
        self._model.load_adapter(adapter)
        self._version = version
        self._caches = {episode: self._caches[episode] for episode in self._running}
        for episode, turn in self._running.items():
            if turn.logprobs:
                self._stale.add(episode)
            else:  # Its first token will carry the new version, so its prompt must too.
                self._caches[episode].ids.clear()

    def step(self) -> None:
        """One forward pass: a token for each turn that is decoding, and a piece of the others' prompts."""
        for turn in [*self._running.values(), *self._waiting.values()]:
            if turn.result.cancelled():
                self._end(turn.episode, SamplerError("The turn was cancelled."))
        self._admit()
        turns, segments = self._next_batch()
        if not turns:
            return
        logits = self._model.forward(segments)
        ready = [row for row, turn in enumerate(turns) if segments[row].end == len(turn.ids)]
        draws = _draw(logits[ready] / self._temperature, [turns[row].random.random() for row in ready])
        for row, (token, logprob) in zip(ready, draws, strict=True):
            self._extend(turns[row], token, logprob)

    def _admit(self) -> None:
        for turn in list(self._waiting.values()):
            if any(self._will_cache(other, turn.ids) for other in self._running.values()):
                continue  # Copying a sibling's prefill is cheaper than repeating it.
            if (
                sum(other.max_length for other in self._running.values()) + turn.max_length
                > self._cache_tokens
            ):
                return  # Nothing may overtake it, or short turns would starve a long one.
            self._caches[turn.episode] = self._cache_for(turn)
            self._running[turn.episode] = self._waiting.pop(turn.episode)

    def _will_cache(self, turn: Turn, prompt: list[int]) -> bool:
        """Whether the turn has yet to prefill some of this same prompt that another could copy."""
        return (
            not turn.logprobs and turn.ids == prompt and len(self._caches[turn.episode].ids) < len(prompt) - 1
        )

    def _cache_for(self, turn: Turn) -> KVCache:
        """Make room for the turn, and start it from the longest prefix that any episode has cached."""
        reusable = turn.ids[:-1]  # The last token is run in any case, for its logits.
        sources = (cache for episode, cache in self._caches.items() if episode not in self._stale)
        source = max(sources, key=lambda cache: cache.common_prefix(reusable), default=None)

        self._caches.pop(turn.episode, None)
        idle = [episode for episode in self._caches if episode not in self._running]
        idle.sort(key=lambda episode: episode in self._waiting)  # Those about to be used go last.
        while sum(cache.capacity for cache in self._caches.values()) + turn.max_length > self._cache_tokens:
            del self._caches[idle.pop(0)]

        cache = self._model.new_cache(turn.max_length)
        if source is not None:
            cache.copy_prefix(source, source.common_prefix(reusable))
        return cache

    def _next_batch(self) -> tuple[list[Turn], list[Segment]]:
        turns, segments = [], []
        room = PREFILL_TOKENS_PER_STEP
        for episode, turn in self._running.items():
            cache = self._caches[episode]
            if turn.logprobs:
                ids = turn.ids[-1:]
            else:
                ids = turn.ids[len(cache.ids) :][:room]
                room -= len(ids)
            if ids:
                turns.append(turn)
                segments.append(Segment(cache, ids))
        return turns, segments

    def _extend(self, turn: Turn, token: int, logprob: float) -> None:
        if math.isnan(logprob):
            self._stale.add(turn.episode)  # Nobody may build on this cache.
            self._end(turn.episode, non_finite(self._version))
            return
        if not turn.logprobs:
            turn.first_version = self._version
        turn.ids.append(token)
        turn.logprobs.append(logprob)

        stopped = token in turn.stop_ids
        if stopped or len(turn.ids) == turn.max_length:
            sampled = turn.ids[-len(turn.logprobs) :]
            self._end(
                turn.episode, Completion(sampled, turn.logprobs, stopped, turn.first_version, self._version)
            )

    def _end(self, episode: str, outcome: Completion | Exception) -> None:
        """Answer the episode's turn, if it has one."""
        turn = self._running.pop(episode, None) or self._waiting.pop(episode, None)
        if episode in self._stale:
            self._stale.remove(episode)
            del self._caches[episode]
        if turn is not None:
            settle(turn.result, outcome)


def settle(future: Future[Any], outcome: object) -> None:
    """Give the future a result or an error, unless its caller has cancelled it, as it may at any moment."""
    with suppress(InvalidStateError):
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _draw(logits: Tensor, uniforms: list[float]) -> Iterator[tuple[int, float]]:
    """For each row, a token and its log-probability, which is NaN unless all the row's logits are finite.

    It inverts the distribution function: one random number a row, where `multinomial` takes one a token.
    """
    logprobs = logits.log_softmax(dim=1)
    cumulative = logprobs.exp().cumsum(dim=1, dtype=torch.float64)
    points = cumulative.new_tensor(uniforms)[:, None] * cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, points, right=True).clamp_(max=logits.shape[1] - 1)
    chosen = logprobs.gather(1, tokens)[:, 0].where(logprobs.amin(dim=1).isfinite(), math.nan)
    return zip(tokens[:, 0].tolist(), chosen.tolist(), strict=True)
