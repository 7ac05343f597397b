"""One machine's queue for episodes and judge samples, and the GPUs that each gets."""

import asyncio
import heapq
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from faraday.errors import FaradayError
from faraday.sandbox.gpus import Gpu, as_one, whole_cards


class Slots:
    """A limit on how many episodes and judge samples run at once, with priorities.

    A slot and all of its GPUs are granted together, so nobody holds some while waiting for the rest. Nobody
    overtakes the head of the queue, so work that needs many GPUs gets them as the running work ends.
    """

    def __init__(self, count: int, gpu_slots: Sequence[Gpu] = ()) -> None:
        self._free = count
        self._gpu_slots, self._free_gpu_slots = Counter(gpu_slots), Counter(gpu_slots)
        self._cards = whole_cards(gpu_slots)
        self._waiting: list[tuple[int, int, int | None, asyncio.Future[Counter[Gpu]]]] = []
        self._arrivals = itertools.count()

    @asynccontextmanager
    async def lease(self, priority: int, gpus: int | None = None) -> AsyncIterator[Gpu | None]:
        """Hold a slot. The lowest priority number is served first, and equals in the order that they came.

        It comes with `gpus` whole cards, or by default with one GPU slot if the machine has any.
        """
        if gpus and gpus > len(self._cards):
            raise FaradayError(f"A task needs {gpus} whole GPUs, and sandboxes have {len(self._cards)} here.")
        granted: asyncio.Future[Counter[Gpu]] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._arrivals), gpus, granted))
        self._hand_out()
        try:
            held = list(await granted)
            yield as_one(held) if gpus else next(iter(held), None)
        finally:
            if not granted.cancel() and not granted.cancelled():
                self._free += 1
                self._free_gpu_slots.update(granted.result())
            self._hand_out()  # also if it only waited, since it may have held up the queue

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            *_, gpus, granted = self._waiting[0]
            if not granted.cancelled():
                if (chosen := self._choose(gpus)) is None:
                    return
                self._free -= 1
                self._free_gpu_slots.subtract(chosen)
                granted.set_result(chosen)
            heapq.heappop(self._waiting)

    def _choose(self, gpus: int | None) -> Counter[Gpu] | None:
        """The GPU slots to grant, or None while too few are free."""
        free = self._free_gpu_slots
        if gpus is None and free:
            idlest = max(free, key=free.__getitem__)
            return Counter([idlest]) if free[idlest] else None
        idle = [card for card in self._cards if free[card] == self._gpu_slots[card]][: gpus or 0]
        return Counter({card: free[card] for card in idle}) if len(idle) == (gpus or 0) else None
