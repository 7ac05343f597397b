"""Policies: a model of ours, whose episode is one growing list of token ids, and a model behind an API."""

import asyncio
import base64
import math
import random
import uuid
from array import array
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Protocol, runtime_checkable

from pydantic import BaseModel, JsonValue, TypeAdapter

from faraday.clock import Clock
from faraday.config.endpoints import endpoint_for
from faraday.config.settings import RolloutSettings, Settings
from faraday.errors import FaradayError
from faraday.gateway.client import BudgetSpent, ModelClient, TooLong, open_client
from faraday.gateway.client_protocols import Call
from faraday.gateway.server import Gateway
from faraday.rollout.renderer import Renderer
from faraday.sampler.protocol import Completion, Sampler, SamplerError, non_finite
from faraday.store.episode import (
    Ending,
    MalformedCall,
    Message,
    Reply,
    ToolCall,
    ToolSchema,
    Turn,
    TurnTokens,
)
from faraday.store.ledger import Spending

_POLL_SECONDS = 2.0

_ARGUMENTS = TypeAdapter(dict[str, JsonValue])


class CutShort(Exception):
    """The policy ran out of tokens. What it had written is kept and trained on, but not carried out."""

    def __init__(self, ending: Ending, reply: Reply | None = None) -> None:
        super().__init__(ending)
        self.ending, self.reply = ending, reply


class Policy(Protocol):
    """The researcher of one episode."""

    async def reply(self, observations: Sequence[Message]) -> Reply:
        """Take a turn, given what has been said since the last one."""


@runtime_checkable
class Resumable(Protocol):
    """A policy whose episode another process can go on with. Any other's begins again."""

    def state_dict(self) -> JsonValue:
        """What it knows after its last reply, beyond what the turns hold."""

    def load_state_dict(self, turns: Sequence[Turn], state: JsonValue) -> None:
        """Become the policy that had just made the last of these replies."""


