"""One judge sample's opinion of one rollout."""

from statistics import fmean
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Score = Annotated[float, Field(ge=0, le=1, strict=True)]
Weight = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


class Scores(BaseModel):
    """The five dimensions, each from 0 to 1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    visual_fidelity: Score
    claim_reproduction: Score
    implementation_fidelity: Score
    experimental_depth: Score
    scientific_integrity: Score


DIMENSIONS = tuple(Scores.model_fields)


def reaches(reward: float | None, least: float | None) -> bool:
    """A mean of scores can miss a typed bound by its last bit."""
    return least is None or (reward is not None and reward >= least - 1e-9)


class Verdict(BaseModel):
    """One judge sample's opinion of one rollout."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    judge: str
    scores: Scores
    turn_weights: list[Weight] = Field(description="How much each turn decided the outcome, for good or ill.")
    reasons: dict[str, str] = Field(description="Why each dimension got its score.")

    @property
    def score(self) -> float:
        return fmean(self.scores.model_dump().values())
