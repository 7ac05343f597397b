import asyncio
import json
from contextlib import AsyncExitStack, ExitStack

import aiohttp
import pytest

from faraday.config.endpoints import Price
from faraday.errors import FaradayError
from faraday.gateway.failures import CapReached
from faraday.gateway.server import Gateway
from faraday.store.ledger import Ledger, Spending
from tests.support.gateway_harness import ROUTES, GatewayHarness, failing, open_gateway, streaming, until
from tests.support.model_server import Hang, Say

PRICE = Price(input=5, cached=0.5, output=30, cache_write=10)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
async def test_usage_is_priced_and_written_down(route, stream):
    async with open_gateway([Say("Hi.", usage=(1000, 200, 50))]) as harness:
        caller = harness.caller(route, price=PRICE, output_tokens=80, max_usd=1)
        answer = await caller.ask(stream=stream)
        assert "Hi." in answer.text and not answer.cut
        assert caller.account.spent == Spending(1, 800, 200, 0, 50, 0.0056)
        assert harness.ledger.by_role("rollouts/0") == {"coder": caller.account.spent}
        async with caller.send("GET", "/status") as response:
            status = await response.json()
    assert (status["output_tokens_left"], status["usd_left"]) == (30, pytest.approx(0.9944))
    assert status["clock_seconds"] + status["clock_left"] == pytest.approx(600, abs=1)


async def test_a_chat_stream_shows_its_usage_only_to_a_caller_who_asked():
    async with open_gateway(lambda request: Say("Hi.")) as harness:
        caller = harness.caller("chat/completions")
        for wanted in (False, True):
            answer = await caller.ask(stream=True, stream_options={"include_usage": wanted})
            assert ("usage" in answer.text) == wanted and answer.text.endswith("data: [DONE]\n\n")
    assert (caller.account.spent.output_tokens, caller.account.spent.unpriced) == (100, 2)


async def test_writing_to_the_cache_has_its_own_price():
    start = {"type": "message_start", "message": {"usage": {"cache_creation_input_tokens": 1000}}}
    delta = {"type": "message_delta", "usage": {"output_tokens": 0, "cache_creation_input_tokens": None}}
    async with open_gateway(
        [streaming(*map(json.dumps, [start, delta, {"type": "message_stop"}]))]
    ) as harness:
        caller = harness.caller("messages", price=PRICE)
        await caller.ask(stream=True)
    assert caller.account.spent == Spending(1, cache_write_tokens=1000, usd=0.01)


@pytest.mark.parametrize("how", ["disconnects", "is shown out"])
async def test_leaving_before_the_usage_comes_is_not_free(how):
    async with open_gateway([Hang()]) as harness:
        caller = harness.caller(price=PRICE)
        asking = caller.start("word" * 1000)
        await until(lambda: harness.requests)
        assert caller.account.in_flight == 1
        if how == "disconnects":
            asking.cancel()
            await until(lambda: not caller.account.in_flight)
        else:
            caller.leave()
        spent = caller.account.spent
        assert 1000 <= spent.input_tokens < 1100 and spent.output_tokens > 0 and not caller.account.in_flight
        await asyncio.wait([asking])
        assert harness.ledger.total() == spent and spent.requests == 1 and caller.account.fault is None


@pytest.mark.parametrize("budget", [{"output_tokens": 50}, {"max_usd": 0.005}])
async def test_parallel_requests_pass_a_budget_by_eight_replies_at_most(budget):
    async def script(request):
        await until(lambda: caller.account.in_flight == 20 or caller.account.spent.requests)
        return Say("Hi.")

    async with open_gateway(script) as harness:
        caller = harness.caller(price=PRICE, **budget)
        answers = await asyncio.gather(*(caller.ask() for _ in range(20)))
    refused = [answer for answer in answers if answer.status == 400 and "budget is spent" in answer.text]
    assert 1 <= len(harness.requests) <= 8 and len(refused) == 20 - len(harness.requests)
    assert caller.account.over_budget and caller.account.fault is None


async def test_a_budget_in_dollars_needs_a_price():
    async with open_gateway([]) as harness:
        caller = harness.caller(max_usd=1)
        with pytest.raises(FaradayError, match=r"Set coder\.price"):
            async with caller.account.guard():
                await caller.ask()


async def test_the_runs_cap_counts_what_other_nodes_spent():
    async with open_gateway([Say("Hi.")], max_usd=2) as harness:
        caller = harness.caller(price=PRICE)
        assert (await caller.ask()).status == 200
        Ledger(harness.gateway.socket.with_name("ledger")).add("other", "judge", "m", Spending(1, usd=2))
        with pytest.raises(CapReached, match=r"spent \$2\.01.*Raise run\.max_usd"):
            async with caller.account.guard():
                await caller.ask()
    assert len(harness.requests) == 1


async def test_every_attempt_is_in_the_ledger_before_the_provider_sees_it_and_a_failed_one_is_free():
    replies, counted = [failing(429, "Slow down."), failing(500, "Oops."), Say("Hi.")], []

    def script(request):
        counted.append(sum(line["requests"] for line in lines()))
        return replies.pop(0)

    def lines():
        files = harness.gateway.socket.with_name("ledger").iterdir()
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    async with open_gateway(script) as harness:
        caller = harness.caller(price=PRICE)
        await caller.ask()
        assert counted == [1, 2, 3]
        ends = [(line["status"], line["usd"]) for line in lines() if "status" in line]
        assert ends == [(429, 0), (500, 0), (200, caller.account.spent.usd)]
        assert harness.ledger.total() == caller.account.spent + Spending(requests=2)


@pytest.mark.parametrize("nodes", [1, 4])
async def test_hundreds_of_requests_at_once_pass_the_cap_by_one_for_each_node_at_most(nodes):
    """Each costs $0.10, where the gateways expect $0.15 until they have had an answer."""
    async with (
        open_gateway(lambda request: Say("Hi.", usage=(2000, 0, 3000))) as harness,
        AsyncExitStack() as stack,
    ):
        callers, folder = [], harness.gateway.socket.with_name("ledger")
        for number in range(nodes):
            gateway = Gateway(folder.with_name(f"{number}.sock"), Ledger(folder), max_usd=3)
            await stack.enter_async_context(gateway.serving())
            connector = aiohttp.UnixConnector(str(gateway.socket), limit=0)
            http = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
            node = GatewayHarness(gateway, None, harness.server, http, stack.enter_context(ExitStack()))
            callers += [node.caller(price=PRICE) for _ in range(200 // nodes)]
        await asyncio.gather(*(caller.ask() for caller in callers))
        assert 30 <= len(harness.requests) <= 30 + nodes
        assert harness.ledger.total().usd == pytest.approx(0.1 * len(harness.requests))
    assert sum(isinstance(caller.account.fault, CapReached) for caller in callers) == 200 - len(
        harness.requests
    )


async def test_nothing_is_sent_that_the_ledger_cant_hold():
    with pytest.raises(FaradayError, match="The ledger can't be written"):
        async with open_gateway([]) as harness:
            harness.gateway.socket.with_name("ledger").touch()
            await (caller := harness.caller()).ask()
    assert not harness.requests and "Check the run folder's disk" in str(caller.account.fault)
