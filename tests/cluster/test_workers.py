import asyncio

import pytest

from faraday.cluster import workers as workers_module
from faraday.cluster.node import RolloutRequest
from faraday.cluster.placement import Machine, WorkerPlacement
from faraday.cluster.workers import RemoteWorkers
from faraday.errors import ActorDied, FaradayError
from faraday.sandbox import Gpu
from faraday.store.rollout import Rollout
from tests.support.logs import logged
from tests.support.records import rollout


class Worker:
    def __init__(self, is_sick=False, dead=None):
        self.is_sick, self.dead, self.calls = is_sick, dead, 0

    def kill(self):
        pass

    async def call(self, method, *args):
        self.calls += 1
        await asyncio.sleep(0)
        if self.dead:
            raise ActorDied(f"The {self.dead} died.", self.dead)
        return Rollout(failure="a full disk", machine_failed=True) if self.is_sick else rollout(1)


async def roll_out(workers, slots, batches, spares=(), live_dirs=()):
    async def start_one(placement):
        return spares.pop(0)

    places = [WorkerPlacement(Machine(1, address=f"node{n}"), count) for n, count in enumerate(slots)]
    pool = RemoteWorkers(workers, places, start_one, dict.fromkeys(live_dirs, places[-1]))
    jobs = [RolloutRequest(None, folder, seed="") for folder in range(8)]
    with logged() as messages:
        done = [await asyncio.gather(*(pool.roll_out(job, None) for job in jobs)) for _ in range(batches)]
    return [rollout.reward for batch in done for rollout in batch], messages


async def test_machines_get_rollouts_in_proportion_to_their_slots():
    await roll_out(workers := [Worker(), Worker()], [6, 2], batches=1)
    assert [worker.calls for worker in workers] == [6, 2]


async def test_a_sick_machine_is_named_and_rested_and_costs_no_rollout():
    rewards, (message,) = await roll_out(workers := [Worker(), Worker(is_sick=True)], [4, 4], batches=3)
    assert rewards == [1] * 24 and workers[1].calls == 4 and "node1" in message and "a full disk" in message


async def test_when_all_are_sick_the_rollouts_fail():
    rewards, _ = await roll_out([Worker(is_sick=True), Worker(is_sick=True)], [4, 4], batches=1)
    assert rewards == [None] * 8


async def test_an_unfinished_episode_goes_to_the_machine_that_has_its_files():
    await roll_out(workers := [Worker(), Worker()], [6, 2], batches=1, live_dirs=range(7))
    assert [worker.calls for worker in workers] == [1, 7]


async def test_a_dead_worker_is_replaced_once_and_costs_no_rollout():
    spares = [Worker(), Worker()]
    rewards, (message,) = await roll_out([Worker(dead="rollout worker")], [8], batches=1, spares=spares)
    assert rewards == [1] * 8 and len(spares) == 1 and "A new worker resumes" in message


async def test_a_frozen_worker_is_replaced_and_costs_no_rollout(monkeypatch):
    class Frozen:
        killed = asyncio.Event()
        kill = killed.set

        async def call(self, method, *args):
            await self.killed.wait()
            raise ActorDied("The rollout worker died.", "rollout worker")

    monkeypatch.setattr(workers_module, "_PING_SECONDS", 0.01)
    monkeypatch.setattr(workers_module, "_SILENT_SECONDS", 0.01)
    rewards, messages = await roll_out([Frozen()], [8], batches=1, spares=[Worker()])
    assert rewards == [1] * 8 and "stopped answering" in messages[0]


async def test_a_worker_that_keeps_dying_stops_the_run():
    first, *spares = (Worker(dead="rollout worker") for _ in range(9))
    with pytest.raises(FaradayError, match="4 in a row on node0"):
        await roll_out([first], [8], batches=1, spares=spares)


async def test_a_worker_is_not_replaced_for_the_death_of_the_sampler():
    with pytest.raises(ActorDied, match="sampler"):
        await roll_out([Worker(dead="sampler")], [8], batches=1)


async def test_a_task_goes_only_to_a_machine_that_has_its_gpus(practice):
    cards = tuple(Gpu(f"GPU-{n}", "", (), "NVIDIA H200") for n in range(4))
    workers = [Worker(), Worker()]
    places = [WorkerPlacement(Machine(1), 4, cards[:1] * 4), WorkerPlacement(Machine(1), 4, cards)]
    pool = RemoteWorkers(workers, places, None, {})

    def job(gpus):
        return RolloutRequest(practice["double-q"].model_copy(update={"gpus": gpus}), gpus, seed="")

    await asyncio.gather(*(pool.roll_out(job(gpus), None) for gpus in (2, 3, 4)))
    assert [worker.calls for worker in workers] == [0, 3]
    with pytest.raises(FaradayError, match="double-q asks for gpus=5, and a sandbox can have 4"):
        await pool.roll_out(job(5), None)
