import pytest

from faraday.config.plugins import HarborSettings
from faraday.envs.harbor.rewards import NoReward, as_scores, read_rewards
from faraday.envs.harbor.verifier import VerifierRun
from faraday.errors import FaradayError


def scores(text, file="reward.json", **options):
    run = VerifierRun(output="", exit_code=0, timed_out=False, reward_file=file, reward_text=text)
    return as_scores(read_rewards(run), HarborSettings(name="harbor", **options))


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
    assert scores('{"a": -1, "b": 7}') == {"a": 0, "b": 1, "score": 0.5}
    assert scores("50", "reward.txt", reward_range=(-100, 100)) == {"score": 0.75}


def test_a_misspelt_choice_of_reward_stops_the_run():
    with pytest.raises(FaradayError, match="right, fast"):
        scores('{"right": 1, "fast": 0}', reward="rihgt")
    assert scores("0", "reward.txt", reward="right") == {"score": 0}


@pytest.mark.parametrize(
    "text", ["", "{}", "[1]", "1", '{"a": NaN}', '{"a": "1"}', '{"a": 1e999}', "[" * 9999]
)
def test_what_holds_no_numbers_is_no_reward(text):
    with pytest.raises(NoReward):
        scores(text)
