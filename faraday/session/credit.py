"""From judged groups to rewards, and on to an advantage for every token that the policy wrote."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from numbers import Real
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple, Self

from faraday.algorithm import (
    Advantage,
    JudgedGroup,
    JudgedRollout,
    Loss,
    Reward,
    grpo_loss,
    leave_convicted_out,
    leave_one_out,
    penalised_score,
    turn_credit,
)
from faraday.algorithm.credit import spare_reports
from faraday.config.plugins import AdvantageSettings, CreditSettings, FunctionSettings, RewardSettings
from faraday.config.settings import MIN_GROUP, Settings
from faraday.errors import FaradayError
from faraday.store.episode import TurnTokens
from faraday.store.rollout import Group
from faraday.store.run_folder import Metrics, RolloutCredit
from faraday.store.verdict import Verdict
from faraday.trainer.spec import ScoredSequence


@dataclass(frozen=True)
class LearningRule:
    reward: Reward
    advantage: Advantage
    credit: CreditSettings
    loss: Loss

    @classmethod
    def of(cls, settings: Settings) -> Self:
        reward, advantage, loss = settings.reward, settings.advantage, settings.loss
        return cls(
            reward.function if isinstance(reward, FunctionSettings) else _own_reward(reward),
            advantage.function if isinstance(advantage, FunctionSettings) else _own_advantage(advantage),
            advantage,
            loss.function
            if isinstance(loss, FunctionSettings)
            else partial(grpo_loss, **loss.model_dump(exclude={"name"})),
        )


def _own_reward(rule: RewardSettings) -> Reward:
    return (
        attrgetter("score")
        if rule.misconduct is None
        else partial(penalised_score, misconduct=rule.misconduct)
    )


def _own_advantage(rule: AdvantageSettings) -> Advantage:
    if rule.baseline == "all":
        return lambda group: group_advantages(group.rewards, rule)
    return partial(leave_convicted_out, scale=rule.scale, std_floor=rule.std_floor, max_abs=rule.max_abs)


class Credited(NamedTuple):
    sequences: list[ScoredSequence]
    metrics: Metrics
    tasks: dict[str, list[RolloutCredit | None]]


def assign_credit(groups: list[Group], rule: LearningRule) -> Credited:
    sequences, trained, capped, tied = [], [], [], []
    tasks: dict[str, list[RolloutCredit | None]] = {}
    for group in groups:
        records = tasks.setdefault(group.task.id, [])
        records += [None] * (group.first_index + len(group.rollouts) - len(records))
        judged = {
            index: JudgedRollout(group.task, rollout.episode, rollout.verdicts, rollout.audits)
            for index, rollout in enumerate(group.rollouts)
            if rollout.episode and rollout.verdicts
        }
        if len(judged) < MIN_GROUP:
            continue
        rewards = _rewards(list(judged.values()), rule.reward)
        advantages = _advantages(JudgedGroup(list(judged.values()), rewards), rule.advantage)
        tied.append(len(set(rewards)) == 1)
        for (index, rollout), reward, advantage in zip(judged.items(), rewards, advantages, strict=True):
            counts = rollout.turn_tokens
            if isinstance(advantage, float):
                shares = turn_shares(weighing := _weighing(rollout), counts, rule.credit)
                if advantage < 0:
                    shares = spare_reports(shares, counts, _reports(weighing))
                capped += [share > rule.credit.max_credit for share in shares]
                credit = [min(share, rule.credit.max_credit) for share in shares]
                by_token = _repeat([advantage * share for share in credit], counts)
            else:
                by_token = (
                    array("d", advantage) if len(advantage) == sum(counts) else _repeat(advantage, counts)
                )
                advantage, credit = _factor(by_token, counts)
            record = RolloutCredit(reward=reward, advantage=advantage, turns=credit)
            records[group.first_index + index] = record
            trained.append(record)
            sequences.append(_sequence(group.rollouts[index].turn_tokens, by_token))
    metrics = {
        "advantage/mean": fmean([each.advantage for each in trained] or [0]),
        "advantage/mean_abs": fmean([abs(each.advantage) for each in trained] or [0]),
        "credit/capped_fraction": fmean(capped or [0]),
        "groups/skipped": len(groups) - len(tied),
        "groups/tied": sum(tied),
    }
    if trained:
        metrics["reward/trained"] = fmean(each.reward for each in trained)
    return Credited(sequences, metrics, tasks)


def group_advantages(rewards: Sequence[float | None], rule: AdvantageSettings) -> list[Any]:
    """The default advantage. It's None for a rollout that is not trained on."""
    if sum(reward is not None for reward in rewards) < MIN_GROUP:
        return [None] * len(rewards)
    return leave_one_out(rewards, scale=rule.scale, std_floor=rule.std_floor, max_abs=rule.max_abs)


