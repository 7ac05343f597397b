import json
from contextlib import asynccontextmanager

import pytest

from faraday.errors import FaradayError
from faraday.rollout.policy import ApiPolicy, CutShort
from faraday.rollout.tools import TOOLS, tool_schemas
from faraday.store.episode import Ending, MalformedCall, Message, Reply, ToolCall, Turn
from tests.support.api_client import scripted_client
from tests.support.model_server import Call, Fail, RawCall, Refuse, Run, Say

PROMPT = [Message(role="system", content="You research."), Message(role="user", content="Replicate it.")]
TOO_LONG = Fail(400, body={"error": {"message": "Too much.", "code": "context_length_exceeded"}})


def results(*texts):
    return [Message(role="tool", content=text) for text in texts]


def history(request):
    return request.body.get("input") or request.body["messages"]


@pytest.fixture(params=["responses", "chat"])
def seated(request):
    @asynccontextmanager
    async def seated(script, protocol=request.param, **endpoint):
        async with scripted_client(script, protocol=protocol, **endpoint) as (client, requests):
            yield ApiPolicy(client, tool_schemas(), context_tokens=5000, turn_tokens=1000), requests

    return seated


async def test_history_only_grows_and_results_go_to_their_calls(seated):
    first = [Say("Looking.", reasoning="Read first."), Run("ls"), Call("read_file", path="é.md")]
    async with seated([first, Say("Waiting."), Say("Done.")]) as (policy, requests):
        assert await policy.reply(PROMPT) == Reply(
            reasoning="Read first.",
            content="Looking.",
            calls=[
                ToolCall(name="shell", arguments={"command": "ls"}),
                ToolCall(name="read_file", arguments={"path": "é.md"}),
            ],
        )
        assert await policy.reply(results("a listing", "")) == Reply(content="Waiting.")
        assert await policy.reply([Message(role="user", content="Job 1 ended.")]) == Reply(content="Done.")
    one, two, three = map(history, requests)
    assert two[: len(one)] == one and three[: len(two)] == two
    assert requests[0].tools == list(TOOLS)
    assert (requests[1].outputs, requests[2].last) == (["a listing", ""], "Job 1 ended.")
    made = two[2].get("tool_calls") or two[-4:-2]
    answered = [result.get("call_id") or result["tool_call_id"] for result in two[-2:]]
    assert answered == [call.get("call_id") or call["id"] for call in made]


async def test_reasoning_is_carried_between_turns_and_the_provider_stores_nothing():
    async with scripted_client([[Say("", reasoning="Hm."), Run("ls")], Say("Done.")]) as (client, requests):
        policy = ApiPolicy(client, tool_schemas(), context_tokens=5000, turn_tokens=1000)
        await policy.reply(PROMPT)
        await policy.reply(results("ok"))
    body = requests[1].body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["input"][2]["encrypted_content"]
    assert {tool["strict"] for tool in body["tools"]} == {False}


async def test_arguments_that_are_not_an_object_are_malformed(seated):
    texts = ['{"command": ', "[1]", "", '{"command": "\\ud800"}', '{"a":' + "[" * 198 + "]" * 198 + "}"]
    async with seated([[RawCall("shell", text) for text in texts], Say("Sorry.")]) as (policy, requests):
        calls = (await policy.reply(PROMPT)).calls
        await policy.reply(results(*(call.error for call in calls)))
    assert [(type(call), call.text) for call in calls] == [(MalformedCall, f"shell {text}") for text in texts]
    assert requests[1].outputs == ["The arguments of shell must be one JSON object."] * len(texts)
    for call in history(requests[1])[2].get("tool_calls", [])[:3]:
        assert call["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    ("used", "answer", "ending", "kept", "limit"),
    [
        (100, Say("So", truncated=True), Ending.TURN_TOO_LONG, "So", 1000),
        (4600, Say("So", truncated=True), Ending.CONTEXT_FULL, "So", 400),
        (100, Say("So", usage=(6000, 0, 1)), Ending.CONTEXT_FULL, "So", 1000),
        (100, TOO_LONG, Ending.CONTEXT_FULL, None, 1000),
        (5000, None, Ending.CONTEXT_FULL, None, 1000),
    ],
)
async def test_running_out_of_tokens_cuts_the_episode_short(seated, used, answer, ending, kept, limit):
    async with seated([Run("ls", usage=(used - 10, 0, 10)), answer]) as (policy, requests):
        await policy.reply(PROMPT)
        with pytest.raises(CutShort) as cut:
            await policy.reply(results("ok"))
    assert (cut.value.ending, cut.value.reply and cut.value.reply.content) == (ending, kept)
    assert limit in (
        requests[-1].body.get("max_output_tokens"),
        requests[-1].body.get("max_completion_tokens"),
    )


async def test_the_turn_that_spends_the_budget_is_the_last(seated):
    async with seated([Run("ls", usage=(10, 0, 60))], output_tokens=60) as (policy, _):
        assert (await policy.reply(PROMPT)).calls
        with pytest.raises(CutShort) as cut:
            await policy.reply(results("ok"))
    assert cut.value.ending == Ending.OUT_OF_BUDGET


@pytest.mark.parametrize("answer", [TOO_LONG, Say("So", usage=(6000, 0, 1))])
async def test_a_prompt_that_does_not_fit_is_the_users_to_mend(seated, answer):
    async with seated([answer]) as (policy, _):
        with pytest.raises(FaradayError, match=r"rollout\.\w+_tokens"):
            await policy.reply(PROMPT)


async def test_a_refusal_is_a_reply_with_no_calls(seated):
    async with seated([Refuse("I won't.")]) as (policy, _):
        assert await policy.reply(PROMPT) == Reply(content="[Refused: I won't.]")


async def test_a_policy_that_recalls_its_memory_sends_what_it_would_have_sent(seated):
    async with seated([[Say("Looking.", reasoning="Hm."), Run("ls")], Say("Done.")]) as (policy, unbroken):
        turn = Turn(reply=await policy.reply(PROMPT))
        state = json.loads(json.dumps(policy.state_dict()))
        await policy.reply(results("a listing"))
    async with seated([Say("Done.")]) as (policy, resumed):
        policy.load_state_dict([turn], state)
        await policy.reply(results("a listing"))
    assert history(resumed[0]) == history(unbroken[1]) and policy.state_dict()["spent"]["requests"] == 2
