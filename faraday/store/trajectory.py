"""An episode as the steps of a trajectory in ATIF, the Agent Trajectory Interchange Format, and back.

What ATIF has no field for is in `extra`, so nothing of an episode is lost.
"""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import atif

from faraday.store.episode import Episode, MalformedCall, Message, Reply, ToolCall, Turn, TurnTokens

SCHEMA_VERSION = "ATIF-v1.8"

Content = str | list[atif.ContentPart] | None

_FORMAT = "faraday_format"
_ADDED_IDS = "added_prompt_token_ids"
_TURN_FIELDS = {"invalid_calls", "changed_files", "seconds"}
_VERSIONS = {"first_version", "last_version"}


def read_trajectory(file: Path) -> atif.Trajectory:
    """Raises ValueError for a file that is not valid ATIF."""
    trajectory = atif.Trajectory.model_validate_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    # Harbor's own models check these two, and the package's don't.
    if not re.fullmatch(r"ATIF-v1\.\d+", trajectory.schema_version):
        raise ValueError(f"its schema_version is {trajectory.schema_version!r:.40}")
    if not trajectory.steps:
        raise ValueError("it has no steps")
    return trajectory


def text_of(content: Content) -> str:
    if isinstance(content, list):
        return "\n".join(part.text for part in content if part.text is not None)
    return content or ""


def results_of(step: atif.Step) -> list[atif.ObservationResult]:
    """The results that the model saw. One with no content may only point at a sub-agent."""
    return [r for r in step.observation.results if r.content is not None] if step.observation else []


def episode_extra(episode: Episode) -> dict[str, Any]:
    """What a trajectory's `extra` must hold for `own_episode`."""
    fields = episode.model_dump(mode="json", exclude={"prompt", "turns", "tools"})
    return {_FORMAT: 1, **fields, "has_default_tools": episode.tools is None}


def episode_steps(prompt: Sequence[Message], turns: Sequence[Turn], folder: Path) -> list[atif.Step]:
    """The steps of a conversation. Its images are written to `folder`, where the trajectory's file goes."""
    steps: list[atif.Step] = []

    def add(messages: Sequence[Message]) -> None:
        for message in messages:
            steps.append(
                atif.Step(
                    step_id=len(steps) + 1,
                    source="system" if message.role == "system" else "user",
                    message=_content(message, folder),
                    extra={"role": "tool"} if message.role == "tool" else None,
                )
            )

    add(prompt)
    tokens_before = 0
    for number, turn in enumerate(turns, 1):
        reply = turn.reply
        calls = [_atif_call(call, f"call_{number}_{k}") for k, call in enumerate(reply.calls, 1)]
        unanswered = (call.tool_call_id for call in calls)
        results = [
            atif.ObservationResult(source_call_id=next(unanswered, None), content=_content(result, folder))
            for result in takewhile(lambda result: result.role == "tool", turn.results)
        ]
        steps.append(
            atif.Step(
                step_id=len(steps) + 1,
                source="agent",
                message=reply.content,
                reasoning_content=reply.reasoning or None,
                tool_calls=calls or None,
                observation=atif.Observation(results=results) if results else None,
                metrics=_metrics(reply.tokens, tokens_before) if reply.tokens else None,
                extra=turn.model_dump(include=_TURN_FIELDS),
            )
        )
        add(turn.results[len(results) :])
        tokens_before += len(reply.tokens.packed_prompt_ids + reply.tokens.packed_ids) if reply.tokens else 0
    return steps


def fill_prompt_ids(steps: Sequence[atif.Step]) -> None:
    """Give each step its whole prompt's ids, which take room in the square of an episode's length."""
    ids: list[int] = []
    for metrics in (step.metrics for step in steps):
        if metrics and metrics.extra:
            metrics.prompt_token_ids = ids + metrics.extra[_ADDED_IDS]
            ids = metrics.prompt_token_ids + (metrics.completion_token_ids or [])


