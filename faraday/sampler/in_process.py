"""The sampler that needs no server: a transformers model in a background thread."""

import asyncio
import math
import threading
import traceback
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from random import Random
from typing import Any, Literal, TypeVar

import torch

from faraday.bf16 import has_native_bf16
from faraday.clock import Clock
from faraday.errors import FaradayError
from faraday.sampler.batcher import Batcher, Turn, settle
from faraday.sampler.model import PolicyModel
from faraday.sampler.protocol import Completion, SamplerError

_T = TypeVar("_T")
_Command = Callable[[], None]
_HANG_SECONDS = 600  # for one step, which on a CPU may read a long prompt


class InProcessSampler:
    """Samples concurrent episodes in one batch, from the base model (version 0) until an adapter is loaded.

    A running turn holds its prompt's length plus `max_tokens` of the `cache_tokens`. To make room, idle
    episodes lose their caches, and after that new turns wait. An unexpected error in the model's thread may
    have left the weights in any state, so it fails every request, then and later.

    A frozen version gets a second copy of the model and of the cache, and the two take turns to step.
    """

    def __init__(
        self,
        model: Path,
        *,
        temperature: float = 1.0,
        device: Literal["cpu", "cuda"] = "cpu",
        dtype: Literal["auto", "bf16", "fp32"] = "auto",
        cache_tokens: int = 32768,
    ) -> None:
        if not 0 < temperature < math.inf:
            raise FaradayError(f"The sampling temperature is {temperature}. Set it to a number above zero.")
        if device == "cuda" and not torch.cuda.is_available():
            raise FaradayError("The sampler's device is cuda, and torch finds no GPU. Set it to cpu.")
        bf16 = has_native_bf16(device) if dtype == "auto" else dtype == "bf16"
        read_model = partial(
            PolicyModel, model, torch.device(device), torch.bfloat16 if bf16 else torch.float32
        )
        policy = read_model()
        self._vocab_size, self._context, self._cache_tokens = policy.vocab_size, policy.context, cache_tokens

        self._clock = Clock(math.inf)  # It stands still while weights are loaded.
        self._began: dict[str, float] = {}  # on that clock, for each episode's running turn
        self._changing = asyncio.Lock()
        self._commands: SimpleQueue[_Command | None] = SimpleQueue()
        self._lock = threading.Lock()  # Guards the next two, so that no request slips past the thread's end.
        self._unanswered: set[Future[Any]] = set()
        self._why_stopped: str | None = None
        # Only the thread touches these.
        self._live = Batcher(policy, temperature, cache_tokens)
        self._frozen: Batcher | None = None
        self._new_batcher = lambda: Batcher(read_model(), temperature, cache_tokens)
        self._thread = threading.Thread(target=self._serve, name="sampler", daemon=True)
        self._thread.start()

    async def sample(
        self,
        episode: str,
        prompt: Sequence[int],
        *,
        max_tokens: int,
        stop_ids: Collection[int],
        seed: int,
        frozen: int | None = None,
    ) -> Completion:
        """Sample a turn of up to `max_tokens`, or as many as the model's context has room for."""
        if not 0 < len(prompt) < self._context:
            raise ValueError(f"A prompt has 1 to {self._context - 1} tokens, and this one has {len(prompt)}.")
        if min(prompt) < 0 or max(prompt) >= self._vocab_size:
            raise ValueError(f"The prompt has ids outside the model's vocabulary of {self._vocab_size}.")
        if max_tokens < 1:
            raise ValueError(f"max_tokens must be at least 1, and is {max_tokens}.")
        max_length = min(len(prompt) + max_tokens, self._context)
        if max_length > self._cache_tokens:
            raise SamplerError(
                f"The prompt and its turn need {max_length} tokens of cache, and the sampler has "
                f"{self._cache_tokens}. Raise cache_tokens."
            )
        turn = Turn(episode, list(prompt), max_length, frozenset(stop_ids), Random(seed))
        began = self._began[episode] = self._clock.elapsed
        try:
            completion = await self._request(partial(self._add, turn, frozen), turn.result)
        finally:
            self._began.pop(episode, None)
        return replace(completion, seconds=self._clock.elapsed - began)

    async def turn_seconds(self, episode: str, *, check: bool) -> float | None:
        if check:
            answer: Future[None] = Future()
            try:
                async with asyncio.timeout(_HANG_SECONDS):
                    await self._request(partial(settle, answer, None), answer)
            except TimeoutError:
                raise SamplerError(f"The sampler has finished no step in {_HANG_SECONDS} s.") from None
        async with self._changing:
            return self._clock.elapsed - self._began[episode] if episode in self._began else None

    async def release(self, episode: str) -> None:
        """Never fails, so that it is safe in clean-up. An abandoned turn raises SamplerError."""
        self._commands.put(partial(self._release, episode))

    async def load(self, adapter: Path | None, version: int) -> None:
        await self._change(partial(self._live.load, adapter, version))

    async def freeze(self, adapter: Path | None, version: int) -> None:
        """Serve these weights to turns that ask for `frozen=version`, whatever is loaded meanwhile.

        None is the base model. They replace the last frozen ones, whose turns fail.
        """
        await self._change(partial(self._freeze, adapter, version))

    def close(self) -> None:
        """Stop after the current step. Unanswered requests raise SamplerError."""
        self._commands.put(None)
        self._thread.join()

    async def _change(self, change: _Command) -> None:
        changed: Future[None] = Future()

        def attempt() -> None:
            try:
                change()
            except SamplerError as refusal:
                settle(changed, refusal)
            else:
                settle(changed, None)

        async with self._changing:
            with self._clock.paused():
                await self._request(attempt, changed)

    async def _request(self, command: _Command, answer: Future[_T]) -> _T:
        with self._lock:
            if self._why_stopped is not None:
                raise SamplerError(self._why_stopped)
            self._unanswered.add(answer)
        self._commands.put(command)
        try:
            return await asyncio.wrap_future(answer)
        finally:
            with self._lock:
                self._unanswered.remove(answer)

    def _serve(self) -> None:
        why = "The sampler is closed."
        try:
            with torch.inference_mode():
                self._run()
        except Exception:
            # As text, because an exception's cause is lost on its way to another process.
            why = f"The sampler has stopped, after this error:\n{traceback.format_exc()}"
        finally:
            with self._lock:
                self._why_stopped = why
                unanswered = list(self._unanswered)
            for answer in unanswered:
                settle(answer, SamplerError(why))

    def _run(self) -> None:
        while True:
            busy = [batcher for batcher in (self._live, self._frozen) if batcher and batcher.busy]
            if busy and self._commands.empty():
                for batcher in busy:
                    batcher.step()
            elif command := self._commands.get():
                command()
            else:
                return

    def _add(self, turn: Turn, frozen: int | None) -> None:
        if frozen is None:
            self._live.add(turn)
        elif self._frozen and self._frozen.version == frozen:
            self._frozen.add(turn)
        else:
            settle(turn.result, SamplerError(f"Version {frozen} is not the frozen one."))

    def _release(self, episode: str) -> None:
        for batcher in filter(None, (self._live, self._frozen)):
            batcher.release(episode)

    def _freeze(self, adapter: Path | None, version: int) -> None:
        try:
            self._frozen = self._frozen or self._new_batcher()
        except (FaradayError, torch.OutOfMemoryError) as error:
            raise SamplerError(f"Cannot make a second copy of the model: {error}") from error
        self._frozen.clear()
        self._frozen.load(adapter, version)
