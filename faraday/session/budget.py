"""Budgets: admitting a run's steps, or a command's rollouts, only if the cap will see them finished."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from statistics import fmean

from faraday.gateway.failures import CapReached
from faraday.store.ledger import Ledger, Spending
from faraday.store.rollout import Rollout, RolloutFolder
from faraday.store.run_folder import Metrics, RunFolder

_RECENT_STEPS = 5

_MARGIN = 1.25  # on the mean cost of a rollout


class Budget:
    """Admits a run's steps and evaluations only while `run.max_usd` covers them.

    The gateway also enforces the cap, but stopping there would waste the work in flight.
    """

    def __init__(self, run: RunFolder, cap: float | None) -> None:
        self._run, self.cap, self._ledger = run, cap, Ledger(run.ledger)
        self._steps: Sequence[int] = ()  # the last that were admitted
        self._evaluation: dict[str, float] = {}  # in batches, by its purpose in the ledger
        self._deciding = asyncio.Lock()

    async def affords(self, steps: Sequence[int], history: list[Metrics]) -> bool:
        """Whether these steps can all be finished, if each costs what the last few did."""
        if self.cap is None:
            return True
        if (usd := step_usd(history)) is None:  # the first step goes alone, to show what one costs
            return len(steps) == 1
        async with self._deciding:
            if fits := await self._expected(steps, self._evaluation, usd) <= self.cap:
                self._steps = steps
        return fits

    async def affords_more(self, step: int, share: float) -> bool:
        """Whether a step can spend this share again of what it has, and leave later ones what they need."""
        if self.cap is None:
            return True
        more = _MARGIN * share * await self._usd(self._run.step_purpose("train", step))
        each = step_usd(await asyncio.to_thread(self._run.metrics)) or 0
        later = [admitted for admitted in self._steps if admitted > step]
        return await self._expected(later, self._evaluation, each) + more <= self.cap

    @asynccontextmanager
    async def reserve(self, purpose: str, batches: float) -> AsyncIterator[None]:
        """Set aside what an evaluation will cost, if the steps already admitted leave that much."""
        async with self._deciding:
            history = await asyncio.to_thread(self._run.metrics)
            if self.cap is not None and (usd := step_usd(history)) is not None:
                unfinished = [step for step in self._steps if step > len(history)]
                if await self._expected(unfinished, {purpose: batches}, usd) > self.cap:
                    raise CapReached(
                        f"At about ${batches * usd:,.2f}, it would pass run.max_usd={self.cap:g}. "
                        "Raise the cap, and the same command evaluates it."
                    )
            self._evaluation = {purpose: batches}
        try:
            yield
        finally:
            self._evaluation = {}

    async def check_scoring(self, split: str, step: int) -> None:
        """Refuse the final held-out scoring if it would pass the cap, going by what the first one cost."""
        if self.cap is None or step == 0:
            return
        before, paid = [await self._usd(self._run.step_purpose(split, scored)) for scored in (0, step)]
        if self._ledger.capped_usd() + before - paid > self.cap:
            raise CapReached(
                f"Training is over, and scoring it (about ${before:,.2f}) would pass "
                f"run.max_usd={self.cap:g}. Raise the cap, and the same command scores it."
            )

    def exhausted(self, step: int) -> CapReached:
        return CapReached(
            f"The {self._ledger.spender} has spent ${self._ledger.capped_usd():,.2f}, and another step would "
            f"pass run.max_usd={self.cap:g}. Step {step} is saved. Raise the cap, and the same command "
            "resumes."
        )

    async def metrics(self, step: int) -> Metrics:
        """The step's cost metrics.

        Dollars are left out where a price is unknown, since any figure would be too low.
        """
        by_role = await self._by_role(self._run.step_purpose("train", step))
        total = sum(by_role.values(), Spending())
        metrics: Metrics = {"cost/unpriced_requests": total.unpriced}
        for name, spent in [("cost", total), *((f"cost/{role}", spent) for role, spent in by_role.items())]:
            metrics[f"{name}/input_tokens"] = (
                spent.input_tokens + spent.cached_tokens + spent.cache_write_tokens
            )
            metrics[f"{name}/output_tokens"] = spent.output_tokens
            if not spent.unpriced:
                metrics[f"{name}/usd"] = spent.usd
        return metrics

    async def _expected(self, steps: Sequence[int], evaluation: dict[str, float], each: float) -> float:
        """What the run will have spent when all these are finished."""
        work = {self._run.step_purpose("train", step): 1.0 for step in steps} | evaluation
        owed = [max(0, batches * each - await self._usd(purpose)) for purpose, batches in work.items()]
        return await asyncio.to_thread(self._ledger.capped_usd) + sum(owed)

    async def _usd(self, purpose: str) -> float:
        return sum(spent.usd for spent in (await self._by_role(purpose)).values())

    async def _by_role(self, purpose: str) -> dict[str, Spending]:
        return await asyncio.to_thread(self._ledger.by_role, purpose)


def step_usd(history: list[Metrics]) -> float | None:
    """The mean cost of the last few steps, for the models that have a price. None before the first step."""
    recent = history[-_RECENT_STEPS:]
    return fmean(map(_priced_usd, recent)) if recent else None


def _priced_usd(step: Metrics) -> float:
    by_role = (usd for name, usd in step.items() if name.startswith("cost/") and name.endswith("/usd"))
    return step["cost/usd"] if "cost/usd" in step else sum(by_role)


class RolloutBudget:
    """Admits single rollouts, outside training, only while `run.max_usd` covers them.

    The gateway also enforces the cap, but stopping there would waste the work in flight.
    """

    def __init__(self, run: RunFolder, cap: float | None, spender: str) -> None:
        """`spender` is what the message at the cap calls the command's folder."""
        self._run, self._cap, self._spender, self._ledger = run, cap, spender, Ledger(run.ledger)
        self._costs: list[float] = []
        self._in_flight: set[str] = set()  # by their names in the ledger
        self._admission, self._finished = asyncio.Lock(), asyncio.Event()

    def learn(self, judged: RolloutFolder) -> None:
        """Take a finished rollout's cost into account for the rest."""
        self._costs.append(self._usd(judged.purpose(self._run.path)))

    async def spend(self, folder: RolloutFolder, work: Callable[[], Awaitable[Rollout]]) -> Rollout:
        """Do the work once it can be paid for. CapReached is raised only when no other work is in flight."""
        if (cap := self._cap) is None:
            return await work()
        purpose = folder.purpose(self._run.path)
        async with self._admission:
            while not self._affords_another(cap):
                if not self._in_flight:
                    who = "sweep" if self._ledger.sweep else self._spender
                    raise CapReached(
                        f"The {who} has spent ${self._ledger.capped_usd():,.2f}, and another rollout "
                        f"would pass run.max_usd={cap:g}. Raise the cap, and the same command resumes."
                    )
                self._finished.clear()
                await self._finished.wait()
            self._in_flight.add(purpose)
        try:
            rollout = await work()
            if rollout.verdicts:
                self.learn(folder)
            return rollout
        finally:
            self._in_flight.remove(purpose)
            self._finished.set()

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
