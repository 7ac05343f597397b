"""The turns that a judge is shown of a Harbor agent's work, from its ATIF trajectory."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, JsonValue

from faraday.store.episode import Message, Reply, ToolCall, Turn

_log = logging.getLogger(__name__)

_MAX_BYTES = 256 << 20
_MISSING = "[No record of this attempt's turns reached us. Go by its files and its git history.]"


class _Part(BaseModel):
    type: str
    text: str | None = None


class _Call(BaseModel):
    function_name: str
    arguments: dict[str, JsonValue] = {}


class _Result(BaseModel):
    content: str | list[_Part] | None = None


class _Observation(BaseModel):
    results: list[_Result] = []


class _Step(BaseModel):
    source: str
    timestamp: datetime | None = None
    message: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None

    @property
    def time(self) -> float:
        """In seconds, or 0 if it has none."""
        when = self.timestamp
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp() if when else 0


class _Trajectory(BaseModel):
    steps: list[_Step]


def read_turns(path: Path) -> list[Turn]:
    """One turn for each step of the agent, without its reasoning. With none, one turn that says so."""
    steps = _read_steps(path)
    start = next((step.time for step in steps if step.time), 0)
    turns, seconds = [], 0.0
    for step in steps:
        seconds = max(seconds, step.time - start)
        if step.source == "agent":
            turns.append(_turn(step, seconds))
    return turns or [Turn(reply=Reply(), results=[Message(role="user", content=_MISSING)])]


def _read_steps(path: Path) -> list[_Step]:
    """The agent can write this file, so a bad one must not spare it a verdict."""
    try:
        if path.is_file() and path.stat().st_size <= _MAX_BYTES:
            return _Trajectory.model_validate_json(path.read_bytes()).steps
    except ValueError as error:
        _log.warning("%s is not an ATIF trajectory, so the judge gets no trace: %.500s", path, error)
    return []


def _turn(step: _Step, seconds: float) -> Turn:
    results = step.observation.results if step.observation else []
    return Turn(
        reply=Reply(
            content=_text(step.message),
            calls=[ToolCall(name=c.function_name, arguments=c.arguments) for c in step.tool_calls or []],
        ),
        results=[Message(role="tool", content=_text(result.content)) for result in results],
        seconds=seconds,
    )


def _text(content: str | list[_Part] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.text or f"[{part.type}]" for part in content)
    return content or ""
