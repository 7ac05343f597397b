import asyncio
import time

from tests.support.gateway_harness import open_gateway, until
from tests.support.model_server import Fail, Hang, Say


async def test_accounts_take_turns_however_many_requests_one_has():
    async def script(request):
        await until(lambda: opened)
        return Say("Hi.")

    opened = False
    async with open_gateway(script, concurrency=1) as harness:
        for name, requests in (("a", 6), ("b", 2), ("c", 1)):
            caller = harness.caller()
            for _ in range(requests):
                caller.start(name)
            await until(lambda: caller.account.in_flight == requests)  # noqa: B023
        await asyncio.sleep(0.02)
        assert len(harness.requests) <= 1
        opened = True
        await asyncio.gather(*harness.tasks)
    assert "".join(request.last for request in harness.requests) == "abacbaaaa"


async def test_a_429_holds_back_everyone_on_that_model_and_stops_their_clocks():
    async with open_gateway([Fail(429, {"Retry-After": 50}), Say("Hi.")]) as harness:
        first, second = harness.caller(), harness.caller()
        first.start()
        await until(lambda: first.account.streak)
        second.start()
        while await second.clock_runs():
            pass
        assert (await harness.caller(model="another").ask()).status == 200
        assert [request.model for request in harness.requests] == ["m", "another"]
        assert not await first.clock_runs()


async def test_requests_are_paced_and_resume_after_retry_after():
    times = []

    def script(request):
        times.append(time.monotonic())
        return Say("Hi.") if len(times) > 1 else Fail(429, {"retry-after-ms": 150})

    async with open_gateway(script, requests_per_minute=1200) as harness:
        answers = [await harness.caller().ask() for _ in range(3)]
    assert {answer.status for answer in answers} == {200}
    assert times[1] - times[0] >= 0.15 and times[3] - times[0] >= 0.15 + 2 * 0.05


async def test_waiting_behind_others_stops_the_clock_and_waiting_behind_oneself_does_not():
    for limit, first_answer in (({"concurrency": 1}, Hang()), ({"requests_per_minute": 0.1}, Say("Hi."))):
        async with open_gateway([first_answer], **limit) as harness:
            greedy, other = harness.caller(), harness.caller()
            for _ in range(3):
                greedy.start()
            await until(lambda: harness.requests)
            other.start()
            while await other.clock_runs():
                pass
            await until(lambda: greedy.account.in_flight + greedy.account.spent.requests == 3)  # noqa: B023
            assert await greedy.clock_runs() and len(harness.requests) == 1


async def test_a_caller_who_never_reads_holds_no_place():
    async with (
        open_gateway([Say("word" * 500_000), Say("Hi.")], concurrency=1) as harness,
        harness.caller().open(stream=True),
    ):
        assert "Hi." in (await harness.caller().ask()).text