class SampledPolicy:
    """Sampled ids are decoded for the tools to read, and never encoded again."""

    def __init__(
        self,
        sampler: Sampler,
        renderer: Renderer,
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
        self._sampler, self._renderer, self._episode = sampler, renderer, episode
        self._context_tokens, self._turn_tokens = context_tokens, turn_tokens
        self._seed, self._clock = seed, clock or Clock(math.inf)
        self.load_state_dict([], None)

    def state_dict(self) -> JsonValue:
        return None

    def load_state_dict(self, turns: Sequence[Turn], state: JsonValue) -> None:
        self._seeds = random.Random(self._seed)
        self._ids = array("i")  # a list this long would slow every garbage collection
        for turn in turns:
            assert turn.reply.tokens
            self._ids += turn.reply.tokens.packed_prompt_ids + turn.reply.tokens.packed_ids
            self._seeds.getrandbits(32)

    async def reply(self, observations: Sequence[Message]) -> Reply:
        added = (
            self._renderer.continuation(self._ids[-1], observations)
            if self._ids
            else self._renderer.opening(observations)
        )
        room = self._context_tokens - len(self._ids) - len(added)
        if room <= 0 and not self._ids:
            raise FaradayError(f"The prompt alone has {len(added)} tokens. Raise rollout.context_tokens.")
        if room <= 0:
            raise CutShort(Ending.CONTEXT_FULL)
        sampling = self._sampler.sample(
            self._episode,
            self._ids + array("i", added),
            max_tokens=min(room, self._turn_tokens),
            stop_ids=self._renderer.stop_ids,
            seed=self._seeds.getrandbits(32),
        )
        sampled = await self._timed(sampling)
        if not all(map(math.isfinite, sampled.logprobs)):
            raise non_finite(sampled.last_version)
        self._ids.extend([*added, *sampled.ids])
        tokens = TurnTokens(
            prompt_ids=added,
            ids=sampled.ids,
            logprobs=sampled.logprobs,
            first_version=sampled.first_version,
            last_version=sampled.last_version,
        )
        reply = self._renderer.decode_reply(sampled.ids).model_copy(update={"tokens": tokens})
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
    renderer: Renderer,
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
            renderer,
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


class _ApiState(BaseModel):
    """The provider's own items, since the turns lack its ids and its encrypted or signed reasoning."""

    history: list[JsonValue]
    open_calls: list[Call]
    used_tokens: int
    spent: Spending


class ApiPolicy:
    """Only the provider can count tokens, so the context is measured by what it reported last."""

    def __init__(
        self, client: ModelClient, tools: Sequence[dict[str, Any]], *, context_tokens: int, turn_tokens: int
    ) -> None:
        self._client, self._conversation = client, client.conversation(tools)
        self._context_tokens, self._turn_tokens = context_tokens, turn_tokens
        self._used_tokens = self._turns = 0
        self._open_calls: list[Call] = []

    def state_dict(self) -> JsonValue:
        return _ApiState(
            history=self._conversation.history,
            open_calls=self._open_calls,
            used_tokens=self._used_tokens,
            spent=self._client.account.spent,
        ).model_dump(mode="json")

    def load_state_dict(self, turns: Sequence[Turn], state: JsonValue) -> None:
        if turns:
            known = _ApiState.model_validate(state)
            self._conversation.history, self._open_calls = known.history, known.open_calls
            self._used_tokens, self._turns = known.used_tokens, len(turns)
            self._client.account.spent = known.spent

    async def reply(self, observations: Sequence[Message]) -> Reply:
        self._hear(observations)
        room = self._context_tokens - self._used_tokens
        if room <= 0:
            raise CutShort(Ending.CONTEXT_FULL)
        try:
            turn = await self._client.complete(self._conversation, min(room, self._turn_tokens))
        except BudgetSpent:
            raise CutShort(Ending.OUT_OF_BUDGET) from None
        except TooLong as error:
            if not self._turns:
                raise FaradayError(f"{error}\nLower rollout.turn_tokens, or choose another model.") from None
            raise CutShort(Ending.CONTEXT_FULL) from None
        if turn.input_tokens >= self._context_tokens and not self._turns:
            raise FaradayError(
                f"The prompt alone has {turn.input_tokens} tokens. Raise rollout.context_tokens."
            )
        self._turns += 1
        self._used_tokens = turn.input_tokens + turn.output_tokens or self._used_tokens
        self._open_calls = turn.calls

        content = f"{turn.text}\n[Refused: {turn.refusal}]".lstrip() if turn.refusal else turn.text
        reply = Reply(reasoning=turn.reasoning, content=content, calls=list(map(_read, turn.calls)))
        out_of_room = turn.context_full or (turn.truncated and room < self._turn_tokens)
        if out_of_room or self._used_tokens > self._context_tokens:
            raise CutShort(Ending.CONTEXT_FULL, reply)
        if turn.truncated:
            spent = self._client.account.over_budget
            raise CutShort(Ending.OUT_OF_BUDGET if spent else Ending.TURN_TOO_LONG, reply)
        return reply

    def _hear(self, observations: Sequence[Message]) -> None:
        results = [message for message in observations if message.role == "tool"]
        for call, result in zip(self._open_calls, results, strict=True):
            self._conversation.add_result(call, result.content)
        for result in results:  # in a user's message, since Chat Completions takes no image from a tool
            if result.image:
                self._conversation.add("user", [result.content, base64.b64decode(result.image)])
        for message in observations:
            if message.role != "tool":
                self._conversation.add(message.role, [message.content])


@asynccontextmanager
async def api_policy(
    settings: Settings, gateway: Gateway, tools: Sequence[ToolSchema], purpose: str, clock: Clock
) -> AsyncIterator[ApiPolicy]:
    """`researcher.*`, for one episode on this clock. Its provider's failure interrupts the block."""
    limits, account = settings.rollout, gateway.account(endpoint_for(settings, "researcher"), purpose, clock)
    async with account.guard(), open_client(gateway, account) as client:
        yield ApiPolicy(client, tools, context_tokens=limits.context_tokens, turn_tokens=limits.turn_tokens)


def _read(call: Call) -> ToolCall | MalformedCall:
    try:
        read = ToolCall(name=call.name, arguments=_ARGUMENTS.validate_json(call.arguments))
        # Arguments can be nested so deep that they parse, and the episode that holds them would not.
        Turn.model_validate_json(Turn(reply=Reply(calls=[read])).model_dump_json())
    except ValueError:
        error = f"The arguments of {call.name} must be one JSON object."
        return MalformedCall(text=f"{call.name} {call.arguments}", error=error)
    return read
