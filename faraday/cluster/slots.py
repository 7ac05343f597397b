"""A bound on how many sandboxes run at once, handed out by priority."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

JUDGES = -1  # ahead of every batch, since a verdict finishes work that is already paid for


class Slots:
    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @asynccontextmanager
    async def lease(self, priority: int) -> AsyncIterator[None]:
        """The lowest number is served first, and equals in the order that they came."""
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._arrivals), granted))
        self._hand_out()
        try:
            await granted
            yield
        finally:
            if not granted.cancel() and not granted.cancelled():
                self._free += 1
                self._hand_out()

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            granted = heapq.heappop(self._waiting)[-1]
            if not granted.cancelled():
                self._free -= 1
                granted.set_result(None)
