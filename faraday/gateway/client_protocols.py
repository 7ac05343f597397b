"""A conversation with a model, in each of the two protocols that OpenAI-compatible servers speak."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from faraday.config.endpoints import Endpoint
from faraday.gateway.replies import chat_texts

if TYPE_CHECKING:
    from openai import AsyncOpenAI

Json = dict[str, Any]


class Call(NamedTuple):
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


@dataclass(frozen=True)
class Completion:
    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: list[Call] = field(default_factory=list)
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


class Unreadable(Exception):
    """The server answered with success, and with something that is not a completion."""


class Conversation(ABC):
    """A history that only grows. `tools` are in Chat Completions' form; `schema` is of the answers."""

    def __init__(self, tools: Sequence[Json] = (), schema: Json | None = None) -> None:
        self._tools, self._schema = tools, schema
        self.history: list[Any] = []

    def add(self, role: str, parts: Sequence[str | bytes]) -> None:
        """Append a message of texts and PNG images."""
        if all(isinstance(part, str) for part in parts):  # A plain string is what every server takes.
            self.history.append({"role": role, "content": "\n\n".join(map(str, parts))})
        else:
            self.history.append({"role": role, "content": [self._part(part) for part in parts if part]})

    @abstractmethod
    def add_result(self, call: Call, text: str) -> None: ...

    @abstractmethod
    async def advance(self, sdk: "AsyncOpenAI", endpoint: Endpoint, max_tokens: int | None) -> Completion:
        """Get the model's next turn, and add it to the history."""

    @abstractmethod
    def _part(self, part: str | bytes) -> Json: ...


class ResponsesConversation(Conversation):
    """A conversation over /responses. The provider stores nothing, so encrypted reasoning is sent back."""

    def add_result(self, call: Call, text: str) -> None:
        self.history.append({"type": "function_call_output", "call_id": call.id, "output": text})

    async def advance(self, sdk: "AsyncOpenAI", endpoint: Endpoint, max_tokens: int | None) -> Completion:
        options = _given(
            include=["reasoning.encrypted_content"],
            reasoning=_given(effort=endpoint.effort, summary=None if self._schema else "auto"),
            max_output_tokens=max_tokens and max(16, max_tokens),  # the least that OpenAI takes
            # Strict is this protocol's default, and would make every optional argument a required one.
            tools=[{"type": "function", "strict": False, **tool["function"]} for tool in self._tools],
            text=self._schema and {"format": {"type": "json_schema", **_named(self._schema)}},
        )
        response = await sdk.responses.create(
            model=endpoint.model, input=self.history, store=False, **options
        )
        if getattr(response, "output", None) is None or response.status not in ("completed", "incomplete"):
            raise Unreadable(getattr(response, "error", None) or response)
        for item in response.output:
            self.history.append(echo := item.to_dict(exclude_none=True, warnings=False))
            if item.type == "reasoning":  # OpenAI refuses this field of its own as an unknown parameter.
                echo.pop("status", None)

        messages = [item for item in response.output if item.type == "message"]
        # A model may comment on its work before the message that holds the answer.
        parts = [
            part for message in (messages[-1:] if self._schema else messages) for part in message.content
        ]
        thoughts = [
            thought.text
            for item in response.output
            if item.type == "reasoning"
            for thought in item.summary or item.content or ()
        ]
        filtered = response.incomplete_details and response.incomplete_details.reason == "content_filter"
        refusals = [part.refusal for part in parts if part.type == "refusal"]
        return Completion(
            text="\n\n".join(part.text for part in parts if part.type == "output_text"),
            reasoning="\n\n".join(thoughts),
            refusal=_FILTERED if filtered else " ".join(refusals),
            calls=[
                Call(c.call_id, c.name, c.arguments) for c in response.output if c.type == "function_call"
            ],
            truncated=response.status == "incomplete" and not filtered,
            input_tokens=response.usage.input_tokens if response.usage else 0,
            output_tokens=response.usage.output_tokens if response.usage else 0,
        )

    def _part(self, part: str | bytes) -> Json:
        if isinstance(part, str):
            return {"type": "input_text", "text": part}
        return {"type": "input_image", "image_url": _data_url(part), "detail": "high"}


class ChatConversation(Conversation):
    """A conversation over /chat/completions."""

    def add_result(self, call: Call, text: str) -> None:
        self.history.append({"role": "tool", "tool_call_id": call.id, "content": text})

    async def advance(self, sdk: "AsyncOpenAI", endpoint: Endpoint, max_tokens: int | None) -> Completion:
        options = _given(
            reasoning_effort=endpoint.effort,
            max_completion_tokens=max_tokens,
            tools=list(self._tools),
            response_format=self._schema and {"type": "json_schema", "json_schema": _named(self._schema)},
        )
        response = await sdk.chat.completions.create(model=endpoint.model, messages=self.history, **options)
        if not getattr(response, "choices", None):
            raise Unreadable(getattr(response, "error", None) or response)
        message, finish = response.choices[0].message, response.choices[0].finish_reason
        said: Json = message.to_dict(warnings=False)
        calls = [call for call in said.get("tool_calls") or () if call.get("type") != "custom"]
        text, thoughts = chat_texts(said)
        # Servers add fields of their own, such as reasoning and its signatures, and want them back unchanged.
        echo = {
            "role": "assistant",
            "content": said.get("content") or "",
            **_given(**message.model_extra or {}),
        }
        self.history.append(echo | _given(tool_calls=list(map(_echo, calls))))
        return Completion(
            text=text,
            reasoning=thoughts,
            refusal=_FILTERED if finish == "content_filter" else message.refusal or "",
            calls=[Call(c["id"], c["function"]["name"], c["function"].get("arguments") or "") for c in calls],
            truncated=finish == "length",
            input_tokens=response.usage.prompt_tokens if response.usage else 0,
            output_tokens=response.usage.completion_tokens if response.usage else 0,
        )

    def _part(self, part: str | bytes) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image_url", "image_url": {"url": _data_url(part), "detail": "high"}}


_FILTERED = "The provider's content filter stopped the answer."


def _given(**options: Any) -> Json:
    return {name: value for name, value in options.items() if value}


def _named(schema: Json) -> Json:
    return {"name": "answer", "strict": True, "schema": schema}


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _echo(call: Json) -> Json:
    """A tool call for the history.

    Broken arguments are blanked, or a chat template would fail on each turn.
    """
    try:
        whole = isinstance(json.loads(call["function"].get("arguments") or ""), dict)
    except (ValueError, RecursionError):
        whole = False
    function = call["function"] | ({} if whole else {"arguments": "{}"})
    kept = {name: value for name, value in call.items() if name != "index" and value is not None}
    return kept | {"type": "function", "function": function}
