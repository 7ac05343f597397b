import asyncio

from faraday.cluster.node import JUDGE_PRIORITY, Slots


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
