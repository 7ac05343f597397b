"""Tool calls as <function=NAME> around <parameter=KEY> blocks, as Qwen3.6 and Qwen3-Coder write them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from pydantic import JsonValue

from faraday.records.episode import MalformedCall, ToolCall
from faraday.rollout.call_syntax import CALL, END_CALL
from faraday.rollout.xml_values import TEXT, allowed_types, read_value

SAMPLE_CALL = ToolCall(name="sample", arguments={"flag": True, "items": ["a"]})

_FORM = f"Write\n{CALL}\n<function=NAME>\n<parameter=KEY>\nvalue\n</parameter>\n</function>\n{END_CALL}"
_END_PARAMETER = "</parameter>"
_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
# Nothing in a value is escaped, so a tag counts only beside the one that the syntax puts next to it.
_MARK = re.compile(
    rf"(?P<opening>{CALL}\s*<function=)"
    rf"|(?P<closing></(?P<last>function|parameter)>\s*{END_CALL})"
    r"|(?P<another></(?:function|parameter)>\s*<function=)"
    r"|<parameter=(?P<key>[^<>\n]+)>"
)


@dataclass(frozen=True)
class XmlCalls:
    types: Mapping[str, Mapping[str, frozenset[str]]]  # by tool, then by parameter
    gap: str
    python_scalars: bool  # True and None, for true and null
    python_containers: bool
    form = _FORM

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
    return MalformedCall(text=body.strip(), error=f"{fault} {_FORM}")
