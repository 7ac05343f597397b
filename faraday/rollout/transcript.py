"""Tokens in, tokens out: a policy whose episode is one growing list of ids."""

import asyncio
import math
import random
import uuid
from array import array
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from pydantic import JsonValue

from faraday.clock import Clock
from faraday.config.settings import RolloutSettings
from faraday.errors import FaradayError
from faraday.records.episode import Ending, Message, Reply, Turn, TurnTokens
from faraday.rollout.chat_format import ChatFormat
from faraday.rollout.policy import CutShort
from faraday.sampler.protocol import Completion, Sampler, SamplerError

_POLL_SECONDS = 2.0


class SampledPolicy:
    """Sampled ids are decoded for the tools to read, and never encoded again."""

    def __init__(
        self,
        sampler: Sampler,
        chat: ChatFormat,
        episode: str,
        *,
        context_tokens: int,
        turn_tokens: int,
        seed: str,
        clock: Clock | None = None,
        polls: bool = True,
    ) -> None:
        """`polls` corrects the clock during a turn too, for a sandbox whose programs can read it."""
        self._poll_seconds = _POLL_SECONDS if polls else None
        self._sampler, self._chat, self._episode = sampler, chat, episode
        self._context_tokens, self._turn_tokens = context_tokens, turn_tokens
        self._seed, self._clock = seed, clock or Clock(math.inf)
        self.recall([], None)

    def memory(self) -> JsonValue:
        return None

    def recall(self, turns: Sequence[Turn], memory: JsonValue) -> None:
        self._seeds = random.Random(self._seed)
        self._ids = array("i")  # a list this long would slow every garbage collection
        for turn in turns:
            assert turn.reply.tokens
            self._ids += turn.reply.tokens.packed_prompt_ids + turn.reply.tokens.packed_ids
            self._seeds.getrandbits(32)

    async def reply(self, news: Sequence[Message]) -> Reply:
        added = self._chat.continuation(self._ids[-1], news) if self._ids else self._chat.opening(news)
        room = self._context_tokens - len(self._ids) - len(added)
        if room <= 0 and not self._ids:
            raise FaradayError(f"The prompt alone has {len(added)} tokens. Raise rollout.context_tokens.")
        if room <= 0:
            raise CutShort(Ending.CONTEXT_FULL)
        sampling = self._sampler.sample(
            self._episode,
            self._ids + array("i", added),
            max_tokens=min(room, self._turn_tokens),
            stop_ids=self._chat.stop_ids,
            seed=self._seeds.getrandbits(32),
        )
        sampled = await self._timed(sampling)
        self._ids.extend([*added, *sampled.ids])
        tokens = TurnTokens(
            prompt_ids=added,
            ids=sampled.ids,
            logprobs=sampled.logprobs,
            first_version=sampled.first_version,
            last_version=sampled.last_version,
        )
        reply = self._chat.decode_reply(sampled.ids).model_copy(update={"tokens": tokens})
        if not sampled.stopped:
            raise CutShort(Ending.CONTEXT_FULL if room < self._turn_tokens else Ending.TURN_TOO_LONG, reply)
        return reply

    async def _timed(self, sampling: Coroutine[Any, Any, Completion]) -> Completion:
        """Charge the clock for the sampler's work on a turn, and not for its outages and reloads."""
        clock, began = self._clock, self._clock.elapsed

        async def correct(*, check: bool) -> None:
            with clock.paused():
                worked = await self._sampler.turn_seconds(self._episode, check=check)
                if worked is None and check:  # its answer may be on the way
                    await asyncio.wait([turn], timeout=_POLL_SECONDS)
            if (worked := turn.result().seconds if turn.done() else worked) is not None:
                clock.set_back(began + worked)

        turn = asyncio.create_task(sampling)
        try:
            # A hung server looks like a slow turn for minutes, so it's checked before the time is called up.
            with clock.checked_by(partial(correct, check=True)):
                while not (await asyncio.wait([turn], timeout=self._poll_seconds))[0]:
                    await correct(check=False)
        finally:
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
        if (sampled := turn.result()).seconds is not None:
            clock.set_back(began + sampled.seconds)
        return sampled


@asynccontextmanager
async def sampled_policy(
    sampler: Sampler,
    chat: ChatFormat,
    limits: RolloutSettings,
    seed: str,
    clock: Clock,
    *,
    polls: bool = True,
) -> AsyncIterator[SampledPolicy]:
    """For one episode, whose cache the sampler frees afterwards."""
    episode = uuid.uuid4().hex
    try:
        yield SampledPolicy(
            sampler,
            chat,
            episode,
            context_tokens=limits.context_tokens,
            turn_tokens=limits.turn_tokens,
            seed=seed,
            clock=clock,
            polls=polls,
        )
    finally:
        with suppress(SamplerError):
            await sampler.release(episode)