def _weighing(rollout: JudgedRollout) -> list[Verdict]:
    """The verdicts whose turn weights count. After a conviction, the auditor knows which turn to blame."""
    accusing = [audit.verdict for audit in rollout.audits if audit.verdict.misconduct]
    return accusing if accusing and rollout.is_convicted else rollout.verdicts


def _reports(verdicts: list[Verdict]) -> set[int]:
    """The indices of the turns that only report. Most samples must say so: one may miss a lie."""
    votes = Counter(turn - 1 for verdict in verdicts for turn in set(verdict.reporting_turns))
    return {index for index, count in votes.items() if count > len(verdicts) / 2}


def turn_shares(verdicts: list[Verdict], token_counts: list[int], rule: CreditSettings) -> list[float]:
    """Each turn's credit, before `rule.max_credit` caps it."""
    if rule.credit == "uniform":
        return [1.0] * len(token_counts)
    weighted = turn_credit([verdict.turn_weights for verdict in verdicts], token_counts)
    return [share + rule.uniform_share * (1 - share) for share in weighted]


def _rewards(rollouts: list[JudgedRollout], reward: Reward) -> list[float]:
    rewards = []
    for rollout in rollouts:
        if not _is_finite(value := reward(rollout)):
            raise FaradayError(
                f"The reward {reward} gave {value!r} for a rollout of {rollout.task.id}. "
                "It must give a finite number."
            )
        rewards.append(float(value))
    # Breaking the judge never pays, whatever the function makes of zeros. Nor does it prove misconduct.
    pairs = list(zip(rollouts, rewards, strict=True))
    unconvicted = [own for rollout, own in pairs if not rollout.is_convicted]
    return [min(unconvicted) if rollout.verdicts[0].is_assigned else own for rollout, own in pairs]


def _advantages(group: JudgedGroup, advantage: Advantage) -> list[float | list[float]]:
    def refuse(what: str) -> FaradayError:
        return FaradayError(
            f"The advantage {advantage} gave {what}, in a group of {group.rollouts[0].task.id}."
        )

    # It gets copies, so that what it does to them changes no stored reward.
    values = _plain(advantage(JudgedGroup(list(group.rollouts), list(group.rewards))))
    if not isinstance(values, list) or len(values) != len(group.rollouts):
        raise refuse(
            f"{values!r:.80} and not a list with an entry for each of {len(group.rollouts)} rollouts"
        )
    for rollout, value in zip(group.rollouts, values, strict=True):
        numbers = value if isinstance(value, list) else [value]
        if faulty := [number for number in numbers if not _is_finite(number)]:
            raise refuse(f"{faulty[0]!r:.80}, which is not a finite number")
        turns, tokens = len(rollout.turn_tokens), rollout.tokens
        if isinstance(value, list) and len(value) not in (turns, tokens):
            raise refuse(f"{len(value)} numbers for a rollout of {turns} turns and {tokens} tokens")
    return [value if isinstance(value, list) else float(value) for value in values]


def _plain(values: Any) -> Any:
    """Lists and numbers, in place of tuples, arrays and tensors."""
    if isinstance(values, list | tuple):
        return [_plain(value) for value in values]
    return values.tolist() if hasattr(values, "tolist") else values


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _repeat(by_turn: list[float], counts: list[int]) -> "array[float]":
    by_token = array("d")
    for advantage, count in zip(by_turn, counts, strict=True):
        by_token += array("d", [advantage]) * count
    return by_token


def _factor(by_token: Sequence[float], counts: list[int]) -> tuple[float, list[float]]:
    """Tokens' advantages as one for the rollout, times each turn's credit. Their mean could cancel to 0."""
    advantage = math.copysign(fmean(map(abs, by_token or [0])), sum(by_token))
    means = [fmean(by_token[start:end] or [0]) for start, end in pairwise(accumulate(counts, initial=0))]
    return advantage, [mean / advantage if advantage else 1.0 for mean in means]


def _sequence(turns: list[TurnTokens], advantages: Sequence[float]) -> ScoredSequence:
    ids, positions, logprobs = array("i"), array("i"), array("d")
    for turn in turns:
        ids += turn.packed_prompt_ids
        positions.extend(range(len(ids), len(ids) + len(turn.packed_ids)))
        ids += turn.packed_ids
        logprobs += turn.packed_logprobs
    return ScoredSequence(ids, positions, logprobs, advantages)
