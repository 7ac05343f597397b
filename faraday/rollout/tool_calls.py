"""Reading and writing a reply's reasoning and tool calls, in the JSON and XML syntaxes of Qwen's models."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol, Self

from pydantic import JsonValue, ValidationError

from faraday.store.episode import MalformedCall, Reply, ToolCall

CALL, END_CALL = "<tool_call>", "</tool_call>"
MAX_DEPTH = 32  # far enough below the limit of the parser that reads episodes back

_FORM = f'Write {CALL}{{"name": "...", "arguments": {{...}}}}{END_CALL}.'

_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
TEXT = frozenset({"string"})

SAMPLE_CALL = ToolCall(name="sample", arguments={"flag": True, "items": ["a"]})

_XML_FORM = f"Write\n{CALL}\n<function=NAME>\n<parameter=KEY>\nvalue\n</parameter>\n</function>\n{END_CALL}"
_END_PARAMETER = "</parameter>"
_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
# Nothing in a value is escaped, so a tag counts only beside the one that the syntax puts next to it.
_MARK = re.compile(
    rf"(?P<opening>{CALL}\s*<function=)"
    rf"|(?P<closing></(?P<last>function|parameter)>\s*{END_CALL})"
    r"|(?P<another></(?:function|parameter)>\s*<function=)"
    r"|<parameter=(?P<key>[^<>\n]+)>"
)

THINK, END_THINK = "<think>", "</think>"

# How the inside of a call starts, in either syntax.
_BODY = re.compile(r'<function=[^<>\n]+>|\{\s*"name"\s*:\s*"[^"\n]*"\s*,\s*"(?:arguments|parameters)"\s*:')
_CALL_OR_BODY = re.compile(f"{CALL}|{_BODY.pattern}")
_BODY_END = re.compile(f"{END_CALL}|(?={CALL})")


class CallSyntax(Protocol):
    @property
    def gap(self) -> str:
        """What stands between prose and the first call."""

    @property
    def form(self) -> str:
        """The words that tell a model how to write a call."""

    def read(self, text: str, start: int) -> tuple[ToolCall | MalformedCall, int]:
        """The call whose opening tag ends at `start`, and where its closing tag ends."""

    def write(self, call: ToolCall) -> str:
        """What stands between the call's tags."""


def depth(value: object) -> int:
    level, levels = [value], 0
    while level:
        containers = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]
        level, levels = [x for container in containers for x in container], levels + 1
    return levels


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


