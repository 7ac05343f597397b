"""Faraday's own client on Anthropic's Messages API, through the gateway."""

import base64
import json
from functools import partial

import pytest
from pydantic import BaseModel, Field

from faraday.config.endpoints import Price
from faraday.gateway.client import BadAnswer, TooLong
from faraday.rollout.policy import ApiPolicy, CutShort
from faraday.rollout.tools import TOOLS, tool_schemas
from faraday.store.episode import Ending, Message, Reply, ToolCall, Turn
from tests.support.api_client import scripted_client
from tests.support.model_server import Call, Fail, Refuse, Run, Say

claude = partial(scripted_client, protocol="messages")


class Grade(BaseModel):
    score: float = Field(ge=0, le=1, description="How faithful the plot is.")
    notes: list[str] = Field(min_length=2, max_length=3)


GOOD = json.dumps({"score": 0.5, "notes": ["a", "b"]})
PNG = b"\x89PNG\r\n\x1a\n and so on"
PROMPT = [Message(role="system", content="You research."), Message(role="user", content="Replicate it.")]


def ask(client):
    return client.ask("Grade it.", ["The plot:", PNG, " "], Grade)


def researcher(client):
    return ApiPolicy(client, tool_schemas(), context_tokens=5000, turn_tokens=1000)


def results(*texts):
    return [Message(role="tool", content=text) for text in texts]


def rejection(message, status=400, **fields):
    error = {"type": "invalid_request_error", "message": message, **fields}
    return Fail(status, body={"type": "error", "error": error})


def stopped(reason, *blocks):
    return Fail(200, body={"content": list(blocks), "stop_reason": reason})


def kinds(request):
    return [
        (turn["role"], *(block["type"] for block in turn["content"])) for turn in request.body["messages"]
    ]


async def test_a_question_has_its_key_images_effort_and_a_schema_that_anthropic_takes(monkeypatch):
    monkeypatch.setenv("ROLE_KEY", "sk-of-the-role")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "sk-unrelated")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Authorization: Bearer sk-unrelated")
    async with claude([Say(GOOD)], key="sk-of-the-role", key_env="ROLE_KEY", effort="low") as (client, sent):
        assert (await ask(client)).score == 0.5
    (request,) = sent
    assert (request.path, request.headers["anthropic-version"]) == ("/v1/messages", "2023-06-01")
    assert "sk-unrelated" not in str(dict(request.headers))
    assert request.body["system"].startswith("Grade it.") and request.images == [PNG]
    assert kinds(request) == [("user", "text", "image")] and "cache_control" not in str(request.body)
    assert (request.body["output_config"]["effort"], request.body["max_tokens"]) == ("low", 32_000)
    score, notes = request.schema["properties"].values()
    assert not {"minimum", "maximum", "minItems", "maxItems"} & {*score, *notes}
    assert "maximum: 1" in score["description"]


@pytest.mark.parametrize(
    ("answer", "raised"),
    [
        (rejection("prompt is too long: 1000001 tokens > 1000000 maximum"), TooLong),
        (rejection("Too many bytes.", 413), TooLong),
        (rejection("messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"), BadAnswer),
        (rejection("No.", details={"error_code": "media_processing_failed"}), BadAnswer),
        (stopped("refusal"), BadAnswer),
    ],
)
async def test_a_request_that_anthropic_blames_is_not_sent_again(answer, raised):
    async with claude([answer]) as (client, requests):
        with pytest.raises(raised) as caught:
            await ask(client)
    assert (caught.type, len(requests)) == (raised, 1)


@pytest.mark.parametrize(
    "first",
    [
        Fail(529),
        Say(""),
        stopped("end_turn", {"type": "thinking", "thinking": "", "signature": "x"}),
        stopped("schema_enforcement_failed", {"type": "text", "text": '{"sco'}),
    ],
)
async def test_a_turn_that_came_to_nothing_stays_out_of_the_history(first):
    async with claude([first, Say(GOOD)]) as (client, requests):
        await ask(client)
    assert [turn[0] for turn in kinds(requests[1])] == ["user"]


async def test_a_model_with_no_adaptive_thinking_is_not_asked_for_it_again():
    script = [rejection("adaptive thinking is not supported on this model"), Say("{}"), Say(GOOD)]
    async with claude(script) as (client, requests):
        await ask(client)
    assert ["thinking" in request.body for request in requests] == [True, False, False]


