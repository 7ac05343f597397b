"""From judged groups to an advantage for every token that the policy wrote."""

from array import array
from collections.abc import Sequence
from statistics import fmean

from faraday.algorithm import leave_one_out, turn_credit
from faraday.config.settings import MIN_GROUP, AdvantageSettings
from faraday.records.episode import TurnTokens
from faraday.records.rollout import Group
from faraday.records.run_folder import Metrics
from faraday.records.verdict import Verdict
from faraday.trainer.spec import ScoredSequence


def assign_credit(groups: list[Group], rule: AdvantageSettings) -> tuple[list[ScoredSequence], Metrics]:
    usable = [group for group in groups if len(group.rewards) >= MIN_GROUP]
    sequences, advantages, capped = [], [], []
    for group in usable:
        leads = group_advantages([rollout.reward for rollout in group.rollouts], rule)
        for rollout, advantage in zip(group.rollouts, leads, strict=True):
            if advantage is None:
                continue
            turns = rollout.turn_tokens
            credit = turn_shares(rollout.verdicts, [len(turn.packed_ids) for turn in turns], rule)
            sequences.append(_sequence(turns, [advantage * min(share, rule.max_credit) for share in credit]))
            advantages.append(advantage)
            capped += [share > rule.max_credit for share in credit]
    return sequences, {
        "advantage/mean": fmean(advantages or [0]),
        "advantage/mean_abs": fmean(map(abs, advantages or [0])),
        "credit/capped_fraction": fmean(capped or [0]),
        "groups/skipped": len(groups) - len(usable),
        "groups/tied": sum(len(set(group.rewards)) == 1 for group in usable),
    }


def group_advantages(rewards: Sequence[float | None], rule: AdvantageSettings) -> list[float | None]:
    """None for a rollout that is not trained on."""
    if sum(reward is not None for reward in rewards) < MIN_GROUP:
        return [None] * len(rewards)
    return leave_one_out(rewards, scale=rule.scale, std_floor=rule.std_floor, max_abs=rule.max_abs)


def turn_shares(verdicts: list[Verdict], token_counts: list[int], rule: AdvantageSettings) -> list[float]:
    """Each turn's credit, before `rule.max_credit` caps it."""
    if rule.credit == "uniform":
        return [1.0] * len(token_counts)
    return turn_credit([verdict.turn_weights for verdict in verdicts], token_counts)


def _sequence(turns: list[TurnTokens], turn_advantages: list[float]) -> ScoredSequence:
    ids, positions, logprobs, advantages = array("i"), array("i"), array("d"), array("d")
    for turn, advantage in zip(turns, turn_advantages, strict=True):
        ids += turn.packed_prompt_ids
        positions.extend(range(len(ids), len(ids) + len(turn.packed_ids)))
        ids += turn.packed_ids
        logprobs += turn.packed_logprobs
        advantages += array("d", [advantage]) * len(turn.packed_ids)
    return ScoredSequence(ids, positions, logprobs, advantages)
