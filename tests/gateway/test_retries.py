import asyncio
import itertools
import json
import socket
import time
from email.utils import formatdate

import pytest

from faraday.errors import FaradayError
from faraday.gateway import exchange, response_stream, retries, upstream
from faraday.gateway.failures import Failure, ProviderDown, retry_after
from tests.support.gateway_harness import ROUTES, failing, open_gateway, streaming, until
from tests.support.model_server import Cut, Fail, Hang, Say

OPENING = json.dumps({"type": "response.created", "response": {"id": "lost"}})
DELTA = json.dumps({"type": "response.output_text.delta", "delta": "word" * 100})


def failed(code, message="No."):
    return json.dumps({"type": "response.failed", "response": {"error": {"code": code, "message": message}}})


@pytest.fixture(autouse=True)
def brief_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF_SECONDS", 0.002)
    monkeypatch.setattr(retries, "_MAX_BACKOFF_SECONDS", 0.01)


@pytest.mark.parametrize("stream", [False, True])
async def test_the_caller_sees_nothing_of_failures_before_any_content(stream):
    cuts = [streaming(OPENING), streaming(OPENING, failed("server_error"))] if stream else [Cut(Say("No."))]
    async with open_gateway([*map(Fail, (408, 409, 429, 500, 529)), *cuts, Say("At last.")]) as harness:
        caller = harness.caller()
        answer = await caller.ask(stream=stream)
    assert answer.status == 200 and "At last." in answer.text and "lost" not in answer.text
    assert caller.steps == [("instruction", "Go."), ("message", "At last.")]
    assert (caller.account.spent.requests, caller.account.fault) == (1, None)


def test_retry_after_in_each_form():
    assert retry_after({"retry-after": "2"}) == 2
    assert retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert 0 < retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) <= 600
    assert {retry_after({"retry-after": text}) for text in ("soon", "-1", "nan", "inf", formatdate(0))} == {
        None
    }


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Fail(503), "kept failing"),
        (Hang(), "sent nothing"),
        (Fail(429, {"Retry-After": 3600}), "3,600 seconds"),
        (streaming(OPENING, failed("rate_limit_exceeded", "Please try again in 1m30.2s.")), "90 seconds"),
    ],
)
async def test_when_patience_runs_out_the_provider_is_down(answer, said):
    async with open_gateway(lambda request: answer, patience_minutes=0.001) as harness:
        caller = harness.caller()
        with pytest.raises(ProviderDown, match=said):
            async with caller.account.guard():
                caller.start(stream=True)
                await asyncio.Future()
    assert caller.account.spent.requests == 0


@pytest.mark.parametrize("route", ROUTES)
async def test_a_stream_cut_after_content_is_dropped_and_charged(route):
    async with open_gateway([Cut(Say("word" * 100)), Say("Whole.")]) as harness:
        caller = harness.caller(route)
        answer = await caller.ask(stream=True)
        assert answer.cut and "word" in answer.text and caller.account.spent.output_tokens >= 100
        assert not (await caller.ask(stream=True)).cut
    assert caller.steps == [("instruction", "Go."), ("message", "Whole.")] and caller.account.fault is None


async def test_four_cuts_in_a_row_mean_that_the_provider_is_down():
    cut = streaming(OPENING, DELTA, failed("server_is_overloaded"))
    async with open_gateway([*[cut] * 3, Say("Whole."), *[cut] * 4]) as harness:
        caller = harness.caller()
        for _ in range(8):
            assert caller.account.fault is None
            await caller.ask(stream=True)
    assert isinstance(caller.account.fault, ProviderDown)


async def test_a_waiting_stream_is_kept_alive_and_can_still_be_refused(monkeypatch):
    monkeypatch.setattr(response_stream, "_KEEPALIVE_SECONDS", 0.01)
    heard = []

    async def script(request):
        await until(lambda: heard)
        return failing(400, "This model's maximum context length is 8 tokens.")

    async with open_gateway(script) as harness:
        caller = harness.caller()
        async with caller.open(stream=True) as response:
            heard.append(await response.content.readline())
            last = json.loads((await response.text()).rpartition("data:")[2])
    assert heard == [b"event: keepalive\n"] and caller.account.fault is None
    assert last["response"]["error"]["code"] == "context_length_exceeded"


