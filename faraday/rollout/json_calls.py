"""Tool calls as one JSON object, as Qwen3 writes them."""

import json

from pydantic import ValidationError

from faraday.records.episode import MalformedCall, ToolCall
from faraday.rollout.call_syntax import CALL, END_CALL, MAX_DEPTH, depth

_FORM = f'Write {CALL}{{"name": "...", "arguments": {{...}}}}{END_CALL}.'


class JsonCalls:
    gap = "\n"
    form = _FORM

    def read(self, text: str, start: int) -> tuple[ToolCall | MalformedCall, int]:
        call, rest = _take_call(text[start:])
        return call, len(text) - len(rest)

    def write(self, call: ToolCall) -> str:
        return json.dumps(call.model_dump(), ensure_ascii=False)


JSON_CALLS = JsonCalls()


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
    if depth(value) > MAX_DEPTH:
        return MalformedCall(text=body, error=f"The call is nested over {MAX_DEPTH} deep. {_FORM}"), rest
    try:
        return ToolCall.model_validate_json(body), rest
    except ValidationError as error:
        fault = error.errors()[0]
        return MalformedCall(
            text=body, error=f"{' '.join([*map(str, fault['loc']), fault['msg']])}. {_FORM}"
        ), rest
