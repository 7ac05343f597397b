"""A cycle's candidates. The host keeps each as it was handed in, and counts the evaluations."""

import asyncio
from collections.abc import Mapping
from functools import partial

from faraday.campaign.agent_job import Refused
from faraday.campaign.context import JobContext
from faraday.campaign.evaluator import evaluate
from faraday.campaign.leaderboard import describe, rank_candidates
from faraday.campaign.task import program_fault, sha256
from faraday.errors import FaradayError
from faraday.judge.quoting import quote
from faraday.store.campaign import INITIAL, LeaderboardEntry, Lease, Result
from faraday.store.campaign_folder import CampaignFolder, once
from faraday.store.files import write_atomically


class Submissions:
    def __init__(self, context: JobContext, lease: Lease) -> None:
        self._job_context, self._campaign, self._lease = context, context.campaign, lease
        self._lock = asyncio.Lock()
        self.demoted: Mapping[str, str] = {}  # by the supervisor's judge, with its reasons

    @property
    def names(self) -> list[str]:
        names: list[str] = []
        while self._campaign.program(name := f"c{self._lease.cycle}-{len(names) + 1}").exists():
            names.append(name)
        return names

    @property
    def left(self) -> int:
        return max(0, self._job_context.settings.campaign.evaluations - len(self.names))

    async def submit(self, source: bytes) -> str:
        """Evaluate a program that the agent hands in, and return what it's told."""
        async with self._lock:
            if fault := program_fault(source, self._job_context.task.contract):
                raise Refused(f"The program {fault}. That cost no evaluation.")
            if source == self._campaign.program(self._lease.parent).read_bytes():
                raise Refused("That is best.py, unchanged. It cost no evaluation.")
            name = next((n for n in self.names if self._campaign.program(n).read_bytes() == source), None)
            if name is None:
                if not self.left:
                    raise Refused("No evaluation is left.")
                name = f"c{self._lease.cycle}-{len(self.names) + 1}"
                write_atomically(self._campaign.program(name), source)
            found = next(each for each in await self.leaderboard() if each.candidate == name)
        result = self._campaign.result(name)
        printed = [f"It printed:\n{quote(result.output)}"] if result.output.strip() else []
        return "\n".join([describe(found), numbers_text(result), *printed, f"Evaluations left: {self.left}."])

    async def leaderboard(self) -> list[LeaderboardEntry]:
        """Rank this cycle's candidates. One whose evaluation was cut off is evaluated first."""
        context, campaign = self._job_context, self._campaign
        for name in self.names:
            source = campaign.program(name).read_bytes()
            run = partial(evaluate, context, context.task, "search", source, context.settings.seed)
            await once(campaign.search_result(name), Result, run)
        margin = context.task.contract.margin
        return await asyncio.to_thread(
            rank_candidates, self.results(), self._lease.parent, self.names, margin, self.demoted
        )

    def results(self) -> dict[str, list[Result]]:
        return {name: [self._campaign.result(name)] for name in (INITIAL, self._lease.parent, *self.names)}


def scored_program(campaign: CampaignFolder, candidate: str) -> bytes:
    """A candidate's source, which must still be the one that earned its score."""
    source = (path := campaign.program(candidate)).read_bytes()
    if sha256(source) != campaign.result(candidate).program_hash:
        raise FaradayError(f"{path} has changed since it was evaluated. Restore it.")
    return source


def numbers_text(result: Result) -> str:
    return "Metrics: " + (
        ", ".join(f"{name} = {value:.10g}" for name, value in result.numbers.items()) or "none"
    )
