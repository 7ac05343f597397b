"""Several independent samples of one judge."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from faraday.errors import FaradayError
from faraday.judge.protocol import Judge
from faraday.records.rollout import Rollout, Submission
from faraday.records.verdict import Verdict

_ATTEMPTS = 2


@dataclass(frozen=True)
class Panel:
    judge: Judge
    samples: int
    minutes: float

    async def score(
        self, submission: Submission, slot: Callable[[], AbstractAsyncContextManager[None]]
    ) -> Rollout:
        """A sample that keeps failing is left out. With none left there is no reward, which is not zero."""
        outcomes = await asyncio.gather(*(self._sample(submission, n, slot) for n in range(self.samples)))
        verdicts = [outcome for outcome in outcomes if isinstance(outcome, Verdict)]
        return Rollout(submission.episode, verdicts, None if verdicts else f"the judge failed: {outcomes[0]}")

    async def _sample(
        self, submission: Submission, sample: int, slot: Callable[[], AbstractAsyncContextManager[None]]
    ) -> Verdict | str:
        for _ in range(_ATTEMPTS):
            try:
                async with slot(), asyncio.timeout(60 * self.minutes):
                    verdict = await self.judge.judge(submission, sample)
            except TimeoutError:
                cause = f"no verdict within {self.minutes:g} minutes"
            except FaradayError:
                raise  # the user must mend it, and asking again won't
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
            else:
                if len(verdict.turn_weights) == len(submission.episode.turns):
                    return verdict
                cause = f"{len(verdict.turn_weights)} weights for {len(submission.episode.turns)} turns"
        return cause
