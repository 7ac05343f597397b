"""The wall clock of an episode or a judge sample. It stands still while the infrastructure holds them up."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

_TICK_SECONDS = 0.05


class Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pauses = 0
        self._check: Callable[[], Awaitable[None]] | None = None
        self._waited = self._paused_at = 0.0
        self.refunded = 0.0
        """Seconds added to its limit, for work that a fault of the machine destroyed."""
        self.restart()

    def restart(self, elapsed: float = 0.0) -> None:
        self._counted, self._since = elapsed, time.monotonic()

    @property
    def elapsed(self) -> float:
        return self._counted + (0 if self._pauses else time.monotonic() - self._since)

    @property
    def left(self) -> float:
        return max(0.0, self._seconds + self.refunded - self.elapsed)

    @property
    def excused(self) -> float:
        """All the seconds for which it was paused, set back or refunded."""
        return self._waited + self.refunded + (time.monotonic() - self._paused_at if self._pauses else 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may overlap. The clock runs again when the last one ends."""
        self._counted = self.elapsed
        if not self._pauses:
            self._paused_at = time.monotonic()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = time.monotonic()
            if not self._pauses:
                self._waited += self._since - self._paused_at

    def set_back(self, elapsed: float) -> None:
        """Go back to this reading if it's past it, for time that proves afterwards to have been an outage."""
        if (lost := self.elapsed - elapsed) > 0:
            self._counted -= lost
            self._waited += lost

    @contextmanager
    def checked_by(self, check: Callable[[], Awaitable[None]]) -> Iterator[None]:
        """Within the block, `timeout` first awaits `check`, which may find a reason to set the clock back."""
        self._check = check
        try:
            yield
        finally:
            self._check = None

    async def sleep(self, seconds: float) -> None:
        """For so many of this clock's seconds, or until its time is up."""
        end = self.elapsed + seconds
        while (left := min(end - self.elapsed, self.left)) > 0:
            await asyncio.sleep(max(left, _TICK_SECONDS if self._pauses else 0))

    @asynccontextmanager
    async def timeout(self) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, for when this clock's time is up. What a check raises is raised instead."""

        async def ring() -> None:
            try:
                while True:
                    await self.sleep(math.inf)
                    if self._check:
                        await self._check()
                    if not self.left:
                        break
            except Exception as error:
                failures.append(error)
            timer.reschedule(0)

        failures: list[Exception] = []
        try:
            async with asyncio.timeout(None) as timer:
                alarm = asyncio.create_task(ring())
                try:
                    yield timer
                finally:
                    alarm.cancel()
        except TimeoutError:
            if failures:
                raise failures[0] from None
            raise
