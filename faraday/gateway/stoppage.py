"""Which of an account's seconds are not its own, and so are kept off its clock."""

import asyncio
import math
from contextlib import ExitStack
from typing import Literal

from faraday.clock import Clock

# "working" is anything that the account pays for in time, which includes waiting for its own requests.
State = Literal["working", "waiting"]


class Stoppage:
    """The clock stands still while all the open requests are waiting.

    An attempt is known to be lost only when it fails. A clock never goes back, so it then stands still for
    as long as the attempt took.
    """

    def __init__(self, clock: Clock | None) -> None:
        self._clock = clock
        self._states: dict[object, State] = {}
        self._opened: dict[object, float] = {}  # on the next line's clock
        self._worked = Clock(math.inf)  # what the clock would show if nothing were made good
        self._owed_until = self._last_answer = 0.0  # on that clock
        self._waiting, self._paused = ExitStack(), ExitStack()
        self._timer: asyncio.TimerHandle | None = None
        self._unanswered = 0.0

    @property
    def open_requests(self) -> int:
        return len(self._states)

    @property
    def worked(self) -> float:
        return self._worked.elapsed

    @property
    def unanswered_seconds(self) -> float:
        """How long the account has worked, since its last answer, in a request that got none."""
        return max([self._unanswered, *map(self._waited, self._opened)])

    def _waited(self, request: object) -> float:
        return self.worked - max(self._opened[request], self._last_answer)

    def open(self, request: object) -> None:
        self._states[request], self._opened[request] = "working", self.worked
        self._update()

    def mark(self, request: object, state: State) -> None:
        if self._states.get(request, state) != state:
            self._states[request] = state
            self._update()

    def close(self, request: object) -> None:
        if self._states.pop(request, None):
            self._unanswered = max(self._unanswered, self._waited(request))
            del self._opened[request]
        self._update()

    def answered(self) -> None:
        """The time up to now was not lost, whatever becomes of the other requests."""
        self._last_answer, self._unanswered = self.worked, 0.0

    def make_good(self, request: object, since: float) -> None:
        """The request has got nowhere since that reading of `worked`, and now waits."""
        self.mark(request, "waiting")
        if self._all_waiting:
            lost = self.worked - max(since, self._last_answer)
            self._owed_until = max(self._owed_until, self.worked) + lost

    @property
    def _all_waiting(self) -> bool:
        return bool(self._states) and "working" not in self._states.values()

    def _update(self) -> None:
        if self._clock is None:
            return
        self._waiting.close()
        self._paused.close()
        if self._timer:
            self._timer.cancel()
        if self._all_waiting:
            self._waiting.enter_context(self._worked.paused())
            self._paused.enter_context(self._clock.paused())
        elif (owed := self._owed_until - self.worked) > 0:
            self._paused.enter_context(self._clock.paused())
            self._timer = asyncio.get_running_loop().call_later(owed, self._update)