async def test_the_clock_stands_still_in_backoff_and_for_as_long_as_the_failed_attempt_took():
    async def script(request):
        await asyncio.sleep(0.2)
        return Fail(500, {"Retry-After": 60})

    async with open_gateway(script) as harness:
        caller = harness.caller()
        asking = caller.start()
        await until(lambda: caller.account.streak)
        assert not await caller.clock_runs()
        stopped_at, left = caller.account.clock.elapsed, time.monotonic()
        asking.cancel()
        await until(lambda: caller.account.clock.elapsed > stopped_at + 0.001)
        assert time.monotonic() - left >= 0.2


async def test_the_clock_stands_still_while_a_stream_fails_to_open(monkeypatch):
    monkeypatch.setattr(exchange, "_SLOW_OPENING_SECONDS", 0)
    async with open_gateway([Hang()]) as harness:
        caller = harness.caller()
        caller.start(stream=True)
        await until(lambda: harness.requests)
        assert not await caller.clock_runs()
        caller.leave()
        assert await caller.clock_runs()


@pytest.mark.parametrize("others_fail", [False, True])
async def test_a_request_that_fails_while_others_are_answered_is_its_senders_fault(others_fail):
    turns = itertools.count()

    def script(request):
        return Fail(500) if request.last == "Crafted." or (others_fail and next(turns) % 2) else Say("Hi.")

    async with open_gateway(script, patience_minutes=0.005 if others_fail else 1) as harness:
        crafty = harness.caller()
        asking = crafty.start("Crafted.")
        while not asking.done():
            await harness.caller().ask()
            if not others_fail:
                await crafty.ask()  # which doesn't wipe the slate
    assert asking.result().status == 400
    assert isinstance(crafty.account.fault, ProviderDown if others_fail else type(None))


async def test_a_stream_counts_once_as_evidence_that_others_are_answered():
    async with open_gateway(lambda request: Say("Hi.")) as harness:
        failing_one, evidence = harness.caller().account, []
        for _ in range(3):
            await harness.caller().ask(stream=True)
            evidence.append(
                harness.gateway._limiters[harness.server.url, "m"].serves_others(failing_one, since=0)
            )
    assert evidence == [False, False, True]


@pytest.mark.parametrize(
    "code", ["server_is_overloaded", "overloaded_error", "slow_down", "too_many_requests"]
)
async def test_a_provider_that_says_in_a_stream_that_it_is_busy_gets_the_whole_patience(code):
    refusals = itertools.count()

    def script(request):
        if request.last == "Unlucky." and next(refusals) < 8:
            return streaming(OPENING, failed(code))
        return Say("Hi.")

    async with open_gateway(script) as harness:
        unlucky = harness.caller()
        asking = unlucky.start("Unlucky.", stream=True)
        while not asking.done():
            await asyncio.gather(*(harness.caller().ask() for _ in range(3)))
    assert "Hi." in asking.result().text and unlucky.account.fault is None


@pytest.mark.parametrize(
    ("code", "wait", "seconds"),
    [
        ("rate_limit_exceeded", "14.036s", 14.036),
        ("rate_limit_exceeded", "37ms", 0.037),
        ("rate_limit_exceeded", "17 seconds", 17),
        ("rate_limit_exceeded", "a while", None),
        ("server_error", "5s", None),
    ],
)
def test_a_rate_limit_in_a_stream_has_its_wait_in_the_message(code, wait, seconds):
    error = {"code": code, "message": f"Limit 250000, Used 250000. Try again in {wait}. See 2 docs."}
    assert Failure.of_event(error, None).retry_after == pytest.approx(seconds)


async def test_a_tiny_retry_after_does_not_replace_the_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF_SECONDS", 60)
    async with open_gateway([Fail(429, {"retry-after-ms": 1}), Say("Hi."), Say("Hi.")]) as harness:
        limited = harness.caller()
        asking = limited.start()
        await until(lambda: limited.account.streak)
        await asyncio.sleep(0.1)
        assert (await harness.caller().ask()).status == 200 and not asking.done()


