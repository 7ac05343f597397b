from enum import StrEnum
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from faraday.rollout.tool_calls import XmlCalls, parse_reply, write_reply
from faraday.rollout.tools import tool_schemas
from faraday.store.episode import MalformedCall, Reply, ToolCall


class Version(StrEnum):
    ONE = "1"


class Point(BaseModel):
    x: int


class Plot(BaseModel):
    title: str
    label: str | None
    seeds: list[int]
    names: str | list[str]
    rate: float
    log: bool
    version: Version
    mode: Literal["auto", 2]
    origin: Point
    extra: Any


TOOLS = [*tool_schemas(), {"function": {"name": "plot", "parameters": Plot.model_json_schema()}}]
SYNTAX = XmlCalls.shown_in("\n\n<tool_call>\n<function=sample>", TOOLS)
PARSED = ToolCall(name="shell", arguments={"command": "ls"})


def written(name, key, value):
    return (
        f"<tool_call>\n<function={name}>\n<parameter={key}>\n{value}\n</parameter>\n</function>\n</tool_call>"
    )


def calls(text):
    return parse_reply(text, syntax=SYNTAX).calls


LS = written("shell", "command", "ls")
TAGS = [
    "<tool_call>",
    "</tool_call>",
    "<function=shell>",
    "</function>",
    "<parameter=command>",
    "</parameter>",
]


@pytest.mark.parametrize(
    "command",
    [
        *["123", "null", "True", '"a"', "[1]", "", "\n", "  a\n\n\tb \r\n\n", "</think>"],
        *[f"echo '{tag}' done" for tag in TAGS],
        "a\n</parameter>\nb\n</tool_call>\nc\n</parameter>",
        f"cat > calls.md <<E\n{LS}\n{LS}\nE",
    ],
)
def test_a_string_stays_exactly_as_written(command):
    assert calls(written("shell", "command", command) + LS) == [
        ToolCall(name="shell", arguments={"command": command}),
        PARSED,
    ]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        *[("log", "true", True), ("log", "False", False), ("rate", " 1e-3 ", 0.001), ("rate", "2", 2)],
        *[("label", "null", None), ("label", "None", None), ("label", "7", "7"), ("label", '"a"', '"a"')],
        *[("seeds", "[1, 2]", [1, 2]), ("names", "['a']", ["a"]), ("names", "3", "3")],
        *[("version", "1", "1"), ("mode", "2", 2), ("mode", "auto", "auto")],
        *[("origin", '{"x": 1}', {"x": 1}), ("extra", "[null]", [None]), ("unknown", "1", "1")],
    ],
)
def test_other_values_are_typed_by_the_schema(key, text, value):
    assert repr(calls(written("plot", key, text))[0].arguments[key]) == repr(value)


@pytest.mark.parametrize(
    "text",
    [
        "a few",
        "NaN",
        "1e999",
        "{1}",
        '["\\ud800"]',
        "9" * 5000,
        "[" * 99 + "]" * 99,
        "[" * 9999,
        "-" * 9999,
        "\0",
    ],
    ids=range(10),
)
def test_a_value_that_cannot_be_read_or_stored_is_left_for_the_tool_to_refuse(text):
    assert calls(written("plot", "seeds", text))[0].arguments == {"seeds": text}


def test_newlines_and_parameters_are_optional():
    assert calls(LS.replace("\n", "") + "<tool_call><function=list_dir></function></tool_call>") == [
        PARSED,
        ToolCall(name="list_dir", arguments={}),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('<tool_call>{"name": "shell", "arguments": {}}</tool_call>', "must start with"),
        (LS.replace("</function>", ""), "</function> must come before"),
        (LS.replace("</parameter>", ""), "</parameter> must come before </function>"),
        (LS.replace("<parameter=command>", ""), "nothing but"),
        (written("shell", "command", "ls\n<parameter=background>\ntrue"), "before <parameter=background>"),
        (written("shell", "command", "ls\n</parameter>\n<parameter=command>\npwd"), "twice"),
    ],
)
def test_a_malformed_call_shows_the_right_form_and_spares_the_next(text, complaint):
    bad, good = calls(f"{text}\n{LS}")
    assert complaint in bad.error and bad.error.endswith(written("NAME", "KEY", "value"))
    assert good == PARSED


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"I list the files.\n{LS}", "inside the reasoning"),
        ("Look.\n</think>\n\nListing.\n\n" + LS.removeprefix("<tool_call>"), "must start with <tool_call>"),
        ("Both.\n</think>\n\n" + (LS + LS).replace("</tool_call><tool_call>\n", ""), "needs its own"),
    ],
    ids=["before the reasoning ends", "no opening tag", "two functions"],
)
def test_a_call_out_of_place_comes_back_as_an_error(text, complaint):
    (bad,) = parse_reply(text, thinking=True, syntax=SYNTAX).calls
    assert isinstance(bad, MalformedCall) and complaint in bad.error


def test_nothing_inside_an_unclosed_call_is_run():
    (bad,) = calls(f"<tool_call>\n<function=shell>\n<parameter=command>\necho '{LS}")
    assert isinstance(bad, MalformedCall) and "must end with" in bad.error


@pytest.mark.parametrize(
    "piece", ["<parameter=", "<parameter=a>", "</parameter> ", " ", "<tool_call><function=a>"]
)
def test_a_model_stuck_in_a_loop_makes_one_malformed_call(piece):
    (bad,) = calls(f"<tool_call><function=shell>x{piece * 100_000}</function></tool_call>")
    assert isinstance(bad, MalformedCall)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*TAGS, LS, "\n", "a"]), max_size=14).map("".join))
def test_any_text_parses_to_something_that_can_be_stored(text):
    reply = parse_reply(text, syntax=SYNTAX)
    assert Reply.model_validate_json(reply.model_dump_json()) == reply


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(), st.lists(st.text()), st.booleans())
def test_a_written_reply_is_read_back(title, names, thinking):
    call = ToolCall(name="plot", arguments={"title": title, "names": names, "label": None, "log": thinking})
    reply = Reply(reasoning="plan", content="So.", calls=[call, PARSED])
    text = "".join(piece for piece, _ in write_reply(reply, thinking=thinking, syntax=SYNTAX))
    assert parse_reply(text, thinking=thinking, syntax=SYNTAX) == reply
