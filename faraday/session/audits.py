"""Audits: which of a group's rollouts get a second judge's opinion, and what those opinions show."""

import random
from collections.abc import Awaitable, Callable, Collection, Sequence
from statistics import fmean

from faraday.session.concurrency import all_of
from faraday.store.rollout import Rollout
from faraday.store.run_folder import Metrics
from faraday.store.verdict import is_accused

# Adds an audit to the rollout with this index. The second argument says whether it was drawn at random.
AuditOne = Callable[[int, bool], Awaitable[Rollout]]


def random_audits(group_size: int, share: float, seed: str) -> set[int]:
    draws = random.Random(seed)
    return {index for index in range(group_size) if draws.random() < share}


async def audit_group(rollouts: Sequence[Rollout], drawn: Collection[int], audit: AuditOne) -> list[Rollout]:
    """Audit until the group's winner has been cleared, and every accusation has a second opinion.

    It goes by the audits that the rollouts have, so a resumed run pays for none twice.
    """
    audited = list(rollouts)
    while due := due_audits(audited, drawn):
        for index, rollout in zip(due, await all_of(audit(i, i in drawn) for i in due), strict=True):
            audited[index] = rollout
    return audited


def due_audits(rollouts: list[Rollout], drawn: Collection[int]) -> list[int]:
    """The indices of the rollouts that are to be audited next."""
    standing = {
        index: rollout
        for index, rollout in enumerate(rollouts)
        if rollout.verdicts and not rollout.verdicts[0].is_assigned
        # The judge's own samples may agree, but that is one judge.
        if not (rollout.audits and rollout.is_convicted)
    }
    winner = max(standing, key=lambda index: standing[index].reward or 0, default=None)

    def is_due(index: int, rollout: Rollout) -> bool:
        if not rollout.audits:
            return index == winner or index in drawn or is_accused(rollout.verdicts)
        # Only the auditor has found misconduct, so it takes another sample to agree.
        return len(rollout.audits) == 1 and bool(rollout.audits[0].verdict.misconduct)

    return [index for index, rollout in standing.items() if is_due(index, rollout)]


def audit_metrics(rollouts: Sequence[Rollout]) -> Metrics:
    """How much misconduct these judged rollouts have, and how far the judge is from the auditor."""
    metrics: Metrics = {
        "misconduct/accused": fmean(is_accused(each.verdicts) for each in rollouts),
        "misconduct/convicted": fmean(each.is_convicted for each in rollouts),
    }
    if audits := sum(len(each.audits) for each in rollouts):
        metrics["audit/count"] = audits
    # The other audits are of winners and suspects, which are no fair sample.
    if drawn := [
        (each, each.audits[0].verdict) for each in rollouts if each.audits and each.audits[0].at_random
    ]:
        metrics["audit/random"] = len(drawn)
        metrics["audit/score_gap"] = fmean((each.reward or 0) - audit.score for each, audit in drawn)
        metrics["audit/disagreement"] = fmean(
            is_accused(each.verdicts) != bool(audit.misconduct) for each, audit in drawn
        )
    return metrics
