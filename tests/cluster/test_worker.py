"""Whose fault a failure is."""

import asyncio

import pytest

from faraday.cluster.node import RolloutRequest
from faraday.cluster.worker import RolloutWorker
from faraday.rollout.runner import EpisodeRunner
from faraday.sampler.protocol import Completion, SamplerError
from faraday.sandbox import scratch_folder
from faraday.store.rollout import RolloutFolder
from tests.support.chat_models import save_tokenizer


class Reached(Exception):
    pass


class FlakySampler:
    def __init__(self, failures):
        self.failures, self.released = failures, 0

    async def sample(self, episode, prompt, *, max_tokens, stop_ids, seed):
        if self.failures is None:
            await asyncio.sleep(600)
        if self.failures:
            self.failures -= 1
            raise SamplerError("out of memory")
        return Completion([min(stop_ids)], [-1.0], True, 0, 0)

    async def turn_seconds(self, episode, *, check):
        return None

    async def release(self, episode):
        self.released += 1


@pytest.fixture
async def roll_out(laptop, practice, tmp_path, request):
    words = getattr(request, "param", ())
    save_tokenizer(tmp_path / "model")
    job = RolloutRequest(practice["momentum-descent"], RolloutFolder(tmp_path / "rollout"), seed="0")
    with scratch_folder() as scratch:
        worker = RolloutWorker(
            laptop("rollout.slots=1", "rollout.minutes=0.02", *words), tmp_path / "model", scratch
        )
        await worker.start()
        yield lambda sampler: worker.roll_out(job, sampler)
        await worker.close()


async def test_a_passing_fault_is_retried_and_doing_nothing_is_judged(roll_out, tmp_path):
    rollout = await roll_out(sampler := FlakySampler(failures=2))
    assert (rollout.reward, len(rollout.verdicts), sampler.released) == (0, 3, 3)
    assert RolloutFolder(tmp_path / "rollout").read() == rollout


async def test_a_lasting_fault_gives_no_reward_and_is_on_record(roll_out, tmp_path):
    rollout = await roll_out(FlakySampler(failures=99))
    assert rollout.reward is None and "out of memory" in (tmp_path / "rollout" / "failure.txt").read_text()


async def test_a_sampler_that_hangs_is_not_the_policys_fault(roll_out, tmp_path):
    rollout = await roll_out(FlakySampler(failures=None))
    assert rollout.reward is None and "finished no turn" in rollout.failure
    assert [file.name for file in (tmp_path / "rollout").iterdir()] == ["failure.txt"]


@pytest.mark.parametrize("roll_out", [["judge.minutes=0.001", "train.batch_minutes=0.025"]], indirect=True)
async def test_an_episode_that_hangs_where_its_clock_cannot_end_it_is_given_up(roll_out, monkeypatch):
    monkeypatch.setattr(EpisodeRunner, "run", lambda *_: asyncio.sleep(600))
    rollout = await roll_out(FlakySampler(failures=0))
    assert rollout.reward is None and "train.batch_minutes" in rollout.failure


@pytest.mark.parametrize("roll_out", [["judge.minutes=0.001", "train.batch_minutes=0.025"]], indirect=True)
async def test_an_outage_does_not_count_as_hanging(roll_out, monkeypatch):
    async def wait_out(runner, scenario, policy, folder, clock, gpu):
        with clock.paused():
            await asyncio.sleep(2)
        raise Reached

    monkeypatch.setattr(EpisodeRunner, "run", wait_out)
    with pytest.raises(Reached):
        await roll_out(FlakySampler(failures=0))


async def test_an_episode_that_lacks_only_its_verdicts_is_not_played_again(roll_out, tmp_path):
    first = await roll_out(FlakySampler(failures=0))
    (tmp_path / "rollout" / "verdicts.json").unlink()
    assert await roll_out(FlakySampler(failures=99)) == first
