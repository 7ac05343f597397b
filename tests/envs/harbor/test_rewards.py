import pytest

from faraday.config.plugins import HarborSettings
from faraday.envs.harbor.rewards import NoReward, verifier_scores
from faraday.envs.harbor.verifier import VerifierRun
from faraday.errors import FaradayError


def scores(text, file="reward.json", beside=None, **options):
    written = {"reward_file": file, "reward_text": text, "other_reward_text": beside}
    run = VerifierRun(output="", exit_code=0, timed_out=False, **written)
    return verifier_scores(run, HarborSettings(name="harbor", **options))


def test_named_rewards_become_named_scores():
    assert scores("0.25\n", "reward.txt") == {"score": 0.25}
    assert scores('{"right": 1, "fast": 0}') == {"right": 1, "fast": 0, "score": 0.5}
    assert scores('{"right": 1, "fast": 0}', reward="right")["score"] == 1
    assert scores('{"reward": 1, "pass@1": 0, "mean": 0}') == {
        "reward": 1,
        "pass_1": 0,
        "reward_mean": 0,
        "score": 1,
    }


def test_rewards_are_scaled_and_then_clamped():
    assert scores('{"a": -1, "b": 7}', reward="b") == {"a": 0, "b": 1, "score": 1}
    assert scores("50", "reward.txt", reward_range=(-100, 100)) == {"score": 0.75}


def test_a_misspelt_choice_of_reward_stops_the_run():
    with pytest.raises(FaradayError, match="right, fast"):
        scores('{"right": 1, "fast": 0}', reward="rihgt")
    assert scores("0", "reward.txt", reward="right") == {"score": 0}
    assert scores('{"error": 0}', reward="right")["score"] == 0


def test_counts_are_never_averaged_into_a_score():
    with pytest.raises(FaradayError, match=r"env\.reward=NAME"):
        scores('{"passed": 0, "failed": 7, "total": 7}')


def test_a_planted_reward_file_does_not_beat_the_verifiers_own():
    assert scores('{"reward": 1}', beside="0\n")["score"] == 0
    assert scores('{"reward": 0.5, "fast": 1}', beside="0.5")["score"] == 0.5


@pytest.mark.parametrize(
    "text", ["", "{}", "[1]", "1", '{"a": NaN}', '{"a": "1"}', '{"a": 1e999}', "[" * 9999]
)
def test_what_holds_no_numbers_is_no_reward(text):
    with pytest.raises(NoReward):
        scores(text)
