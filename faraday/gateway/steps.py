"""The conversation between an agent and its model, each item once, though requests repeat the history."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from faraday.clock import Clock
from faraday.gateway.request_filter import Json
from faraday.store.episode import AgentStep

Kind = Literal["instruction", "message", "call", "output"]

_MAX_STEP_CHARS = 20_000
_MAX_CHARS_OF_A_KIND = 1_000_000  # so that a flood of outputs can't crowd out the model's calls
_STEP_OVERHEAD_CHARS = 50
# The CLIs send these parts of their system prompts under the user's role.
_CLI_TAGS = ("system-reminder", "environment_context")


class _Sent(NamedTuple):
    kind: Kind
    id: str  # of the message, or of the call that an output is for; it may be empty
    text: str


class StepLog:
    def __init__(self, clock: Clock | None) -> None:
        self.steps: list[AgentStep] = []
        self._clock = clock
        self._chars: Counter[Kind] = Counter()
        self._seen: set[int] = set()
        self._unanswered: set[int] = set()

    @property
    def seen(self) -> list[int]:
        return list(self._seen)

    def resume(self, steps: Sequence[AgentStep], seen: Sequence[int]) -> None:
        self.steps, self._seen = list(steps), set(seen)
        for step in steps:
            self._chars[step.kind] += len(step.text) + _STEP_OVERHEAD_CHARS

    def asked(self, body: Json) -> set[int]:
        """Note what is new in a request. Pass the result to `answered` if the model answers it."""
        history = list(_history(body))
        last_of_the_model = max((at for at, item in enumerate(history) if item is None), default=-1)
        session = str(body.get("prompt_cache_key") or body.get("metadata"))
        repeats: Counter[_Sent] = Counter()
        unanswered_ids = set()
        for at, item in enumerate(history):
            if item is None or self._full(item.kind):
                continue
            repeats[item] += 1
            identity = _identity(item, repeats[item])
            new = identity not in self._seen
            if at > last_of_the_model and not item.id:
                # With no id, the same words are a retry until they've been answered, and then a new request.
                unanswered_ids.add(waiting := hash((identity, session)))
                new = waiting not in self._unanswered
                self._unanswered.add(waiting)
            self._seen.add(identity)
            if new:
                self._add(item.kind, item.text)
        return unanswered_ids

    def answered(self, unanswered_ids: set[int]) -> None:
        self._unanswered -= unanswered_ids

    def said(self, text: str) -> None:
        if text:
            self._add("message", text)

    def called(self, text: str) -> None:
        self._add("call", text)

    def _full(self, kind: Kind) -> bool:
        return self._chars[kind] > _MAX_CHARS_OF_A_KIND

    def _add(self, kind: Kind, text: str) -> None:
        if self._full(kind):
            return
        if len(text) > _MAX_STEP_CHARS:
            half = _MAX_STEP_CHARS // 2
            text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out]\n{text[-half:]}"
        self._chars[kind] += len(text) + _STEP_OVERHEAD_CHARS
        if self._full(kind):
            text = f"[This {kind} and later ones are left out, past {_MAX_CHARS_OF_A_KIND:,} characters.]"
        text = text.encode(errors="replace").decode()  # JSON can carry half a character, and a file can't
        self.steps.append(AgentStep(seconds=self._clock.elapsed if self._clock else 0, kind=kind, text=text))


def _identity(item: _Sent, repeat: int) -> int:
    """A hash of an item that is the same in every process, which `hash` is not."""
    text = "\0".join([*item, str(repeat)]).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(text).digest()[:8])


def _history(body: Json) -> Iterator[_Sent | None]:
    """A request's instructions and outputs.

    None stands for what it attributes to the model, which is ignored.
    """
    items = body.get("input") or body.get("messages")
    for item in _objects([{"role": "user", "content": items}] if isinstance(items, str) else items):
        role, kind = item.get("role"), str(item.get("type"))
        if role == "user":
            yield from _from_the_user(item)
        elif role == "tool":
            yield _Sent("output", str(item.get("tool_call_id")), _text(item.get("content")))
        elif kind.endswith("_output"):
            yield _Sent("output", str(item.get("call_id")), _text(item.get("output")))
        elif role == "assistant" or kind.endswith("_call"):
            yield None


def _from_the_user(message: Json) -> Iterator[_Sent]:
    for block in _blocks(message.get("content")):
        if block.get("type") == "tool_result":
            yield _Sent("output", str(block.get("tool_use_id")), _text(block.get("content")))
        elif isinstance(text := block.get("text"), str) and text and not _is_the_clis(text.strip()):
            yield _Sent("instruction", str(message.get("id") or ""), text)


def _is_the_clis(text: str) -> bool:
    return any(
        text.startswith(f"<{tag}>") and text.partition(f"</{tag}>")[1:] == (f"</{tag}>", "")
        for tag in _CLI_TAGS
    )


def _text(content: Any) -> str:
    return "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in _blocks(content))


def _blocks(content: Any) -> list[Json]:
    return [{"text": content}] if isinstance(content, str) else _objects(content)


def _objects(value: Any) -> list[Json]:
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []
