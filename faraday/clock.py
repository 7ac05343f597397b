"""The wall clock of an episode or a judge sample. It stands still while a provider keeps them waiting."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

_TICK_SECONDS = 0.05


class Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pauses = 0
        self.restart()

    def restart(self, elapsed: float = 0.0) -> None:
        self._counted, self._since = elapsed, time.monotonic()

    @property
    def elapsed(self) -> float:
        return self._counted + (0 if self._pauses else time.monotonic() - self._since)

    @property
    def left(self) -> float:
        return max(0.0, self._seconds - self.elapsed)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may overlap. The clock runs again when the last one ends."""
        self._counted = self.elapsed
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = time.monotonic()

    async def sleep(self, seconds: float) -> None:
        """For so many of this clock's seconds, or until its time is up."""
        end = min(self.elapsed + seconds, self._seconds)
        while (left := end - self.elapsed) > 0:
            await asyncio.sleep(max(left, _TICK_SECONDS if self._pauses else 0))

    @asynccontextmanager
    async def timeout(self) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, for when this clock's time is up."""

        async def ring() -> None:
            await self.sleep(self._seconds)
            timer.reschedule(0)

        async with asyncio.timeout(None) as timer:
            alarm = asyncio.create_task(ring())
            try:
                yield timer
            finally:
                alarm.cancel()
