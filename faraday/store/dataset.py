"""Episodes as the rows of a `datasets` set, in the chat form that fine-tuning libraries take."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    Json,
    JsonValue,
    TypeAdapter,
    ValidationError,
)

from faraday.errors import FaradayError
from faraday.store.episode import Ending, Episode, MalformedCall, Message, Reply, ToolCall, Turn
from faraday.store.task import Split
from faraday.store.verdict import Score

TRAIN_FILE = "train.jsonl"

_ARGUMENTS: TypeAdapter[dict[str, JsonValue]] = TypeAdapter(Json[dict[str, JsonValue]])
_OTHER_FORMATS = (".arrow", ".parquet", ".csv")

_Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class _Function(BaseModel):
    name: _Text
    arguments: str  # JSON, since Arrow would give every call the arguments of all the others


class _Call(BaseModel):
    id: str | None = None
    type: Literal["function"] = "function"
    function: _Function
    error: str | None = None  # then it's malformed, has no name, and its arguments are what was written

    @classmethod
    def of(cls, call: ToolCall | MalformedCall, name: str) -> Self:
        if isinstance(call, MalformedCall):
            return cls(id=name, function=_Function(name="", arguments=call.text), error=call.error)
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        return cls(id=name, function=_Function(name=call.name, arguments=arguments))

    def recorded(self) -> ToolCall | MalformedCall:
        if self.error is not None:
            return MalformedCall(text=self.function.arguments, error=self.error)
        return ToolCall(
            name=self.function.name, arguments=_ARGUMENTS.validate_python(self.function.arguments)
        )


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: _Text = ""
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    weight: Literal[0, 1] | None = None  # 0 for a turn with an invalid call, which is not to be imitated
    credit: float | None = None


class Row(BaseModel):
    """One episode of a dataset. Only `task_id` and `messages` must outlast a user's edits."""

    format: Literal[1] = 1
    task_id: str
    split: Split | None = None
    step: int | None = None
    index: int | None = None
    reward: FiniteFloat | None = None
    advantage: float | None = None
    # Means over the judge's samples. `datasets` fills in None where rows have different names.
    scores: dict[str, Score | None] | None = None
    ending: Ending = Ending.FINISHED
    seconds: float = 0
    flags: list[str] = []
    messages: list[ChatMessage] = Field(min_length=1)

    def episode(self) -> Episode:
        prompt: list[Message] = []
        replies: list[tuple[ChatMessage, list[Message]]] = []
        for message in self.messages:
            if message.role == "assistant":
                replies.append((message, []))
            else:
                (replies[-1][1] if replies else prompt).append(
                    Message(role=message.role, content=message.content)
                )
        if not prompt:
            raise ValueError("its messages begin with a reply")
        turns = [_turn(message, results) for message, results in replies]
        facts = self.model_dump(include={"task_id", "split", "ending", "seconds"})
        return Episode(prompt=prompt, turns=turns, **facts)


def chat_messages(episode: Episode, credits: Sequence[float]) -> list[ChatMessage]:
    messages = [ChatMessage(**message.model_dump()) for message in episode.prompt]
    for number, (turn, credit) in enumerate(zip(episode.turns, credits, strict=True), 1):
        calls = [_Call.of(call, f"call_{number}_{k}") for k, call in enumerate(turn.reply.calls, 1)]
        messages.append(
            ChatMessage(
                role="assistant",
                content=turn.reply.content,
                reasoning_content=turn.reply.reasoning or None,
                tool_calls=calls or None,
                weight=0 if turn.invalid_calls else 1,
                credit=credit,
            )
        )
        unanswered = (call.id for call in calls)
        for result in turn.results:
            answered = next(unanswered, None) if result.role == "tool" else None
            messages.append(ChatMessage(**result.model_dump(exclude={"image"}), tool_call_id=answered))
    return messages


def dataset_file(source: Path) -> Path | None:
    """The training rows that this file or folder stands for. None for a folder of rollouts."""
    if source.is_dir() and (source / TRAIN_FILE).is_file():
        return source / TRAIN_FILE
    files = [source] if source.is_file() else [*source.glob("*.arrow"), *source.glob("train/*.arrow")]
    if any(file.suffix.lower() in _OTHER_FORMATS for file in files):
        raise FaradayError(f"{source} is not JSON Lines. Save the set with `.to_json('{TRAIN_FILE}')`.")
    return source if source.is_file() else None


def read_rows(file: Path) -> Iterator[tuple[Episode, float | None]]:
    """The episodes in a dataset's file, each with its reward."""
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                try:
                    row = Row.model_validate_json(line)
                    yield row.episode(), row.reward
                except ValueError as error:
                    raise FaradayError(
                        f"{file}, line {number}, is not a row of dataset format 1: {first_fault(error)}. "
                        "Give JSON Lines in UTF-8, as `faraday export` or `Dataset.to_json` writes them."
                    ) from None


def _turn(message: ChatMessage, results: list[Message]) -> Turn:
    calls = [call.recorded() for call in message.tool_calls or []]
    reply = Reply(reasoning=message.reasoning_content or "", content=message.content, calls=calls)
    is_bad = message.weight == 0 or any(isinstance(call, MalformedCall) for call in calls)
    return Turn(reply=reply, results=results, invalid_calls=int(is_bad))


def first_fault(error: Exception) -> str:
    """What is wrong with some input, in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip()
