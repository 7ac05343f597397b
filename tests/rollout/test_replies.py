import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.rollout.tool_calls import parse_reply, write_reply
from faraday.store.episode import MalformedCall, Reply, ToolCall

LS = '<tool_call>\n{"name": "shell", "arguments": {"command": "ls"}}\n</tool_call>'
PARSED = ToolCall(name="shell", arguments={"command": "ls"})
PIECES = st.sampled_from(
    ["<tool_call>", "</tool_call>", "<think>", "</think>", "{", "}", '"', "\\ud800", "a", LS]
)


def test_reasoning_prose_and_calls_are_told_apart():
    reply = parse_reply(f"<think>\nplan\n</think>\n\nLooking.\n{LS}\n{LS}")
    assert reply == Reply(reasoning="plan", content="Looking.", calls=[PARSED, PARSED])


def test_a_closing_think_tag_needs_no_opening_one():
    assert parse_reply(f"plan</think>{LS}") == Reply(reasoning="plan", calls=[PARSED])


@pytest.mark.parametrize(
    ("text", "thinking"), [(f"<think>maybe {LS}</think>No.", False), (f"maybe {LS}", True)]
)
def test_a_call_in_the_reasoning_is_not_made_and_the_policy_is_told(text, thinking):
    (call,) = parse_reply(text, thinking=thinking).calls
    assert isinstance(call, MalformedCall) and "inside the reasoning" in call.error


def test_a_call_that_was_drafted_in_the_reasoning_is_made_once():
    assert parse_reply(f"<think>maybe {LS}</think>{LS}").calls == [PARSED]


@pytest.mark.parametrize(
    "text", [LS.removeprefix("<tool_call>"), LS.split("\n")[1], "shell ls</tool_call>", "<tool_call>"]
)
def test_a_call_that_lacks_its_tags_is_an_error_and_not_a_last_reply(text):
    (call,) = parse_reply(f"Looking.\n{text}").calls
    assert isinstance(call, MalformedCall) and "Write <tool_call>" in call.error


def test_a_last_reply_may_hold_json():
    text = 'The result is {"name": "adam", "loss": 0.1}.'
    assert parse_reply(text) == Reply(content=text)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("{'name': 'shell'}</tool_call>", "not valid JSON"),
        ('{"name": "shell"}</tool_call>', "arguments Field required"),
        ('{"name": "shell", "arguments": "ls"}</tool_call>', "arguments"),
        ('{"name": "shell", "arguments": {}} and more</tool_call>', "must follow"),
        ('{"name": "shell", "arguments": {"command": "\\ud800"}}</tool_call>', "Invalid JSON"),
        ("[" * 100_000 + "</tool_call>", "not valid JSON"),
        ('{"name": "shell", "arguments": {"a": ' + "[" * 197 + "]" * 197 + "}}</tool_call>", "nested"),
    ],
    ids=range(7),
)
def test_a_malformed_call_says_what_is_wrong_and_spares_the_next(body, complaint):
    bad, good = parse_reply(f"<tool_call>{body}{LS}").calls
    assert isinstance(bad, MalformedCall) and complaint in bad.error
    assert good == PARSED


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(PIECES, max_size=12).map("".join))
def test_any_text_parses_to_something_that_can_be_stored(text):
    reply = parse_reply(text)
    assert Reply.model_validate_json(reply.model_dump_json()) == reply


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(PIECES | st.text(max_size=3), max_size=5).map("".join), max_size=3), st.booleans())
def test_arguments_may_hold_any_text_even_the_tags(commands, thinking):
    reply = Reply(content="So.", calls=[ToolCall(name="shell", arguments={"command": c}) for c in commands])
    text = "".join(piece for piece, _ in write_reply(reply, thinking=thinking))
    assert parse_reply(text, thinking=thinking) == reply
