"""Hands an evaluation's rollouts to the workers, and begins none that the cap would cut off."""

from dataclasses import replace

from faraday.cluster.assignment import Assignment, Seat, Workers
from faraday.config.settings import Settings
from faraday.orchestrator.allowance import Allowance
from faraday.orchestrator.evaluating.subject import roles_for
from faraday.orchestrator.preflight import effective_cap
from faraday.records.rollout import Rollout, find_rollouts
from faraday.records.run_folder import RunFolder
from faraday.sampler.protocol import Sampler


class Dispatcher:
    def __init__(self, settings: Settings, workers: Workers, seat: Seat) -> None:
        self.prompt: str | None = None
        self._workers, self._seat = workers, seat
        run, cap = RunFolder(settings.run.folder), effective_cap(settings, roles_for(seat))
        self._allowance = Allowance(run, cap, "evaluation")
        for folder in find_rollouts(run.path) if cap else ():
            if folder.read().verdicts:
                self._allowance.learn(folder)

    async def roll_out(self, job: Assignment, sampler: Sampler | None) -> Rollout:
        job = replace(job, seat=self._seat, prompt=self.prompt)
        return await self._allowance.spend(job.folder, lambda: self._workers.roll_out(job, sampler))
