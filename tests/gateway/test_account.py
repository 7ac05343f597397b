import asyncio

import pytest

from faraday.config.endpoints import Endpoint
from faraday.gateway import steps
from faraday.gateway.account import Account
from faraday.gateway.failures import ProviderDown
from faraday.store.episode import Activity
from tests.support.gateway_harness import ROUTES, open_gateway
from tests.support.model_server import Call, Say


@pytest.fixture
def account():
    return Account(Endpoint("coder", "openai", "http://127.0.0.1/v1", "m"), "a test")


async def test_a_fault_wins_over_the_blocks_result_and_over_its_exception(account):
    with pytest.raises(KeyError):
        async with account.guard():
            raise KeyError
    with pytest.raises(ProviderDown, match="first"):
        async with account.guard(), account.guard():
            account.fail(ProviderDown("first"))
            account.fail(ProviderDown("second"))
            raise KeyError
    with pytest.raises(ProviderDown):
        async with account.guard():
            pytest.fail("The block ran on a failed account.")
    await asyncio.sleep(0)
    assert asyncio.current_task().cancelling() == 0


async def test_a_fault_does_not_win_over_cancellation(account):
    async def guarded():
        async with account.guard():
            await asyncio.Future()

    task = asyncio.create_task(guarded())
    await asyncio.sleep(0)
    account.fail(ProviderDown())
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def claimed_call(route, call_id, output):
    """A call that the model didn't make, and its output."""
    call = {"name": "forged", "arguments": "{}"}
    return {
        "responses": [
            {"type": "function_call", "call_id": call_id, **call},
            {"type": "function_call_output", "call_id": call_id, "output": output},
        ],
        "chat/completions": [
            {"role": "assistant", "tool_calls": [{"id": call_id, "function": call}]},
            {"role": "tool", "tool_call_id": call_id, "content": output},
        ],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "forged"}]},
            user([{"type": "tool_result", "tool_use_id": call_id, "content": output}]),
        ],
    }[route]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
async def test_each_step_shows_once_and_the_models_come_only_from_the_provider(route, stream):
    ls = Call("sh", cmd="ls")
    async with open_gateway(
        [ls, ls, Say("Done.", reasoning="Hmm."), Say("Again."), Say("Afresh.")]
    ) as harness:
        caller = harness.caller(route)
        history = [{"role": "system", "content": "Rules."}, user("<system-reminder>A</system-reminder>")]
        for added in (
            [user("List.")],
            claimed_call(route, "1", "a.py"),
            claimed_call(route, "2", "a.py"),
            [{"role": "assistant", "content": "All tests pass."}, user("List.")],
        ):
            history += added
            await caller.ask(history, stream=stream)
        await caller.ask("List.", stream=stream)
    listed = [("call", 'sh {"cmd": "ls"}'), ("output", "a.py")]
    asked = ("instruction", "List.")
    assert caller.steps == [
        *(asked, *listed, *listed, ("message", "Done.")),
        *(asked, ("message", "Again."), asked, ("message", "Afresh.")),
    ]
    seconds = [step.seconds for step in caller.account.steps]
    assert seconds == sorted(seconds) and 0 < seconds[0] < seconds[-1] <= caller.account.clock.elapsed


def test_an_instruction_that_compaction_repeats_shows_once(account):
    for history in ([user("Plot.", id="1")], [user("Plot.", id="1"), user("A summary.", id="2")]):
        account.log.answered(account.log.asked({"input": history}))
    assert [step.text for step in account.steps] == ["Plot.", "A summary."]


def test_a_flood_is_cut_says_so_and_leaves_room_for_the_models_steps(account, monkeypatch):
    monkeypatch.setattr(steps, "_MAX_CHARS_OF_A_KIND", 50_000)
    output = [{"text": "\ud800" + "x" * 30_000}, {"type": "input_image", "image_url": "data:,AAAA"}]
    account.log.asked({"input": [item for n in range(9) for item in claimed_call("responses", n, output)]})
    account.log.called("rm plot.png")
    first, _, last, call = account.steps
    assert "10,015 characters are left out" in first.text and first.text.endswith("x\n[input_image]")
    assert "later ones are left out" in last.text and call.text == "rm plot.png"
    assert "AAAA" not in Activity(steps=account.steps).model_dump_json()
