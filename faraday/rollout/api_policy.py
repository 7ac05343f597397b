"""A model behind an API in the policy's seat. Its episodes are judged like any other, and have no tokens."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic import BaseModel, JsonValue, TypeAdapter

from faraday.clock import Clock
from faraday.config.endpoints import endpoint_for
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.gateway.client import BudgetSpent, ModelClient, TooLong, open_client
from faraday.gateway.client_protocols import Call
from faraday.gateway.server import Gateway
from faraday.records.episode import Ending, MalformedCall, Message, Reply, ToolCall, ToolSchema, Turn
from faraday.records.ledger import Spending
from faraday.rollout.policy import CutShort

_ARGUMENTS = TypeAdapter(dict[str, JsonValue])


class _Memory(BaseModel):
    """The provider's own items, since the turns lack its ids and its encrypted reasoning."""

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

    def memory(self) -> JsonValue:
        return _Memory(
            history=self._conversation.history,
            open_calls=self._open_calls,
            used_tokens=self._used_tokens,
            spent=self._client.account.spent,
        ).model_dump(mode="json")

    def recall(self, turns: Sequence[Turn], memory: JsonValue) -> None:
        if turns:
            known = _Memory.model_validate(memory)
            self._conversation.history, self._open_calls = known.history, known.open_calls
            self._used_tokens, self._turns = known.used_tokens, len(turns)
            self._client.account.spent = known.spent

    async def reply(self, news: Sequence[Message]) -> Reply:
        self._hear(news)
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
        if self._used_tokens > self._context_tokens or (turn.truncated and room < self._turn_tokens):
            raise CutShort(Ending.CONTEXT_FULL, reply)
        if turn.truncated:
            spent = self._client.account.over_budget
            raise CutShort(Ending.OUT_OF_BUDGET if spent else Ending.TURN_TOO_LONG, reply)
        return reply

    def _hear(self, news: Sequence[Message]) -> None:
        results = [message for message in news if message.role == "tool"]
        for call, result in zip(self._open_calls, results, strict=True):
            self._conversation.add_result(call, result.content)
        for message in news:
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
