"""Servers that are compatible with Chat Completions, each in its own way."""

from faraday.gateway.client_protocols import Call
from tests.support.api_client import scripted_client
from tests.support.gateway_harness import failing
from tests.support.model_server import Fail, Say

CALL = {"id": "c0", "type": "function", "function": {"name": "shell", "arguments": '{"command": "ls"}'}}


def replying(**message):
    return Fail(200, body={"choices": [{"message": {"role": "assistant", **message}}]})


async def two_turns(first):
    """The first turn as it was read, and as it went back with the second request."""
    async with scripted_client([first, Say("Done.")], protocol="chat") as (client, requests):
        conversation = client.conversation()
        conversation.add("user", ["Go."])
        turn = await client.complete(conversation)
        conversation.add_result(turn.calls[0], "ok")
        assert (await client.complete(conversation)).text == "Done."
    return turn, requests[1].body["messages"][1]


async def test_fields_of_the_servers_own_go_back_unchanged():
    call = CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    details = [{"type": "reasoning.encrypted", "data": "c2VhbGVk", "id": None, "index": 0}]
    first = replying(content=None, tool_calls=[call | {"index": 0}], reasoning_details=details)
    turn, echoed = await two_turns(first)
    assert turn.calls == [Call("c0", "shell", '{"command": "ls"}')]
    assert echoed == {"role": "assistant", "content": "", "tool_calls": [call], "reasoning_details": details}


async def test_content_may_be_a_list_of_parts():
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Look first."}]},
        {"type": "text", "text": "Listing files."},
    ]
    turn, echoed = await two_turns(replying(content=parts, tool_calls=[CALL]))
    assert (turn.reasoning, turn.text, echoed["content"]) == ("Look first.", "Listing files.", parts)


async def test_a_server_that_knows_only_max_tokens_gets_that_from_then_on():
    def script(request):
        if "max_completion_tokens" in request.body:
            return failing(422, "Extra inputs are not permitted: max_completion_tokens")
        return Say("Hi.")

    async with scripted_client(script, protocol="chat") as (client, requests):
        for limit in (90, 80):
            conversation = client.conversation()
            conversation.add("user", ["Go."])
            assert (await client.complete(conversation, limit)).text == "Hi."
    assert [request.body.get("max_tokens") for request in requests] == [None, 90, 80]
