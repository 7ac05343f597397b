"""One agent's use of one model: a rollout's coder, say, or a judge sample."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from faraday.clock import Clock
from faraday.config.endpoints import Endpoint
from faraday.gateway.steps import StepLog
from faraday.gateway.stoppage import Stoppage
from faraday.records.activity import AgentStep
from faraday.records.ledger import Spending


@dataclass
class Streak:
    """Failures with no answer between them. It's the account's, so that a client's own retry continues it."""

    since: float
    last: float = 0
    cuts: int = 0
    last_cut: float = 0


class Account:
    def __init__(self, endpoint: Endpoint, purpose: str, clock: Clock | None = None) -> None:
        self.endpoint, self.purpose, self.clock = endpoint, purpose, clock
        self.spent = Spending()
        self.fault: Exception | None = None
        # The rest is the gateway's to keep.
        self.log = StepLog(clock)
        self.stoppage = Stoppage(clock)
        self.streak: Streak | None = None
        self.lone_failures = 0  # while the provider was answering everyone else
        self.open_bytes = 0
        self._guards: set[asyncio.Timeout] = set()

    @property
    def steps(self) -> list[AgentStep]:
        """Messages and calls are the provider's word. Instructions and outputs are only the sender's."""
        return self.log.steps

    @property
    def in_flight(self) -> int:
        return self.stoppage.open_requests

    @property
    def output_tokens_left(self) -> int | None:
        budget = self.endpoint.output_tokens
        return None if budget is None else max(0, budget - self.spent.output_tokens)

    @property
    def usd_left(self) -> float | None:
        budget = self.endpoint.max_usd
        return None if budget is None else max(0.0, budget - self.spent.usd)

    @property
    def over_budget(self) -> bool:
        return 0 in (self.output_tokens_left, self.usd_left)

    def resume(self, spent: Spending, steps: Sequence[AgentStep], seen: Sequence[int]) -> None:
        """Go on from where an interrupted episode's account was."""
        self.spent = spent
        self.log.resume(steps, seen)

    def fail(self, fault: Exception) -> None:
        """The first fault stands."""
        if self.fault is None:
            self.fault = fault
            for guard in self._guards:
                guard.reschedule(0)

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
