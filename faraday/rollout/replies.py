"""A reply as text: optional reasoning, prose, and JSON tool calls between tags, as Qwen3 writes them."""

import json
from collections.abc import Iterator

from pydantic import ValidationError

from faraday.records.episode import MalformedCall, Reply, ToolCall

THINK, END_THINK = "<think>", "</think>"
CALL, END_CALL = "<tool_call>", "</tool_call>"

_MAX_DEPTH = 32  # far enough below the limit of the parser that reads episodes back
_FORM = f'Write {CALL}{{"name": "...", "arguments": {{...}}}}{END_CALL}.'


def parse_reply(text: str, *, thinking: bool = False) -> Reply:
    """`thinking` says that the prompt already opened a reasoning block. Calls inside one aren't calls."""
    reasoning = ""
    if thinking or text.lstrip().startswith(THINK) or END_THINK in text.partition(CALL)[0]:
        reasoning, _, text = text.partition(END_THINK)
    prose, calls = [], []
    while CALL in text:
        before, _, text = text.partition(CALL)
        call, text = _take_call(text)
        prose.append(before)
        calls.append(call)
    return Reply(
        reasoning=reasoning.strip().removeprefix(THINK).strip(),
        content="".join([*prose, text]).strip(),
        calls=calls,
    )


def write_reply(reply: Reply, *, thinking: bool = False) -> Iterator[tuple[str, bool]]:
    """The text that `parse_reply` reads back as this reply, in pieces, each marked as a tag or not."""
    if thinking or reply.reasoning:
        if not thinking:
            yield THINK + "\n", True
        yield reply.reasoning, False
        yield f"\n{END_THINK}\n\n", True
    yield reply.content, False
    for i, call in enumerate(reply.calls):
        yield ("\n" if i or reply.content else "") + CALL + "\n", True
        yield (
            json.dumps(call.model_dump(), ensure_ascii=False) if isinstance(call, ToolCall) else call.text,
            False,
        )
        yield "\n" + END_CALL, True


def _take_call(text: str) -> tuple[ToolCall | MalformedCall, str]:
    """The call that this text starts with, and what follows its closing tag."""
    text = text.lstrip()
    try:
        # Found by its JSON and not by the tag, which an argument may hold as text.
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError) as error:
        body, _, rest = text.partition(END_CALL)
        return MalformedCall(text=body.strip(), error=f"The call is not valid JSON ({error}). {_FORM}"), rest
    extra, closed, rest = text[end:].partition(END_CALL)
    body = (text[:end] + extra).strip()
    if extra.strip() or not closed:
        return MalformedCall(text=body, error=f"{END_CALL} must follow the call's JSON. {_FORM}"), rest
    if _depth(value) > _MAX_DEPTH:
        return MalformedCall(text=body, error=f"The call is nested over {_MAX_DEPTH} deep. {_FORM}"), rest
    try:
        return ToolCall.model_validate_json(body), rest
    except ValidationError as error:
        fault = error.errors()[0]
        return MalformedCall(
            text=body, error=f"{' '.join([*map(str, fault['loc']), fault['msg']])}. {_FORM}"
        ), rest


def _depth(value: object) -> int:
    level, depth = [value], 0
    while level:
        containers = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]
        level, depth = [x for container in containers for x in container], depth + 1
    return depth
