"""Whose fault a provider's error is, as a sandbox and its account see it."""

import asyncio
import json

import pytest

from faraday.errors import FaradayError
from faraday.gateway import retries
from faraday.gateway.failures import ProviderDown
from tests.support.gateway_harness import failing, open_gateway, streaming, until
from tests.support.model_server import Fail, Say

CODEX = {"User-Agent": "codex_exec/0.169.0"}
REFUSALS = {
    "403": Fail(403, body="Forbidden"),
    "deployment": failing(404, "The API deployment does not exist.", code="DeploymentNotFound"),
    "404": Fail(404),
    "budget": failing(400, "Over the team's budget.", type="budget_exceeded", code="400"),
    "budget as 429": failing(429, "Over the team's budget.", code="budget_exceeded"),
    "cyber_policy": failing(400, "Access is limited.", code="cyber_policy"),
    "summary": failing(400, "Verify your organisation.", param="reasoning.summary"),
}
UNKNOWN = {"400": failing(400, "Something is off."), "418": Fail(418)}


def named(answers):
    return pytest.mark.parametrize("answer", answers.values(), ids=answers)


def failed_in_a_stream(code, *before):
    error = {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}
    return streaming(*map(json.dumps, [*before, error]))


@pytest.fixture(autouse=True)
def brief_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF_SECONDS", 0.002)
    monkeypatch.setattr(retries, "_MAX_BACKOFF_SECONDS", 0.01)


@pytest.mark.parametrize("options", [{}, {"temperature": 0}], ids=["same options", "new options"])
@named(REFUSALS | UNKNOWN | {"in a stream": failed_in_a_stream("invalid_organization")})
async def test_a_provider_that_turns_to_refusing_stops_the_run(answer, options):
    async with open_gateway(lambda request: answer if len(harness.requests) > 1 else Say("Hi.")) as harness:
        caller = harness.caller()
        await caller.ask(stream=True)
        await caller.ask("More.", stream=True, **options)
    assert type(caller.account.fault) is FaradayError and "coder." in str(caller.account.fault)


@named(REFUSALS)
async def test_a_refusal_that_names_no_content_is_not_the_senders_though_a_control_is_answered(answer):
    async with open_gateway(
        lambda request: Say("Hi.") if request.last == "Go." else answer, patience_minutes=0.001
    ) as harness:
        caller = harness.caller()
        await caller.ask()
        await caller.ask("More.")
    assert type(caller.account.fault) is FaradayError


@named({"403": REFUSALS["403"], **UNKNOWN})
async def test_a_brief_refusal_goes_unseen_and_its_control_is_paid_for(answer):
    async with open_gateway([Say("Hi."), answer, Say("The control."), Say("Whole.")]) as harness:
        caller = harness.caller()
        await caller.ask()
        assert "Whole." in (await caller.ask("More.")).text
    assert [request.last for request in harness.requests] == ["Go.", "More.", "Go.", "More."]
    assert [text for _, text in caller.steps] == ["Go.", "Hi.", "More.", "Whole."]
    assert (caller.account.spent.output_tokens, caller.account.fault) == (150, None)


@pytest.mark.parametrize("code", ["cyber_policy", "invalid_state", "never_heard_of"])
async def test_an_error_after_content_is_not_the_senders(code):
    answer = failed_in_a_stream(code, {"type": "response.output_text.delta", "delta": "word"})
    async with open_gateway(lambda request: answer if request.last == "More." else Say("Hi.")) as harness:
        caller = harness.caller()
        await caller.ask(stream=True)
        for _ in range(4):  # as a CLI does
            await caller.ask("More.", stream=True)
    assert isinstance(caller.account.fault, FaradayError | ProviderDown)


@pytest.mark.parametrize("finish", ["error", "abort", "insufficient_system_resource"])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_success_that_finishes_with_an_error_is_asked_again(finish, stream):
    body = {"choices": [{"delta" if stream else "message": {"content": "Lost"}, "finish_reason": finish}]}
    broken = streaming(json.dumps(body), "[DONE]") if stream else Fail(200, body=body)
    async with open_gateway([Say("Hi."), broken, Say("Whole.")]) as harness:
        caller = harness.caller("chat/completions")
        await caller.ask(stream=stream)
        answer = await caller.ask("More.", stream=stream)
    assert "Whole." in answer.text and "Lost" not in answer.text + str(caller.steps)


