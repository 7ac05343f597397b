"""One agent's use of one model, such as a rollout's coder, and the waits that are kept off its clock."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from faraday.clock import Clock
from faraday.config.endpoints import Endpoint
from faraday.gateway.steps import StepLog
from faraday.store.episode import AgentStep
from faraday.store.ledger import Spending

# "working" is anything that the account pays for in time, which includes waiting for its own requests.
State = Literal["working", "waiting"]


class ClockPauses:
    """Stops an episode's clock while all of its account's open requests are waiting.

    An attempt is known to be lost only when it fails. A clock never goes back, so it then stands still for
    as long as the attempt took.
    """

    def __init__(self, clock: Clock | None) -> None:
        self._clock = clock
        self._states: dict[object, State] = {}
        self._opened: dict[object, float] = {}  # when each was opened, by `_worked`
        self._worked = Clock(math.inf)  # what the clock would show if nothing were refunded
        self._owed_until = self._last_answer = 0.0  # by `_worked`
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
        """Note an answer. The time up to now was not lost, whatever becomes of the other requests."""
        self._last_answer, self._unanswered = self.worked, 0.0

    def refund(self, request: object, since: float) -> None:
        """Mark a request as waiting, and refund the time that it has lost since that reading of `worked`."""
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


@dataclass
class FailureStreak:
    """Failures with no answer between them. The account holds it, so a client's own retry continues it."""

    since: float
    last: float = 0
    cuts: int = 0
    last_cut: float = 0


class Account:
    """One agent's budget, spending, steps and first fault, on one model."""

    def __init__(self, endpoint: Endpoint, purpose: str, clock: Clock | None = None) -> None:
        self.endpoint, self.purpose, self.clock = endpoint, purpose, clock
        self.spent = Spending()
        self.fault: Exception | None = None
        self.on_fault: Callable[[Exception], None] | None = None
        self.on_budget: Sequence[Account] = ()  # all that share one budget, if it isn't alone on its own
        # The rest is the gateway's to keep.
        self.log = StepLog(clock)
        self.pauses = ClockPauses(clock)
        self.streak: FailureStreak | None = None
        self.lone_failures = 0  # while the provider was answering everyone else
        self.open_bytes = 0
        self._guards: set[asyncio.Timeout] = set()

    @property
    def steps(self) -> list[AgentStep]:
        """The conversation so far.

        Messages and calls come from the provider, and the rest only from the sender.
        """
        return self.log.steps

    @property
    def in_flight(self) -> int:
        return self.pauses.open_requests

    @property
    def _charged(self) -> Spending:
        return sum((account.spent for account in self.on_budget or [self]), Spending())

    @property
    def output_tokens_left(self) -> int | None:
        budget = self.endpoint.output_tokens
        return None if budget is None else max(0, budget - self._charged.output_tokens)

    @property
    def usd_left(self) -> float | None:
        budget = self.endpoint.max_usd
        return None if budget is None else max(0.0, budget - self._charged.usd)

    @property
    def over_budget(self) -> bool:
        return 0 in (self.output_tokens_left, self.usd_left)

    def resume(self, spent: Spending, steps: Sequence[AgentStep], seen: Sequence[int]) -> None:
        """Go on from where an interrupted episode's account was."""
        self.spent = spent
        self.log.resume(steps, seen)

    def fail(self, fault: Exception) -> None:
        """Record a fault, and interrupt every `guard`. Only the first is kept."""
        if self.fault is None:
            self.fault = fault
            for guard in self._guards:
                guard.reschedule(0)
            if self.on_fault:
                self.on_fault(fault)

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Interrupt the block, and raise the account's fault, as soon as there is one."""
        if self.fault is None:
            try:
                async with asyncio.timeout(None) as interrupter:
                    self._guards.add(interrupter)
                    try:
                        yield
                    finally:
                        self._guards.remove(interrupter)
            except Exception:
                if self.fault is None:
                    raise
        if self.fault is not None:
            raise self.fault
