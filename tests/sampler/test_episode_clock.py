"""An episode pays for the sampler's work on its turns, and not for outages and reloads."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest

from faraday import clock as clock_module
from faraday.clock import Clock
from faraday.rollout.policy import SampledPolicy
from faraday.sampler.batcher import Batcher
from faraday.sampler.vllm import VllmSampler, client, connection
from faraday.store.episode import Reply
from tests.sampler.vllm.stand_in import StandInReplica
from tests.sampler.vllm.watching import eventually

HOUR = 3600
CHAT = SimpleNamespace(opening=lambda news: [1], stop_ids=range(1000), decode_reply=lambda ids: Reply())


@pytest.fixture
def skip(monkeypatch):
    """Moves every `Clock` on by so many seconds."""
    skipped = []
    monkeypatch.setattr(
        clock_module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped))
    )
    return skipped.append


@pytest.fixture
async def turn(model, skip, monkeypatch):
    """A turn that a stand-in for vLLM is working on, in an episode of ten minutes."""
    monkeypatch.setattr(connection, "WATCH_SECONDS", 0.02)
    replica, clock = StandInReplica(model, 0), Clock(600)
    sampler = VllmSampler([replica], temperature=1.0, model=model)
    await sampler.start()
    replica.engine.sampling.clear()
    policy = SampledPolicy(sampler, CHAT, "a", context_tokens=50, turn_tokens=5, seed="", clock=clock)
    reply = asyncio.create_task(policy.reply([]))
    await eventually(lambda: replica.engine.turns)

    async def finish():
        replica.engine.sampling.set()
        async with clock.timeout():
            await reply

    yield SimpleNamespace(sampler=sampler, replica=replica, clock=clock, reply=reply, finish=finish)
    reply.cancel()
    await sampler.close()
    await replica.kill()


async def test_a_slow_turn_is_charged(turn, skip):
    skip(300)
    await turn.finish()
    assert 300 < turn.clock.elapsed < 600


async def test_a_turn_that_outlasts_the_episode_on_a_healthy_server_is_cut_off(turn, skip):
    skip(HOUR)
    with pytest.raises(TimeoutError):
        async with turn.clock.timeout():
            await turn.reply


async def test_a_dead_server_costs_no_time(turn, skip):
    turn.replica.starting.clear()
    await turn.replica.kill()
    skip(HOUR)
    turn.replica.starting.set()
    await turn.finish()
    assert turn.clock.elapsed < 300


async def test_a_hung_server_is_found_out_before_the_time_is_called_up(turn, skip, monkeypatch):
    monkeypatch.setattr(client, "HANG_SECONDS", 1.0)
    turn.replica.engine.answering.clear()
    skip(HOUR)
    async with turn.clock.timeout():
        await turn.reply
    assert turn.clock.elapsed < 300 and turn.replica.starts == 2


async def test_a_reload_costs_no_time(turn, skip, tmp_path):
    async def an_hour():
        skip(HOUR)

    turn.replica.engine.loading = SimpleNamespace(wait=an_hour)
    await turn.sampler.load(tmp_path, 1)
    await turn.finish()
    assert turn.clock.elapsed < 300


async def test_a_reload_in_process_costs_no_time(start, adapter, skip, monkeypatch):
    sampler, clock, reload, queued = start(), Clock(600), Batcher.load, threading.Event()

    def slow(*arguments):
        queued.wait(60)
        skip(HOUR)
        return reload(*arguments)

    monkeypatch.setattr(Batcher, "load", slow)
    policy = SampledPolicy(sampler, CHAT, "a", context_tokens=50, turn_tokens=5, seed="", clock=clock)
    both = asyncio.gather(sampler.load(adapter, 1), policy.reply([]))
    await asyncio.sleep(0.05)
    queued.set()
    assert (await both)[1].tokens.first_version == 1 and clock.elapsed < 300