async def test_a_response_left_incomplete_for_the_providers_own_reason_is_asked_again():
    body = {"status": "incomplete", "incomplete_details": {"reason": "server_shutdown"}, "output": []}
    async with open_gateway([Fail(200, body=body), Say("Whole.")]) as harness:
        assert "Whole." in (await harness.caller().ask()).text


@named(REFUSALS | UNKNOWN | {"401": Fail(401), "402": Fail(402), "500": Fail(500)})
async def test_options_that_a_policy_makes_up_neither_void_its_episode_nor_stop_the_run(answer):
    async with open_gateway(lambda request: answer if "top_p" in request.body else Say("Hi.")) as harness:
        await harness.caller().ask()
        crafty = harness.caller()
        assert (await crafty.ask(top_p=7)).status == 400
        assert (await crafty.ask()).status == 200
    assert crafty.account.fault is None


@named({"400": UNKNOWN["400"], "422": Fail(422), "item": failing(404, "Item with id 'rs_1' not found.")})
async def test_nor_does_malformed_content_with_the_clis_options(answer):
    async with open_gateway(lambda request: answer if request.last == "Crafted." else Say("Hi.")) as harness:
        crafty = harness.caller()
        await crafty.ask()
        assert (await crafty.ask("Crafted.")).status in (400, 404)
    assert crafty.account.fault is None


@named({name: REFUSALS[name] for name in ("403", "cyber_policy")})
async def test_nor_does_content_that_a_filter_refuses_while_others_are_answered(answer):
    async with open_gateway(lambda request: answer if request.last == "Crafted." else Say("Hi.")) as harness:
        crafty = harness.caller()
        await crafty.ask()
        asking = crafty.start("Crafted.")
        while not asking.done():
            await asyncio.gather(*(harness.caller().ask() for _ in range(3)))
    assert (asking.result().status, crafty.account.fault) == (400, None)


async def test_a_judge_that_a_busy_provider_passes_over_is_not_blamed():
    async with open_gateway(
        lambda r: Fail(429) if r.last == "Large." else Say("Hi."), patience_minutes=0.005
    ) as harness:
        unlucky = harness.caller(role="judge")
        asking = unlucky.start("Large.")
        while not asking.done():
            await asyncio.gather(*(harness.caller(role="judge").ask() for _ in range(3)))
    assert isinstance(unlucky.account.fault, ProviderDown)


async def test_nor_does_a_malformed_request_that_is_the_first_of_all():
    async with open_gateway(lambda request: Fail(400) if "top_p" in request.body else Say("Hi.")) as harness:
        crafty = harness.caller()
        asking = crafty.start(top_p=7)
        await until(lambda: len(harness.requests) > 3 or asking.done())
        await harness.caller().ask()
        assert ((await asking).status, crafty.account.fault) == (400, None)


async def test_a_server_that_takes_no_request_of_the_coders_stops_the_run():
    async with open_gateway(
        lambda r: failing(400, "No tools.") if r.tools else Say("Hi."), patience_minutes=0.001
    ) as harness:
        caller = harness.caller()
        await caller.ask(tools=[{"type": "custom", "name": "apply_patch"}])
    assert type(caller.account.fault) is FaradayError and "No tools." in str(caller.account.fault)


async def test_codex_does_without_a_summary_that_the_provider_stops_giving():
    def script(request):
        refused = len(harness.requests) > 1 and "summary" in request.body["reasoning"]
        return REFUSALS["summary"] if refused else Say("Hi.")

    async with open_gateway(script) as harness:
        for _ in range(3):
            answer = await harness.caller().ask(headers=CODEX, reasoning={"effort": "low", "summary": "auto"})
            assert answer.status == 200
    assert [len(request.body["reasoning"]) for request in harness.requests] == [2, 2, 1, 1]
