"""What the panel needs of a judge."""

from typing import Protocol

from faraday.records.rollout import Submission
from faraday.records.verdict import Verdict


class Judge(Protocol):
    async def judge(self, submission: Submission, sample: int) -> Verdict:
        """One independent sample. Raise if the judge fails; bad work gets a verdict like any other."""
