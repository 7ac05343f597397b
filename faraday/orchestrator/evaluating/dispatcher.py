"""Hands an evaluation's rollouts to the workers, and begins none that the cap would cut off."""

import asyncio
from dataclasses import replace
from statistics import fmean

from faraday.cluster.assignment import Assignment, Seat, Workers
from faraday.config.settings import Settings
from faraday.gateway.faults import CapReached
from faraday.orchestrator.evaluating.subject import roles_for
from faraday.orchestrator.preflight import effective_cap
from faraday.records.ledger import Ledger
from faraday.records.rollout import Rollout, find_rollouts
from faraday.records.run_folder import RunFolder
from faraday.sampler.protocol import Sampler

_MARGIN = 1.25  # on the mean cost of a rollout


class Dispatcher:
    """The gateway holds the cap, but there it costs all that is in flight. So this stops short of it."""

    def __init__(self, settings: Settings, workers: Workers, seat: Seat) -> None:
        self.prompt: str | None = None
        self._workers, self._seat = workers, seat
        self._folder, self._cap = settings.run.folder, effective_cap(settings, roles_for(seat))
        self._ledger = Ledger(RunFolder(self._folder).ledger)
        earlier = find_rollouts(self._folder) if self._cap else []
        self._costs = [self._usd(found.purpose(self._folder)) for found in earlier if found.read().verdicts]
        self._in_flight: set[str] = set()  # by their names in the ledger
        self._door, self._landed = asyncio.Lock(), asyncio.Event()

    async def roll_out(self, job: Assignment, sampler: Sampler | None) -> Rollout:
        job = replace(job, seat=self._seat, prompt=self.prompt)
        if self._cap is None:
            return await self._workers.roll_out(job, sampler)
        return await self._within(self._cap, job, sampler)

    async def _within(self, cap: float, job: Assignment, sampler: Sampler | None) -> Rollout:
        purpose = job.folder.purpose(self._folder)
        async with self._door:
            while not self._affords_another(cap):
                if not self._in_flight:
                    who = "sweep" if self._ledger.sweep else "evaluation"
                    raise CapReached(
                        f"The {who} has spent ${self._ledger.capped_usd():,.2f}, and another rollout "
                        f"would pass run.max_usd={cap:g}. Raise the cap, and the same command resumes."
                    )
                self._landed.clear()
                await self._landed.wait()
            self._in_flight.add(purpose)
        try:
            rollout = await self._workers.roll_out(job, sampler)
            if rollout.verdicts:
                self._costs.append(self._usd(purpose))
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