async def test_thinking_goes_back_as_it_came_and_results_come_before_images():
    blocks = [
        {"type": "thinking", "thinking": "Read first.", "signature": "signed"},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "one", "name": "view_image", "input": {"path": "é.png", "zoom": None}},
        {"type": "tool_use", "id": "two", "name": "shell", "input": {}},
    ]
    image = Message(role="tool", content="é.png", image=base64.b64encode(PNG).decode())
    async with claude([stopped("tool_use", *blocks), Say("Done.")]) as (client, requests):
        reply = await (policy := researcher(client)).reply(PROMPT)
        await policy.reply([image, *results(""), Message(role="system", content="Hurry.")])
    calls = [ToolCall(name=block["name"], arguments=block["input"]) for block in blocks[3:]]
    assert reply == Reply(reasoning="Read first.", content="Looking.", calls=calls)
    body = requests[1].body
    assert (body["system"], body["max_tokens"], requests[1].tools) == ("You research.", 1000, list(TOOLS))
    assert body["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert body["messages"][1]["content"] == blocks
    assert kinds(requests[1])[2] == ("user", "tool_result", "tool_result", "text", "image", "text")
    assert [block["tool_use_id"] for block in body["messages"][2]["content"][:2]] == ["one", "two"]


async def test_the_conversation_is_cached_and_cached_tokens_are_priced_and_fill_the_context():
    last = [Say("", usage=(4500, 3000, 100), cache_write=1400), Run("ls")]
    script = [Run("ls", usage=(0, 0, 0))] * 2 + [last, Say("", usage=(0, 0, 0))]
    async with claude(script, price=Price(5, 0.5, 25, 6.25)) as (client, requests):
        await (policy := researcher(client)).reply(PROMPT)
        for _ in range(3):
            await policy.reply(results("ok"))
    marks = [
        [i for i, turn in enumerate(r.body["messages"]) if "cache_control" in str(turn)] for r in requests
    ]
    assert marks == [[0], [0, 2], [2, 4], [4, 6]]
    assert requests[-1].body["max_tokens"] == 400
    assert client.account.spent.usd == pytest.approx((100 * 5 + 3000 * 0.5 + 1400 * 6.25 + 100 * 25) / 1e6)


async def test_a_resumed_researcher_sends_what_it_would_have_sent():
    async with claude([[Say("Looking.", reasoning="Hm."), Run("ls")], Say("Done.")]) as (client, unbroken):
        turn = Turn(reply=await (policy := researcher(client)).reply(PROMPT))
        state = json.loads(json.dumps(policy.state_dict()))
        await policy.reply(results("a listing"))
    async with claude([Say("Done.")]) as (client, resumed):
        (policy := researcher(client)).load_state_dict([turn], state)
        await policy.reply(results("a listing"))
    assert resumed[0].body == unbroken[1].body


async def test_the_calls_of_a_refused_turn_are_not_run():
    async with claude([[Refuse("No."), Call("shell")], Say("Done.")]) as (client, requests):
        policy = researcher(client)
        assert await policy.reply(PROMPT) == Reply(content="[Refused: No.]")
        await policy.reply([Message(role="user", content="Job 1 ended.")])
    assert kinds(requests[1]) == [("user", "text", "text")]


async def test_every_request_begins_and_ends_with_a_turn_of_the_users():
    async with claude([Say("One."), Say("Two.")]) as (client, requests):
        await (policy := researcher(client)).reply(PROMPT[:1])
        await policy.reply([Message(role="user", content="")])
    assert kinds(requests[1]) == [("user", "text"), ("assistant", "text"), ("user", "text")]


@pytest.mark.parametrize(
    ("reason", "ending"),
    [("max_tokens", Ending.TURN_TOO_LONG), ("model_context_window_exceeded", Ending.CONTEXT_FULL)],
)
async def test_running_out_of_tokens_cuts_the_episode_short(reason, ending):
    async with claude([stopped(reason, {"type": "text", "text": "So"})]) as (client, _):
        with pytest.raises(CutShort) as cut:
            await researcher(client).reply(PROMPT)
    assert (cut.value.ending, cut.value.reply.content) == (ending, "So")
