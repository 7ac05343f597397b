import asyncio
from contextlib import nullcontext

import pytest

from faraday.judge.panel import Panel
from faraday.records.rollout import Submission
from tests.support.records import episode, sampled_turn, verdict

DOWN = ConnectionError("the provider is down")


class ScriptedJudge:
    def __init__(self, samples):
        self.samples = samples

    async def judge(self, submission, sample):
        answer = self.samples[sample].pop(0)
        if isinstance(answer, Exception):
            raise answer
        return answer or await asyncio.sleep(600)


async def score(*samples):
    submission = Submission(None, episode([sampled_turn(1)]), b"", None)
    return await Panel(ScriptedJudge(samples), len(samples), minutes=0.002).score(submission, nullcontext)


async def test_the_reward_is_the_mean_of_the_samples():
    assert (await score([verdict(0.2)], [verdict(0.4)], [verdict(0.9)])).reward == pytest.approx(0.5)


@pytest.mark.parametrize(
    "failure", [DOWN, None, verdict(1.0, weights=[])], ids=["error", "hang", "too few weights"]
)
async def test_a_failed_sample_is_asked_again_and_then_left_out(failure):
    rollout = await score([verdict(0.2)], [failure, verdict(0.4)], [failure, failure])
    assert (rollout.reward, len(rollout.verdicts), rollout.failure) == (pytest.approx(0.3), 2, None)


async def test_no_verdict_is_no_reward_and_never_zero():
    rollout = await score([DOWN, DOWN], [DOWN, DOWN], [DOWN, DOWN])
    assert rollout.reward is None and "the provider is down" in rollout.failure
