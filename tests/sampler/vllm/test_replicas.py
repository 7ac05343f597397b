"""The sampler over several replicas, which are stand-ins behind the real routes."""

import asyncio
import socket

import pytest
from aiohttp import web

from faraday.errors import FaradayError
from faraday.sampler.protocol import SamplerError
from faraday.sampler.vllm import GivenReplica, VllmSampler, client, connection
from faraday.sampler.vllm import client as replica
from tests.sampler.reference import begin
from tests.sampler.vllm.stand_in import StandInReplica
from tests.sampler.vllm.watching import eventually
from tests.support.tiny_models import save_tiny_model


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(connection, "WATCH_SECONDS", 0.02)
    monkeypatch.setattr(replica, "_POLL_SECONDS", 0.02)
    monkeypatch.setenv("VLLM_API_KEY", "key")


@pytest.fixture
async def replicas(model):
    replicas = [StandInReplica(model, number) for number in range(2)]
    yield replicas
    for each in replicas:
        await each.kill()


@pytest.fixture
async def start(model, replicas):
    samplers = []

    async def start(over=replicas, **settings):
        samplers.append(VllmSampler(over, **{"temperature": 1.0, "model": model} | settings))
        await samplers[-1].start()
        return samplers[-1]

    yield start
    for sampler in samplers:
        await sampler.close()


async def where(sampler, episode):
    return (await begin(sampler, episode, [1])).ids[0]


async def test_an_episode_starts_on_the_emptiest_replica_and_stays(start):
    sampler = await start()
    assert [await where(sampler, episode) for episode in "abcdcb"] == [0, 1, 0, 1, 0, 1]
    await sampler.release("b")
    assert await where(sampler, "e") == 1


async def test_a_load_waits_for_every_replica_while_turns_go_on(start, replicas, tmp_path):
    sampler = await start()
    replicas[1].engine.loading.clear()
    load = asyncio.create_task(sampler.load(tmp_path, 1))
    await eventually(lambda: replicas[0].engine.version == 1)
    assert [(await begin(sampler, episode, [1])).last_version for episode in "ab"] == [1, 0]
    assert not load.done()
    replicas[1].engine.loading.set()
    await load
    assert replicas[1].engine.version == 1


async def test_a_load_that_one_replica_refuses_is_undone_on_all(start, replicas, tmp_path):
    sampler = await start()
    await sampler.load(tmp_path, 1)
    replicas[1].engine.refuses = 2
    with pytest.raises(FaradayError, match=r"replica 1 could not load .* no effect"):
        await sampler.load(tmp_path, 2)
    assert [(await begin(sampler, episode, [1])).last_version for episode in "ab"] == [1, 1]


async def test_turns_move_from_a_dead_replica_and_a_load_meanwhile_is_not_lost(start, replicas, tmp_path):
    sampler = await start()
    replicas[0].engine.sampling.clear()
    turn = begin(sampler, "a", [1])
    await eventually(lambda: replicas[0].engine.turns)
    replicas[0].starting.clear()
    await replicas[0].kill()
    assert (await turn).ids == [1]
    await sampler.load(tmp_path, 5)
    replicas[0].starting.set()
    async with asyncio.timeout(60):
        while (completion := await begin(sampler, "b", [1])).ids != [0]:
            await sampler.release("b")
    assert completion.first_version == 5


async def test_an_idle_replica_that_dies_is_restarted_with_the_adapter(start, replicas, tmp_path):
    sampler = await start()
    await sampler.load(tmp_path, 3)
    await replicas[1].kill()
    await eventually(lambda: replicas[1].starts == 2 and replicas[1].engine.version == 3)
    assert replicas[0].starts == 1


async def test_a_server_with_one_slot_is_refused_for_evaluation(start):
    with pytest.raises(FaradayError, match="Start it with --frozen-slot"):
        await start(frozen_slot=True)


async def test_a_hung_replica_is_replaced_and_its_turn_retried(start, replicas, monkeypatch):
    sampler = await start(replicas[:1])
    monkeypatch.setattr(client, "HANG_SECONDS", 1.0)
    replicas[0].engine.answering.clear()
    replicas[0].engine.sampling.clear()
    assert await where(sampler, "a") == 0
    assert replicas[0].starts == 2