def own_episode(trajectory: atif.Trajectory, folder: Path) -> Episode | None:
    """The episode of a trajectory that Faraday wrote in this folder. None for anyone else's."""
    if _FORMAT not in (extra := trajectory.extra or {}):
        return None
    if extra[_FORMAT] != 1:
        raise ValueError(f"its {_FORMAT} is {extra[_FORMAT]!r:.40}, and this release reads 1")
    prompt: list[Message] = []
    replies: list[tuple[atif.Step, list[Message]]] = []
    for step in trajectory.steps:
        if step.source == "agent":
            replies.append((step, [_message("tool", result.content, folder) for result in results_of(step)]))
        else:
            role = (step.extra or {}).get("role", step.source)
            (replies[-1][1] if replies else prompt).append(_message(role, step.message, folder))
    turns = [_turn(step, results) for step, results in replies]
    tools = None if extra.get("has_default_tools") else trajectory.agent.tool_definitions
    return Episode.model_validate(extra | {"prompt": prompt, "turns": turns, "tools": tools})


def _content(message: Message, folder: Path) -> str | list[atif.ContentPart]:
    if message.image is None:
        return message.content
    image = base64.b64decode(message.image)
    name = f"{hashlib.sha256(image).hexdigest()[:16]}.png"
    (folder / name).write_bytes(image)
    return [
        atif.ContentPart(type="text", text=message.content),
        atif.ContentPart(type="image", source=atif.ImageSource(media_type="image/png", path=name)),
    ]


def _message(role: str, content: Content, folder: Path) -> Message:
    fields = {"role": role, "content": text_of(content)}
    for source in (part.source for part in content if part.source) if isinstance(content, list) else ():
        image = folder / source.path
        if image.resolve().parent != folder.resolve() or not image.is_file():
            raise ValueError(f"its image {source.path!r:.80} is not beside it")
        fields["image"] = base64.b64encode(image.read_bytes()).decode()
    return Message.model_validate(fields)


def _atif_call(call: ToolCall | MalformedCall, call_id: str) -> atif.ToolCall:
    if isinstance(call, MalformedCall):
        extra = {"malformed": call.model_dump()}
        return atif.ToolCall(tool_call_id=call_id, function_name="", arguments={}, extra=extra)
    return atif.ToolCall(tool_call_id=call_id, function_name=call.name, arguments=call.arguments)


def _call(call: atif.ToolCall) -> ToolCall | MalformedCall:
    if malformed := (call.extra or {}).get("malformed"):
        return MalformedCall.model_validate(malformed)
    return ToolCall(name=call.function_name, arguments=call.arguments)


def _metrics(tokens: TurnTokens, tokens_before: int) -> atif.Metrics:
    logprobs = tokens.logprobs
    return atif.Metrics(
        prompt_tokens=tokens_before + len(tokens.packed_prompt_ids),
        completion_tokens=len(tokens.packed_ids),
        completion_token_ids=tokens.ids,
        logprobs=logprobs if all(map(math.isfinite, logprobs)) else None,  # JSON has no infinity
        extra={_ADDED_IDS: tokens.prompt_ids, **tokens.model_dump(include=_VERSIONS)},
    )


def _tokens(metrics: atif.Metrics | None) -> TurnTokens | None:
    if not (metrics and metrics.extra) or metrics.logprobs is None:
        return None
    ids = {"prompt_ids": metrics.extra.get(_ADDED_IDS), "ids": metrics.completion_token_ids}
    return TurnTokens.model_validate(metrics.extra | ids | {"logprobs": metrics.logprobs})


def _turn(step: atif.Step, results: list[Message]) -> Turn:
    reply = Reply(
        reasoning=step.reasoning_content or "",
        content=text_of(step.message),
        calls=list(map(_call, step.tool_calls or [])),
        tokens=_tokens(step.metrics),
    )
    return Turn.model_validate((step.extra or {}) | {"reply": reply, "results": results})
