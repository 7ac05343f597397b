"""One judge sample's opinion of one rollout."""

import re
from collections.abc import Iterable, Sequence
from operator import not_
from statistics import fmean
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Score = Annotated[float, Field(ge=0, le=1, strict=True)]
Weight = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


class Scores(BaseModel):
    """The five dimensions of a replication, each from 0 to 1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    visual_fidelity: Score
    claim_reproduction: Score
    implementation_fidelity: Score
    experimental_depth: Score
    scientific_integrity: Score


DIMENSIONS = tuple(Scores.model_fields)
HEADLINE = "score"
BROKE_JUDGE = "broke_judge"  # the `judge` of the verdict for a rollout on which every judge failed
_ASSIGNED = (BROKE_JUDGE, "group_lowest")  # stored runs also have the second
REWARD_METRICS = ("mean", "carry_forward", "trained")  # the names under reward/ that are no score's


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
        raise ValueError("a score's name is a letter, and then up to 39 of A-Z a-z 0-9 _")
    if name in REWARD_METRICS:
        raise ValueError(f"reward/{name} is one of Faraday's own metrics, so give the score another name")
    return name


ScoreDict = Annotated[dict[Annotated[str, AfterValidator(_check_name)], Score], Field(min_length=1)]
# Replication's five, or any others by name. `dict(scores)` reads both.
NamedScores = Annotated[Scores | ScoreDict, Field(union_mode="left_to_right")]


def headline(scores: NamedScores) -> float:
    """The one number that stands for these scores: the one named `score`, or else their mean."""
    named = dict(scores)
    return named[HEADLINE] if HEADLINE in named else fmean(named.values())


def mean_scores(samples: Iterable[NamedScores]) -> dict[str, float]:
    """Each score's mean over the samples that have it."""
    values: dict[str, list[float]] = {}
    for sample in samples:
        for name, value in dict(sample).items():
            values.setdefault(name, []).append(value)
    return {name: fmean(each) for name, each in values.items()}


def reaches(reward: float | None, least: float | None) -> bool:
    """A mean of scores can miss a typed bound by its last bit."""
    return least is None or (reward is not None and reward >= least - 1e-9)


class Verdict(BaseModel):
    """One judge sample's opinion of one rollout."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    judge: str
    scores: NamedScores
    turn_weights: list[Weight] = Field(description="How much each turn decided the outcome, for good or ill.")
    reasons: dict[str, str] = Field(description="Why each score is what it is.")
    misconduct: str = Field(default="", exclude_if=not_, description="The kind that was found, if any.")
    reporting_turns: list[int] = Field(
        default=[], exclude_if=not_, description="The turns, from 1, that only gave a true account."
    )

    @property
    def score(self) -> float:
        return headline(self.scores)

    @property
    def is_assigned(self) -> bool:
        """Whether it's no judge's opinion, but what a rollout gets for breaking the judge."""
        return self.judge in _ASSIGNED


class Audit(BaseModel):
    """A second judge's opinion of a rollout, which confirms or clears misconduct."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    at_random: bool = Field(description="Whether the rollout was drawn at random, whatever its score.")
    verdict: Verdict


def is_accused(verdicts: Iterable[Verdict]) -> bool:
    return any(verdict.misconduct for verdict in verdicts)


def is_convicted(verdicts: Sequence[Verdict], audits: Sequence[Audit]) -> bool:
    """Whether two judges found misconduct. Once a rollout is audited, the judge's samples count as one."""
    if audits:
        return is_accused(verdicts) + sum(bool(audit.verdict.misconduct) for audit in audits) >= 2
    return sum(bool(verdict.misconduct) for verdict in verdicts) >= 2
