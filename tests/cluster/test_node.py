import asyncio

import pytest

from faraday.cluster.node import JUDGE_PRIORITY
from faraday.cluster.slots import Slots
from faraday.errors import FaradayError
from faraday.sandbox.gpus import Card, divide


async def test_judges_go_first_and_then_the_oldest_batch():
    slots, served = Slots(1), []

    async def use(name, priority):
        async with slots.lease(priority):
            served.append(name)

    async with slots.lease(0):
        waiting = [
            asyncio.create_task(use(*job))
            for job in [("c", 3), ("a", 2), ("judge", JUDGE_PRIORITY), ("b", 2)]
        ]
        await asyncio.sleep(0)
        assert served == []
    await asyncio.gather(*waiting)
    assert served == ["judge", "a", "b", "c"]


async def test_cancellation_neither_loses_nor_makes_a_slot():
    slots, inside = Slots(1), []

    async def hold():
        async with slots.lease(0):
            inside.append(1)
            await asyncio.sleep(600)

    async with slots.lease(0):
        waiting, granted = asyncio.create_task(hold()), asyncio.create_task(hold())
        await asyncio.sleep(0)
        waiting.cancel()
    granted.cancel()  # it has just been given the slot, and hasn't woken
    later = [asyncio.create_task(hold()) for _ in range(3)]
    for _ in range(10):
        await asyncio.sleep(0)
    assert inside == [1]
    for task in later:
        task.cancel()


def shared_cards(count, per_gpu):
    cards = [Card(f"GPU-{n}", "NVIDIA H200", 140, f"/dev/nvidia{n}", True, False, ()) for n in range(count)]
    return divide(cards, "shared", for_models=0, per_gpu=per_gpu).gpu_slots


async def test_work_for_all_gpus_is_not_overtaken_and_never_shares_a_card():
    slots, running, order = Slots(16, shared_cards(8, 2)), [], []

    async def use(name, gpus):
        async with slots.lease(0, gpus) as gpu:
            cards = set(gpu.uuid.split(","))
            assert len(cards) == (gpus or 1) == len(gpu.devices) - 2
            assert not any(cards & other for other, whole in running if whole or gpus)
            running.append(held := (cards, gpus))
            order.append((name, gpu.description))
            await asyncio.sleep(0.001)
            running.remove(held)

    jobs = list(enumerate([None, None, 8, None, 5, 5, 1, *[None] * 20, 8]))
    await asyncio.wait_for(asyncio.gather(*(use(*job) for job in jobs)), 10)
    assert [name for name, _ in order] == list(range(len(jobs)))
    assert order[2][1] == "8 GPUs, each an NVIDIA H200 with 140 GB"
    assert order[6][1] == "an NVIDIA H200 with 140 GB" and "shared with 1 other" in order[0][1]


async def test_a_cancelled_wait_for_gpus_lets_the_next_in_and_an_impossible_one_is_refused():
    slots = Slots(3, shared_cards(2, 1))

    async def use(gpus):
        async with slots.lease(0, gpus) as gpu:
            return gpu

    async with slots.lease(0):
        assert await use(0) is None
        large, small = asyncio.create_task(use(2)), asyncio.create_task(use(None))
        await asyncio.sleep(0.01)
        assert not small.done()
        large.cancel()
        assert (await asyncio.wait_for(small, 5)).uuid == "GPU-1"
    with pytest.raises(FaradayError, match="needs 3 whole GPUs"):
        await use(3)
