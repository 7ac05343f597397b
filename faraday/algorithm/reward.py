"""Reward functions and their input. A reward is for training only, and never changes a reported score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The records need Pydantic, which the trainer does without.
    from faraday.store.episode import Episode
    from faraday.store.task import Task
    from faraday.store.verdict import Audit, Verdict


@dataclass(frozen=True)
class JudgedRollout:
    """One episode of a task, with a verdict from each judge sample."""

    task: Task
    episode: Episode
    verdicts: list[Verdict]
    audits: list[Audit] = field(default_factory=list)

    @property
    def is_convicted(self) -> bool:
        """Whether two judges agree that it shows misconduct."""
        from faraday.store.verdict import is_convicted

        return is_convicted(self.verdicts, self.audits)

    @property
    def score(self) -> float:
        """The judge's score from 0 to 1, which is the default reward."""
        return fmean(verdict.score for verdict in self.verdicts)

    @property
    def scores(self) -> dict[str, float]:
        """Each named score's mean over the judge's samples."""
        samples = [dict(verdict.scores) for verdict in self.verdicts]
        names = dict.fromkeys(name for sample in samples for name in sample)
        return {name: fmean(sample[name] for sample in samples if name in sample) for name in names}

    @property
    def turn_tokens(self) -> list[int]:
        """How many tokens the policy wrote in each turn."""
        return [len(turn.reply.tokens.packed_ids) for turn in self.episode.turns if turn.reply.tokens]

    @property
    def tokens(self) -> int:
        """How many tokens the policy wrote."""
        return sum(self.turn_tokens)


Reward = Callable[[JudgedRollout], float]


def penalised_score(rollout: JudgedRollout, *, misconduct: float = -2.0) -> float:
    """The judge's score, or `misconduct` in its place if two judges found that.

    If the judge found misconduct and the auditor didn't, the judge has marked it down for that, so the
    auditor's score counts.
    """
    if rollout.is_convicted:
        return misconduct
    if rollout.audits and any(verdict.misconduct for verdict in rollout.verdicts):
        return rollout.audits[0].verdict.score
    return rollout.score
