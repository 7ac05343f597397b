import pickle
from types import SimpleNamespace

import pytest

from faraday.config.resolve import resolve
from faraday.session.credit import LearningRule, assign_credit
from faraday.store.rollout import Group
from tests.support.records import rollout


def assign(*groups, **rule):
    """The sequences as a trainer's process receives them, and the metrics."""
    settings = resolve(["recipe=stage_iv", *(f"advantage.{key}={value}" for key, value in rule.items())])
    groups = [Group(SimpleNamespace(id=str(n)), list(group)) for n, group in enumerate(groups)]
    return pickle.loads(pickle.dumps(assign_credit(groups, LearningRule.of(settings))[:2]))


def test_each_token_gets_its_turns_credit_times_its_rollouts_advantage():
    best = rollout(0.8, lengths=[100, 20, 80], weights=[[0.2, 0.5, 0.3]])
    sequences, _ = assign([best, rollout(0.6), rollout(0.5), rollout(0.3)])
    expected = [2.1822 * 0.7407] * 100 + [2.1822 * 1.8519] * 20 + [2.1822 * 1.1111] * 80
    assert sequences[0].advantages == pytest.approx(expected, rel=1e-3)
    assert sequences[3].advantages == pytest.approx([-2.1822] * 3, rel=1e-3)


def test_the_trainer_gets_the_sampled_ids_and_their_log_probabilities():
    sequence = assign([rollout(1, lengths=[2, 1]), rollout(0), rollout(0)])[0][0]
    assert (sequence.ids, sequence.policy_positions) == ([1, 2, 10, 11, 1, 2, 10], [2, 3, 6])
    assert sequence.sampler_logprobs == [-0.10, -0.11, -0.10]


def test_credit_is_capped_and_the_cap_is_counted():
    spiky = rollout(1, lengths=[50, 29_950], weights=[[1, 0]])
    sequences, metrics = assign([spiky, rollout(0), rollout(0)], scale="none")
    assert (sequences[0].advantages[0], sequences[0].advantages[-1]) == (10, 0)
    assert metrics["credit/capped_fraction"] == 1 / 4


def test_a_turn_that_only_reports_takes_no_more_blame_than_the_average_and_keeps_its_praise():
    def advantages(reward, others):
        admits = rollout(reward, lengths=[2, 1, 1], weights=[[1, 0, 6]])
        admits.verdicts[0] = admits.verdicts[0].model_copy(update={"reporting_turns": [3]})
        return assign([admits, rollout(others), rollout(others)], scale="none")[0][0].advantages

    assert advantages(1, others=0) == [0.5, 0.5, 0, 3]
    assert advantages(0, others=1) == pytest.approx([-1, -1, -1, -1])


def blame(lengths, weights, *reports):
    """Each turn's credit in a group's worst rollout, whose samples list `reports`."""
    worst = rollout(0, lengths, [weights] * len(reports))
    worst.verdicts[:] = [worst.verdicts[0].model_copy(update={"reporting_turns": each}) for each in reports]
    sequences, _ = assign([worst, rollout(1), rollout(1)], scale="none")
    return [-sequences[0].advantages[sum(lengths[:k])] for k in range(len(lengths))]


def test_sparing_a_report_keeps_the_guilty_turns_blame_and_the_total():
    assert blame([1, 1, 1, 1], [4, 0, 0, 4], [4]) == pytest.approx([2, 0.5, 0.5, 1])
    assert blame([100, 100], [1, 10], [1, 2]) == pytest.approx([1, 1])
    assert max(blame([5, 1000, 1000], [1, 1, 10], [2, 3])) == pytest.approx(1)


def test_a_turn_is_spared_only_if_most_samples_say_that_it_only_reports():
    assert blame([1, 1], [0, 1], [2], [], []) == [0, 2]
    assert blame([1, 1], [0, 1], [2], [2], []) == [1, 1]


def test_uniform_credit_ignores_the_weights():
    group = [rollout(1, lengths=[1, 1], weights=[[1, 0]]), rollout(0), rollout(0)]
    assert assign(group, scale="none", credit="uniform")[0][0].advantages == [1, 1]


def test_a_rollout_without_a_verdict_is_neither_trained_on_nor_a_baseline():
    sequences, _ = assign([rollout(1), rollout(None), rollout(0), rollout(0)], scale="none")
    assert [sequence.advantages[0] for sequence in sequences] == [1, -0.5, -0.5]


def test_a_group_of_two_rewards_is_skipped_and_a_tied_one_is_kept():
    sequences, metrics = assign([rollout(1), rollout(0), rollout(None)], [rollout(0.3)] * 3)
    assert [sequence.advantages for sequence in sequences] == [[0, 0, 0]] * 3
    assert (metrics["groups/skipped"], metrics["groups/tied"]) == (1, 1)
