"""Lets the rollouts of a command that trains nothing begin only if the cap will see them finished."""

import asyncio
from collections.abc import Awaitable, Callable
from statistics import fmean

from faraday.gateway.faults import CapReached
from faraday.records.ledger import Ledger
from faraday.records.rollout import Rollout, RolloutFolder
from faraday.records.run_folder import RunFolder

_MARGIN = 1.25  # on the mean cost of a rollout


class Allowance:
    """The gateway holds the cap, but there it costs all that is in flight. So this stops short of it."""

    def __init__(self, run: RunFolder, cap: float | None, spender: str) -> None:
        """`spender` is what the message at the cap calls the command's folder."""
        self._run, self._cap, self._spender, self._ledger = run, cap, spender, Ledger(run.ledger)
        self._costs: list[float] = []
        self._in_flight: set[str] = set()  # by their names in the ledger
        self._door, self._landed = asyncio.Lock(), asyncio.Event()

    def learn(self, judged: RolloutFolder) -> None:
        """Take a finished rollout's cost into account for the rest."""
        self._costs.append(self._usd(judged.purpose(self._run.path)))

    async def spend(self, folder: RolloutFolder, work: Callable[[], Awaitable[Rollout]]) -> Rollout:
        """Do the work once it can be paid for. CapReached is raised only when no other work is in flight."""
        if (cap := self._cap) is None:
            return await work()
        purpose = folder.purpose(self._run.path)
        async with self._door:
            while not self._affords_another(cap):
                if not self._in_flight:
                    who = "sweep" if self._ledger.sweep else self._spender
                    raise CapReached(
                        f"The {who} has spent ${self._ledger.capped_usd():,.2f}, and another rollout "
                        f"would pass run.max_usd={cap:g}. Raise the cap, and the same command resumes."
                    )
                self._landed.clear()
                await self._landed.wait()
            self._in_flight.add(purpose)
        try:
            rollout = await work()
            if rollout.verdicts:
                self.learn(folder)
            return rollout
        finally:
            self._in_flight.remove(purpose)
            self._landed.set()

    def _affords_another(self, cap: float) -> bool:
        spent = self._ledger.capped_usd()
        if not self._costs:  # the first goes alone, to show what one costs
            return not self._in_flight and spent < cap
        each = _MARGIN * fmean(self._costs)
        if spent + each * (1 + len(self._in_flight)) <= cap:  # without reading the ledger for each of them
            return True
        return spent + each + sum(max(0, each - self._usd(other)) for other in self._in_flight) <= cap

    def _usd(self, purpose: str) -> float:
        return sum(spent.usd for spent in self._ledger.by_role(purpose).values())