def allowed_types(schema: dict[str, Any], definitions: dict[str, Any]) -> frozenset[str]:
    if "$ref" in schema:
        return allowed_types(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return frozenset().union(*(allowed_types(option, definitions) for option in options))
    if "enum" in schema:
        return frozenset(_TYPES[type(choice)] for choice in schema["enum"])
    named = schema.get("type", list(_TYPES.values()))
    types = frozenset([named] if isinstance(named, str) else named)
    return types | {"integer"} if "number" in types else types


def read_value(text: str, types: frozenset[str]) -> JsonValue:
    """What can't be read stays text, for the tool's own check to name the parameter and its type."""
    if types == TEXT:
        return text
    try:
        value = _literal(text.strip())
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
        return text
    if "string" in types and _TYPES[type(value)] not in types - TEXT:
        return text
    return value


def _literal(text: str) -> JsonValue:
    """Some templates spell values as JSON does and others as Python does, and models mix the two."""
    try:
        written = json.loads(text)
    except ValueError:
        written = ast.literal_eval(text)
    # The round trip refuses what an episode's file can't hold: sets, infinities and lone surrogates.
    value: JsonValue = json.loads(json.dumps(written, ensure_ascii=False, allow_nan=False).encode())
    if depth(value) > MAX_DEPTH:
        raise ValueError("nested too deep")
    return value


@dataclass(frozen=True)
class XmlCalls:
    types: Mapping[str, Mapping[str, frozenset[str]]]  # by tool, then by parameter
    gap: str
    python_scalars: bool  # True and None, for true and null
    python_containers: bool
    form = _XML_FORM

    @classmethod
    def shown_in(cls, sample: str, tools: Sequence[dict[str, Any]]) -> Self | None:
        """The syntax of a template that wrote SAMPLE_CALL like this, or None if it has another."""
        gap, _, call = sample.partition(CALL)
        if not call.lstrip().startswith(f"<function={SAMPLE_CALL.name}>"):
            return None
        types = {}
        for tool in tools:
            schema = tool["function"]["parameters"]
            types[tool["function"]["name"]] = {
                key: allowed_types(part, schema.get("$defs", {}))
                for key, part in schema["properties"].items()
            }
        return cls(types, gap, python_scalars="True" in call, python_containers="['a']" in call)

    def read(self, text: str, start: int) -> tuple[ToolCall | MalformedCall, int]:
        if not (function := _FUNCTION.match(text, start)):
            stop = found if (found := text.find(END_CALL, start)) >= 0 else len(text)
            return _malformed(text[start:stop], "The call must start with <function=NAME>."), stop + len(
                END_CALL
            )
        keys, closing = _marks(text, function.end())
        if not closing:
            body = text[start:].rstrip().removesuffix(END_CALL)
            return _malformed(body, f"The call must end with </function> and {END_CALL}."), len(text)
        body, name = text[start : closing.end() - len(END_CALL)], function[1].strip()
        if closing["last"] != "function":
            return _malformed(body, f"</function> must come before {END_CALL}."), closing.end()
        if any(key["another"] for key in keys):
            return _malformed(body, f"Each function needs its own {CALL}. None was run."), closing.end()
        try:
            arguments = _arguments(text, function.end(), keys, closing.start(), self.types.get(name, {}))
        except ValueError as error:
            return _malformed(body, str(error)), closing.end()
        return ToolCall(name=name, arguments=arguments), closing.end()

    def write(self, call: ToolCall) -> str:
        blocks = [
            f"<parameter={key}>\n{self._spell(x)}\n{_END_PARAMETER}\n" for key, x in call.arguments.items()
        ]
        return f"<function={call.name}>\n{''.join(blocks)}</function>"

    def _spell(self, value: JsonValue) -> str:
        as_python = self.python_containers if isinstance(value, list | dict) else self.python_scalars
        return str(value) if as_python or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _marks(text: str, start: int) -> tuple[list[re.Match[str]], re.Match[str] | None]:
    """The tags that open a call's own parts, and its closing tags. A whole call quoted in a value is text."""
    keys: list[re.Match[str]] = []
    quoted = 0
    for mark in _MARK.finditer(text, start):
        if mark["opening"]:
            quoted += 1
        elif quoted:
            quoted -= bool(mark["closing"])
        elif mark["closing"]:
            return keys, mark
        else:
            keys.append(mark)
    return keys, None


def _arguments(
    text: str, start: int, keys: list[re.Match[str]], stop: int, types: Mapping[str, frozenset[str]]
) -> dict[str, JsonValue]:
    if text[start : keys[0].start() if keys else stop].strip():
        raise ValueError("A function holds nothing but <parameter=KEY> blocks.")
    tags = keys[:1]
    for previous, tag in pairwise(keys):
        if text[previous.end() : tag.start()].rstrip().endswith(_END_PARAMETER):
            tags.append(tag)
        elif tag["key"] in types and text[tag.start() - 1] == "\n":
            # Far likelier a forgotten tag than a part of the value, which would be run as a command.
            raise ValueError(f"{_END_PARAMETER} must come before {tag[0]}.")
    arguments: dict[str, JsonValue] = {}
    for tag, end in zip(tags, [*(tag.start() for tag in tags[1:]), stop], strict=False):
        key, block = tag["key"].strip(), text[tag.end() : end].rstrip()
        if not block.endswith(_END_PARAMETER):
            raise ValueError(f"{_END_PARAMETER} must come before </function>.")
        if key in arguments:
            raise ValueError(f"The parameter {key} is given twice.")
        # One newline on each side is the template's. Any other whitespace is the value's.
        value = block.removesuffix(_END_PARAMETER).removeprefix("\n").removesuffix("\n")
        arguments[key] = read_value(value, types.get(key, TEXT))
    return arguments


def _malformed(body: str, fault: str) -> MalformedCall:
    return MalformedCall(text=body.strip(), error=f"{fault} {_XML_FORM}")


def parse_reply(
    text: str, *, thinking: bool = False, syntax: CallSyntax | None = JSON_CALLS, is_cut: bool = False
) -> Reply:
    """`thinking` says that the prompt already opened a reasoning block. Calls inside one aren't made.

    A reply without calls ends the episode, so what only looks like a call comes back as a malformed one.
    One that a token limit cut short might still have made the call that its reasoning drafts. With no
    `syntax` the episode has no tools, and nothing is a call.
    """
    reasoning = ""
    if thinking or text.lstrip().startswith(THINK) or END_THINK in text.partition(CALL)[0]:
        reasoning, _, text = text.partition(END_THINK)
    if syntax is None:
        return Reply(reasoning=_thought(reasoning), content=text.strip())
    prose: list[str] = []
    calls: list[ToolCall | MalformedCall] = []
    position = 0
    while found := _CALL_OR_BODY.search(text, position):
        prose.append(text[position : found.start()])
        if found[0] == CALL:
            call, position = syntax.read(text, found.end())
        else:
            end = _BODY_END.search(text, found.end())
            stop, position = end.span() if end else (len(text), len(text))
            error = f"The call was not run, since it must start with {CALL}. {syntax.form}"
            call = MalformedCall(text=text[found.start() : stop].strip(), error=error)
        calls.append(call)
    content = "".join([*prose, text[position:]]).strip()
    if not calls and not is_cut and (found := _BODY.search(reasoning)):
        error = f"A call inside the reasoning is not run. Write it after {END_THINK}, or reply without one."
        body = reasoning[found.start() :].partition(END_CALL)[0]
        calls.append(MalformedCall(text=body.strip(), error=error))
    elif not calls and END_CALL in content:
        error = f"There is a {END_CALL} with no call before it. {syntax.form}"
        calls.append(MalformedCall(text=content.partition(END_CALL)[0].strip(), error=error))
    return Reply(reasoning=_thought(reasoning), content=content, calls=calls)


def _thought(block: str) -> str:
    return block.strip().removeprefix(THINK).strip()


def write_reply(
    reply: Reply, *, thinking: bool = False, syntax: CallSyntax = JSON_CALLS
) -> Iterator[tuple[str, bool]]:
    """The text that `parse_reply` reads back as this reply, in pieces, each marked as a tag or not."""
    if thinking or reply.reasoning:
        if not thinking:
            yield THINK + "\n", True
        yield reply.reasoning, False
        yield f"\n{END_THINK}\n\n", True
    yield reply.content, False
    gap = syntax.gap if reply.content else ""
    for i, call in enumerate(reply.calls):
        yield ("\n" if i else gap) + CALL + "\n", True
        yield syntax.write(call) if isinstance(call, ToolCall) else call.text, False
        yield "\n" + END_CALL, True
