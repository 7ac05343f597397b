"""Tokens in, tokens out: a policy whose episode is one growing list of ids."""

import random
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from pydantic import JsonValue

from faraday.config.settings import RolloutSettings
from faraday.errors import FaradayError
from faraday.records.episode import Ending, Message, Reply, Turn, TurnTokens
from faraday.rollout.chat_format import ChatFormat
from faraday.rollout.policy import CutShort
from faraday.sampler.protocol import Sampler, SamplerError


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
    ) -> None:
        self._sampler, self._chat, self._episode = sampler, chat, episode
        self._context_tokens, self._turn_tokens = context_tokens, turn_tokens
        self._seed = seed
        self.recall([], None)

    def memory(self) -> JsonValue:
        return None

    def recall(self, turns: Sequence[Turn], memory: JsonValue) -> None:
        self._seeds = random.Random(self._seed)
        self._ids: list[int] = []
        for turn in turns:
            assert turn.reply.tokens
            self._ids += turn.reply.tokens.prompt_ids + turn.reply.tokens.ids
            self._seeds.getrandbits(32)

    async def reply(self, news: Sequence[Message]) -> Reply:
        added = self._chat.continuation(self._ids[-1], news) if self._ids else self._chat.opening(news)
        room = self._context_tokens - len(self._ids) - len(added)
        if room <= 0 and not self._ids:
            raise FaradayError(f"The prompt alone has {len(added)} tokens. Raise rollout.context_tokens.")
        if room <= 0:
            raise CutShort(Ending.CONTEXT_FULL)
        sampled = await self._sampler.sample(
            self._episode,
            self._ids + added,
            max_tokens=min(room, self._turn_tokens),
            stop_ids=self._chat.stop_ids,
            seed=self._seeds.getrandbits(32),
        )
        self._ids += added + sampled.ids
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


@asynccontextmanager
async def sampled_policy(
    sampler: Sampler, chat: ChatFormat, limits: RolloutSettings, seed: str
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
        )
    finally:
        with suppress(SamplerError):
            await sampler.release(episode)