async def test_a_replica_that_keeps_dying_ends_the_sampler(start, replicas, tmp_path):
    sampler = await start()
    for _ in range(connection.RESTARTS + 1):
        await eventually(lambda: replicas[0].engine.owner)
        dying = replicas[0].engine
        await replicas[0].kill()
        dying.owner = None
    await eventually(lambda: sampler._shared.failure)
    for request in (where(sampler, "a"), sampler.load(tmp_path, 1)):
        with pytest.raises(FaradayError, match="replica 0 was lost 4 times"):
            await request


async def test_only_restarts_that_fail_add_up_however_slow_they_are(start, replicas, monkeypatch):
    monkeypatch.setattr(connection, "RESTART_WINDOW_SECONDS", 0.0)
    sampler = await start(replicas[:1])
    for _ in range(connection.RESTARTS + 1):
        await replicas[0].kill()
        assert await where(sampler, "a") == 0

    async def fail_to_start():
        await asyncio.sleep(0.01)
        raise FaradayError("vLLM was not ready.")

    monkeypatch.setattr(replicas[0], "address", fail_to_start)
    await replicas[0].kill()
    with pytest.raises(FaradayError, match=r"lost 4 times.* was not ready"):
        await asyncio.wait_for(where(sampler, "a"), 10)


async def test_a_passing_failure_is_retried_and_then_is_a_sampler_error(start, replicas):
    sampler = await start()
    replicas[0].engine.failures = 2
    assert await where(sampler, "a") == 0
    replicas[0].engine.failures = 3
    with pytest.raises(SamplerError, match="A passing fault"):
        await where(sampler, "a")
    assert await where(sampler, "a") == 0
    assert replicas[0].starts == 1


async def test_closing_answers_the_turns_that_run(start, replicas):
    sampler = await start()
    replicas[0].engine.sampling.clear()
    turn = begin(sampler, "a", [1])
    await eventually(lambda: replicas[0].engine.turns)
    await sampler.close()
    with pytest.raises(SamplerError, match="closed"):
        await turn


async def test_a_given_server_that_is_restarted_gets_the_adapter_again(start, replicas, tmp_path):
    sampler = await start([GivenReplica(f"{(await replicas[0].address()).url}/v1/")])
    await sampler.load(tmp_path, 2)
    await replicas[0].kill()
    turn = begin(sampler, "a", [1])
    await replicas[0].address()
    assert (await turn).first_version == 2


async def test_a_run_whose_server_is_taken_over_stops(start, replicas):
    url = (await replicas[0].address()).url
    first = await start([GivenReplica(url)])
    second = await start([GivenReplica(url)])
    with pytest.raises(FaradayError, match="Another run"):
        await where(first, "a")
    assert await where(second, "a") == 0


async def test_an_unfit_given_server_is_refused(start, replicas, tmp_path, monkeypatch):
    url = (await replicas[0].address()).url
    for settings, complaint in [
        ({"model": save_tiny_model(tmp_path, seed=9)}, "files differ"),
        ({"context_tokens": 101}, "--context-tokens 101"),
        ({"lora_rank": 9}, "--lora-rank 9"),
        ({"temperature": 0.001}, "0.01 to 2"),
    ]:
        with pytest.raises(FaradayError, match=complaint):
            await start([GivenReplica(url)], **settings)
    monkeypatch.delenv("VLLM_API_KEY")
    with pytest.raises(FaradayError, match="VLLM_API_KEY"):
        await start([GivenReplica(url)])
    await replicas[0].kill()
    with pytest.raises(FaradayError, match="is down"):
        await start([GivenReplica(url)])


async def test_a_server_without_our_routes_is_refused(start):
    runner, listener = web.AppRunner(web.Application()), socket.create_server(("127.0.0.1", 0))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    with pytest.raises(FaradayError, match=r"python -m faraday\.sampler\.vllm"):
        await start([GivenReplica(f"http://127.0.0.1:{listener.getsockname()[1]}")])
    await runner.cleanup()
