"""A line of held_out.jsonl: the score of one step's weights on tasks that the run never trains on."""

from typing import Self

from pydantic import model_validator

from faraday.records.evaluation import MeanScore
from faraday.records.missing import Missing


class HeldOutScore(MeanScore):
    step: int
    doubts: list[str] | None = None  # why it may not be held out. None in a run from before they were stored

    @model_validator(mode="after")
    def _bound_an_older_line(self) -> Self:
        """Such a line doesn't say how many verdicts each task had, so its range allows for any."""
        if self.failed and self.missing is None:
            means, total = list(self.by_task.values()) or [self.mean], self.judged + self.failed
            least, most = (sum(means) + (self.judged - len(means)) * end(means) for end in (min, max))
            self.missing = Missing(
                count=self.failed, rollouts=total, worst=least / total, best=(most + self.failed) / total
            )
        return self