async def test_a_server_that_never_reads_the_request_is_not_awaited_for_ever(monkeypatch):
    monkeypatch.setattr(upstream, "_WHOLE_REPLY_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as wedged:
        async with open_gateway(patience_minutes=0.0001) as harness:
            caller = harness.caller(url=f"http://127.0.0.1:{wedged.getsockname()[1]}/v1")
            async with asyncio.timeout(10):
                await caller.ask("x" * (16 << 20))  # more than the sockets' buffers take
    assert isinstance(caller.account.fault, ProviderDown) and "sent nothing" in str(caller.account.fault)


async def test_a_request_too_large_for_the_rate_limit_holds_nobody_up():
    large = failing(429, "Request too large for m on tokens per min.", {"Retry-After": 600})
    async with open_gateway([Say("Hi."), large, Say("Hi.")]) as harness:
        caller = harness.caller()
        assert [(await caller.ask()).status for _ in range(3)] == [200, 400, 200]
    assert caller.account.fault is None


@pytest.mark.parametrize(
    ("answer", "even_after_success", "fix"),
    [
        (failing(401, "Bad key."), True, "judge.key_env"),
        (failing(429, "Out of money.", code="insufficient_quota"), True, "Add credit"),
        (failing(400, "Your credit balance is too low."), True, "Add credit"),
        (streaming(OPENING, failed("insufficient_quota")), True, "Add credit"),
        (streaming(OPENING, failed("credit_balance_exhausted")), True, "Add credit"),
        (failing(429, "You have reached your API usage limits."), True, "Add credit"),
        (failing(400, "This organization has been disabled."), True, "judge.key_env"),
        (failing(404, "No such model.", code="model_not_found"), True, "judge.model"),
        (Fail(307, {"Location": "/v1/responses"}), True, "Redirects aren't followed"),
        (failing(400, "Verify your organisation.", param="reasoning.summary"), False, "judge.model"),
        (failing(400, "Unsupported effort."), False, "judge.effort"),
        (failing(400, "Invalid value: 'Your credit balance is too low'."), False, "judge.model"),
        (Fail(404, body="Not Found"), False, "judge.protocol=chat"),
    ],
)
async def test_what_only_the_user_can_fix_is_a_fault(answer, even_after_success, fix):
    async with open_gateway([answer, Say("Hi."), answer, Say("The control."), Say("At last.")]) as harness:
        first, later = harness.caller(role="judge"), harness.caller(role="judge")
        await first.ask(stream=True)
        await later.ask(stream=True)
        second = await later.ask(stream=True)
    assert type(first.account.fault) is FaradayError and fix in str(first.account.fault)
    assert (later.account.fault is not None) == even_after_success
    assert even_after_success or "At last." in second.text


@pytest.mark.parametrize(
    "answer",
    [
        failing(400, "Too much.", code="context_length_exceeded"),
        failing(400, "prompt is too long: 250000 tokens > 200000 maximum"),
        failing(400, "The engine prompt length 9000 exceeds the max_model_len 8192."),
        failing(400, "Input prompt (9000 tokens) is too long and exceeds limit of 8192"),
        failing(413, "Request exceeds the maximum size", type="request_too_large"),
        streaming(OPENING, failed("context_length_exceeded")),
    ],
)
async def test_a_first_request_that_is_itself_to_blame_is_no_fault(answer):
    async with open_gateway([answer]) as harness:
        caller = harness.caller()
        assert '"error"' in (await caller.ask(stream=True)).text
    assert caller.account.fault is None and len(harness.requests) == 1


async def test_a_missing_key_and_a_server_that_was_never_there(monkeypatch):
    monkeypatch.delenv("A_KEY", raising=False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        async with open_gateway() as harness:
            for fields, fix in (({"key_env": "A_KEY"}, "export A_KEY"), ({}, "Check coder.endpoint")):
                caller = harness.caller(url=url, **fields)
                with pytest.raises(FaradayError, match=fix):
                    async with caller.account.guard():
                        await caller.ask()
