"""Several independent samples of one judge, whose fault it is when they fail, and what that rollout gets."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from faraday.clock import Clock
from faraday.config.endpoints import Endpoint, endpoint_for, experiment_endpoints
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.gateway.door import Door
from faraday.gateway.experiment import ExperimentModels
from faraday.gateway.failures import CapReached, ProviderDown
from faraday.gateway.sandboxes import Sandboxes
from faraday.gateway.server import Gateway
from faraday.judge.base import Judge, Restore, Sitting
from faraday.sandbox import Gpu, SandboxError
from faraday.sandbox.closing import finish
from faraday.store.rollout import Group, Rollout, RolloutFolder, Submission
from faraday.store.verdict import BROKE_JUDGE, Verdict

Slot = Callable[[], AbstractAsyncContextManager[Gpu | None]]

_HOST_FAULTS = (ProviderDown, SandboxError, OSError)

# An evaluation stores no verdict for it, so that it's tried again. Its failure then begins with this.
SCORED_ZERO = "scored 0, since "


@dataclass(frozen=True)
class _Failure:
    cause: str
    is_hosts: bool
    unanswered: bool = False  # most of the time went in waiting for one reply of the model

    @property
    def is_rollouts(self) -> bool:
        return not (self.is_hosts or self.unanswered)


@dataclass(frozen=True)
class JudgeConfig:
    name: str
    samples: int
    minutes: float  # for each sample
    endpoint: Endpoint
    experiment: tuple[Endpoint, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        judge = settings.judge
        return cls(
            judge.name,
            judge.samples,
            judge.minutes,
            endpoint_for(settings, "judge"),
            experiment_endpoints(settings),
        )


@dataclass(frozen=True)
class JudgeEnsemble:
    """Runs a judge's samples on a rollout, each with its own clock and retries."""

    judge: Judge
    config: JudgeConfig
    sandboxes: Sandboxes
    gateway: Gateway
    restore: Restore
    mounts: Callable[[Any], dict[str, Path]] = field(default=lambda _task: {})
    fallback: Judge | None = None

    async def score(
        self, submission: Submission, slot: Slot, purpose: str, store: RolloutFolder | None = None
    ) -> Rollout:
        """Judge a rollout.

        A sample that keeps failing is left out. With none left there is no reward, not zero. If that is the
        rollout's doing, the fallback judge is asked.

        Each finished sample is kept in `store`, and those that are there already aren't asked for again.
        """
        finished = store.read_samples() if store else {}
        saving = asyncio.Lock()

        async def save(folder: RolloutFolder) -> None:
            async with saving:
                await asyncio.to_thread(folder.save_samples, dict(finished))

        async def kept(number: int) -> Verdict | _Failure:
            outcome = finished.get(number) or await self._sample(submission, number, slot, purpose)
            if store and isinstance(outcome, Verdict):
                finished[number] = outcome
                await finish(save(store))  # It's paid for, so it's kept even if another sample stops the run.
            return outcome

        samples = [asyncio.create_task(kept(number)) for number in range(self.config.samples)]
        try:
            outcomes = await asyncio.gather(*samples)
        except CapReached:
            # The reply that reached the cap may be another sample's verdict, which has yet to be stored.
            # Those that need a further request stop there.
            if store:
                await asyncio.wait(samples)
            raise
        finally:
            for sample in samples:
                sample.cancel()
            await asyncio.wait(samples)
        if verdicts := [outcome for outcome in outcomes if isinstance(outcome, Verdict)]:
            return Rollout(submission.episode, verdicts)
        failures = [outcome for outcome in outcomes if isinstance(outcome, _Failure)]
        failure = min(failures, key=lambda failure: failure.is_rollouts)
        if failure.is_rollouts and self.fallback:
            return await replace(self, judge=self.fallback, fallback=None).score(
                submission, slot, purpose, store
            )
        cause = f"the judge failed: {failure.cause}"
        return Rollout(submission.episode, failure=cause, broke_judge=failure.is_rollouts)

    async def _sample(
        self, submission: Submission, number: int, slot: Slot, purpose: str
    ) -> Verdict | _Failure:
        """Run one sample.

        A fault of the host gets one more try as it was, and any other one with execution off.
        """
        may_execute = host_may_fail = True
        data = Door(self.mounts(submission.task))
        while True:
            async with slot() as gpu:
                clock = Clock(60 * self.config.minutes)
                account = self.gateway.account(self.config.endpoint, purpose, clock)
                services = self.gateway, self.sandboxes, self.restore
                models = ExperimentModels(self.config.experiment, purpose, clock, account.fail)
                sitting = Sitting(number, may_execute, clock, account, *services, data, gpu, models)
                outcome = await self._try_sample(submission, sitting)
            match outcome:
                case _Failure(is_hosts=True) if host_may_fail:
                    host_may_fail = False
                # Also after the machine's second fault, since the rollout's code may be what fills its disk.
                case _Failure() if may_execute and not isinstance(account.fault, ProviderDown):
                    may_execute = False
                case _:
                    return outcome

    async def _try_sample(self, submission: Submission, sitting: Sitting) -> Verdict | _Failure:
        try:
            async with sitting.account.guard(), sitting.clock.timeout():
                verdict = await self.judge.judge(submission, sitting)
        except FaradayError:
            raise  # the user must fix it, and asking again won't
        except Exception as error:
            if isinstance(error, TimeoutError) and not sitting.clock.left:
                minutes = self.config.minutes
                unanswered = sitting.account.pauses.unanswered_seconds > 60 * minutes / 2
                cause = f"no verdict within {minutes:g} minutes" + unanswered * ", as its model didn't answer"
                return _Failure(cause, is_hosts=False, unanswered=unanswered)
            # A timeout is an OSError too, but it's what code that hangs would cause.
            is_hosts = isinstance(error, _HOST_FAULTS) and not isinstance(error, TimeoutError)
            return _Failure(f"{type(error).__name__}: {error}", is_hosts)
        if not isinstance(verdict, Verdict):
            raise FaradayError(f"{self.config.name} must return a Verdict, not {verdict!r:.80}.")
        if (weights := len(verdict.turn_weights)) != (turns := len(submission.episode.turns)):
            return _Failure(f"{weights} weights for {turns} turns", is_hosts=False)
        return verdict


def zero_verdict(group: Group, rollout: Rollout) -> Verdict:
    """Zero for each score that its siblings have, for a rollout on which every judge failed."""
    assert rollout.episode, "the judge had one to fail on"
    names = [name for each in group.rollouts for verdict in each.verdicts for name in dict(verdict.scores)]
    scores = dict.fromkeys(names, 0.0)
    return Verdict(
        judge=BROKE_JUDGE,
        scores=scores,
        turn_weights=[1.0] * len(rollout.episode.turns),
        reasons=dict.fromkeys(scores, f"Zero, because {rollout.failure}"),
    )
