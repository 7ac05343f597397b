import asyncio
from contextlib import nullcontext

import pytest

from faraday.errors import FaradayError
from faraday.gateway.failures import CapReached, ProviderDown
from faraday.gateway.server import Gateway
from faraday.judge.ensemble import JudgeConfig, JudgeEnsemble
from faraday.store.rollout import RolloutFolder, Submission
from tests.support.records import episode, sampled_turn, verdict

DOWN, HANG = ProviderDown("the provider is down"), None


class ScriptedJudge:
    def __init__(self, samples):
        self.samples, self.executions = samples, []

    async def judge(self, submission, sitting):
        self.executions.append(sitting.may_execute)
        answer = self.samples[sitting.number].pop(0)
        if answer is DOWN:
            sitting.account.fail(answer)
        if isinstance(answer, Exception):
            raise answer
        return answer or await asyncio.sleep(600)


@pytest.fixture
def score(laptop, tmp_path):
    async def score(*samples, store=None):
        settings = laptop(f"judge.samples={len(samples)}", "judge.minutes=0.002")
        score.judge = ScriptedJudge(samples)
        ensemble = JudgeEnsemble(
            score.judge, JudgeConfig.of(settings), None, Gateway(tmp_path / "unused"), None
        )
        submission = Submission(None, episode([sampled_turn(1)]), b"", {})
        return await ensemble.score(submission, nullcontext, "test", store)

    return score


async def test_the_reward_is_the_mean_of_the_samples(score):
    assert (await score([verdict(0.2)], [verdict(0.4)], [verdict(0.9)])).reward == pytest.approx(0.5)


@pytest.mark.parametrize(
    "failure", [DOWN, HANG, verdict(1.0, weights=[])], ids=["error", "hang", "too few weights"]
)
async def test_a_failed_sample_is_asked_again_and_then_left_out(score, failure):
    rollout = await score([verdict(0.2)], [failure, verdict(0.4)], [failure, failure])
    assert (rollout.reward, len(rollout.verdicts), rollout.failure) == (pytest.approx(0.3), 2, None)


async def test_samples_that_were_finished_before_a_stop_are_not_asked_for_again(score, tmp_path):
    store = RolloutFolder(tmp_path / "rollout")
    with pytest.raises(FaradayError, match="the cap"):
        await score([verdict(0.2)], [verdict(0.4)], [FaradayError("the cap")], store=store)
    rollout = await score([], [], [verdict(0.9)], store=store)
    assert [sample.score for sample in rollout.verdicts] == pytest.approx([0.2, 0.4, 0.9])


async def test_a_sample_that_has_had_its_last_reply_is_kept_when_another_reaches_the_cap(laptop, tmp_path):
    refused = asyncio.Event()

    class Judge:
        async def judge(self, submission, sitting):
            if sitting.number:
                refused.set()
                raise CapReached("the cap")
            await refused.wait()
            await asyncio.sleep(0.05)  # as when it closes its sandbox
            return verdict(0.2)

    ensemble = JudgeEnsemble(
        Judge(), JudgeConfig.of(laptop("judge.samples=2")), None, Gateway(tmp_path / "unused"), None
    )
    submission, store = Submission(None, episode([sampled_turn(1)]), b"", {}), RolloutFolder(tmp_path / "r")
    with pytest.raises(CapReached):
        await ensemble.score(submission, nullcontext, "test", store)
    assert [sample.score for sample in store.read_samples().values()] == pytest.approx([0.2])


async def test_no_verdict_is_no_reward_and_never_zero(score):
    rollout = await score([DOWN, DOWN], [DOWN, DOWN], [DOWN, DOWN])
    assert rollout.reward is None and "the provider is down" in rollout.failure
    assert not rollout.broke_judge and all(score.judge.executions)


async def test_a_judge_that_hangs_is_asked_again_with_execution_off(score):
    assert (await score([DOWN, HANG, verdict(0.4)])).reward == 0.4
    assert score.judge.executions == [True, True, False]


async def test_code_that_fills_the_disk_each_time_it_runs_is_still_judged(score):
    assert (await score([OSError(), OSError(), verdict(0.4)])).reward == 0.4
    assert score.judge.executions == [True, True, False]


async def test_the_rollout_is_blamed_only_if_every_sample_failed_with_the_host_well(score):
    assert (await score([HANG, HANG], [TimeoutError(), KeyError("x")])).broke_judge
    assert not (await score([HANG, HANG], [DOWN, DOWN])).broke_judge


async def test_what_the_user_must_fix_ends_every_sample(score):
    with pytest.raises(FaradayError, match="must return a Verdict"):
        await score([HANG, HANG], [0.7])
    assert len(asyncio.all_tasks()) == 1
