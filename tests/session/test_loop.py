"""The real loop, collector and run folder, with stand-ins for the models."""

import asyncio
import json
from collections import Counter, defaultdict

import pytest

from faraday.config.resolve import to_yaml
from faraday.errors import ActorDied, FaradayError
from faraday.session.budget import Budget
from faraday.session.checkpoints import Checkpoints
from faraday.session.collector import Collector
from faraday.session.loop import train
from faraday.session.pipeline import Pipeline
from faraday.session.preflight import training_cap
from faraday.session.schedule import Schedule
from faraday.store.episode import EpisodeLog
from faraday.store.ledger import Ledger, Spending
from faraday.store.rollout import Rollout
from faraday.store.run_folder import RunFolder
from faraday.viewer.rollouts import read_group
from faraday.viewer.sources import Step, one_run
from tests.support.records import rollout
from tests.support.stand_in_session import StandInSession


class StandIns:
    """The worker, the sampler and the trainer in one. A rollout's reward is a tenth of its step."""

    def __init__(self, settings, practice, mishap=None, crash_at=None):
        self.settings, self.mishap, self.crash_at = settings, mishap, crash_at
        self.run = RunFolder(settings.run.dir)
        self.tasks = [task for task in practice.values() if task.split == "train"]
        self.version = len(self.run.metrics())
        self.started, self.trained = defaultdict(list), []

    async def train(self, loop=train):
        async with StandInSession(self.settings, self.start) as session:
            await loop(session)
        return self.run.metrics()

    def start(self, after_a_death):
        collector = Collector(self.settings, self.run, self, self)
        schedule, checkpoints = Schedule(self.tasks, 2, seed=0), Checkpoints(self.run, "hash")
        budget = Budget(self.run, training_cap(self.settings))
        return Pipeline(self.settings, schedule, collector, self, self, checkpoints, budget)

    async def roll_out(self, job, sampler):
        self.started[job.priority].append(self.version)
        result = rollout(job.priority / 10, version=self.version)
        if self.mishap and (instead := await self.mishap(job.priority, int(job.folder.path.name))):
            return instead
        log = EpisodeLog(job.folder.episode, job.task.id, [])
        log.add(result.episode.turns[0])
        log.end(result.episode.ending, 1)
        job.folder.save_verdicts(result.verdicts)
        return result

    async def step(self, sequences, loss):
        await asyncio.sleep(0.01)
        if self.version + 1 == self.crash_at:
            raise RuntimeError("killed")
        self.trained.append(len(sequences))
        return {"optim/skipped": 0, "policy/entropy": 1, "policy/kl": 0}

    async def save(self, folder):
        pass

    async def load(self, adapter, version):
        assert adapter.is_dir() and len(self.run.metrics()) == version
        self.version = version


@pytest.mark.parametrize("staleness", [0, 1, 3])
async def test_a_batch_starts_exactly_when_staleness_admits_it(laptop, practice, staleness):
    actors = StandIns(laptop("train.steps=6", f"train.staleness={staleness}"), practice)
    metrics = await actors.train()
    assert actors.started == {n + 1: [max(0, n - staleness)] * 8 for n in range(6)}
    assert [step["staleness/max"] for step in metrics] == [min(n, staleness) for n in range(6)]


async def test_what_a_users_functions_gave_is_stored_and_shown_without_them(laptop, practice, tmp_path):
    source = "def doubled(rollout): return 2 * rollout.score\n"
    source += "def ranked(group): return [[n] for n, _ in enumerate(group.rewards)]"
    (file := tmp_path / "mine.py").write_text(source)
    actors = StandIns(laptop("train.steps=1", f"reward={file}:doubled", f"advantage={file}:ranked"), practice)
    (step,) = await actors.train()
    assert (step["reward/mean"], step["reward/trained"]) == pytest.approx((0.1, 0.2))
    stored = json.loads(actors.run.credit(1).read_text())
    assert (actors.run.code(stored["code"]) / "mine.py").read_text() == source

    actors.run.config.write_text(to_yaml(actors.settings).replace("mine.py", "gone.py"))
    actors.run.provenance.write_text('{"format": 1, "hashes": {}}')
    group = read_group(one_run(actors.run.path), Step("train", 1), next(iter(stored["tasks"])))
    assert [row.advantage for row, _ in group] == [0, 1, 2, 3]
    assert [each.credit.reward for _, each in group] == pytest.approx([0.2] * 4)


async def test_batches_train_in_order_though_later_ones_finish_first(laptop, practice):
    async def slow_start(step, index):
        await asyncio.sleep(0.2 if step == 1 else 0)

    metrics = await StandIns(laptop("train.steps=3"), practice, slow_start).train()
    assert [step["reward/mean"] for step in metrics] == pytest.approx([0.1, 0.2, 0.3])


async def test_a_resumed_run_repeats_nothing_and_trains_each_task_once_an_epoch(laptop, practice):
    async def long_rollout(step, index):
        await asyncio.sleep(600 if (step, index) == (4, 0) else 0)

    with pytest.raises(RuntimeError, match="killed"):
        await StandIns(laptop("train.steps=8"), practice, long_rollout, crash_at=3).train()
    resumed = StandIns(laptop("train.steps=8"), practice)
    metrics = await resumed.train()
    assert [step["step"] for step in metrics] == list(range(1, 9))
    assert {step: len(starts) for step, starts in resumed.started.items()} == {4: 2, 7: 8, 8: 8}
    for epoch in (metrics[:4], metrics[4:]):
        visits = Counter(key for step in epoch for key in step if key.startswith("task_reward/"))
        assert list(visits.values()) == [1] * 8
    assert [metrics[n]["reward/carry_forward"] for n in (1, 3, 7)] == pytest.approx([0.15, 0.25, 0.65])


async def test_a_trainer_that_dies_starts_again_from_the_last_step_and_no_rollout_notices(
    laptop, practice, monkeypatch
):
    monkeypatch.setattr("faraday.session.checkpoints.checkpoint_fault", lambda _: None)  # no weights here

    async def die_once(folder):
        if actors.version == 2 and not restarts:
            raise ActorDied("The trainer's process died.", "trainer")

    async def restart(adapter):
        restarts.append(adapter)

    actors, restarts = StandIns(laptop("train.steps=4"), practice), []
    actors.save, actors.restart = die_once, restart
    assert [step["step"] for step in await actors.train()] == [1, 2, 3, 4]
    assert restarts == [actors.run.checkpoint(2)] and len(actors.trained) == 5
    assert [len(starts) for starts in actors.started.values()] == [8] * 4


async def test_a_rollout_that_hung_is_counted_and_those_that_queued_are_trained_on(laptop, practice):
    async def hang(step, index):
        """The worker gives up on it. The others take longer than train.batch_minutes, as in a queue."""
        await asyncio.sleep(0.05)
        return Rollout(failure="it hung") if index == 0 else None

    brief = ["rollout.minutes=0.00001", "judge.minutes=0.00001", "train.batch_minutes=0.0001"]
    actors = StandIns(laptop("train.steps=1", *brief), practice, hang)
    (step,) = await actors.train()
    assert (step["rollouts/failed"], actors.trained) == (2, [6])


async def test_a_run_whose_rollouts_all_fail_stops_and_says_why(laptop, practice):
    async def fail(step, index):
        return Rollout(failure="SamplerError: no GPU") if step > 1 else None

    actors = StandIns(laptop("train.steps=5"), practice, fail)
    with pytest.raises(FaradayError, match=r"8 of 8 rollouts for step 2 .* SamplerError: no GPU"):
        await actors.train()
    assert len(actors.run.metrics()) == 1


async def test_a_step_with_tokens_that_are_not_finite_is_the_last(laptop, practice):
    async def drop_tokens(sequences, loss):
        return {"optim/skipped": 0, "policy/entropy": 1, "policy/kl": 0, "loss/non_finite_tokens": 2}

    actors = StandIns(laptop("train.steps=9"), practice)
    actors.step = drop_tokens
    with pytest.raises(FaradayError, match=r"In step 1, 2 tokens .* not finite"):
        await actors.train()


async def test_a_run_whose_adapter_cannot_move_stops(laptop, practice):
    async def skip(sequences, loss):
        return {"optim/skipped": 1, "tokens/policy": 24}

    actors = StandIns(laptop("train.steps=9"), practice)
    actors.step = skip
    with pytest.raises(FaradayError, match="3 steps changed nothing: the gradient was not finite"):
        await actors.train()


async def test_a_rollout_that_breaks_the_judge_gets_zero(laptop, practice):
    async def mishap(step, index):
        broken = Rollout(rollout(0).episode, failure="the judge failed", broke_judge=True)
        return [broken, rollout(0.8), rollout(0.4), rollout(None)][index]

    actors = StandIns(laptop("train.steps=1"), practice, mishap)
    (step,) = await actors.train()
    assert step["reward/mean"] == pytest.approx((0 + 0.8 + 0.4) / 3)
    assert (step["rollouts/broke_judge"], step["rollouts/failed"], actors.trained) == (2, 2, [6])


async def test_a_run_stops_short_of_its_cap_and_trains_on_all_that_it_paid_for(laptop, practice):
    async def pay(step, index):
        ledger.add(f"{actors.run.step_purpose('train', step)}t/{index}/", "coder", "m", Spending(1, usd=1.0))

    actors = StandIns(
        laptop("train.steps=9", "train.staleness=1", "coder=codex", "run.max_usd=36"), practice, pay
    )
    ledger = Ledger(actors.run.ledger)
    with pytest.raises(FaradayError, match="Step 4 is saved"):
        await actors.train()
    assert [step["cost/coder/usd"] for step in actors.run.metrics()] == [8] * 4 and ledger.total().usd == 32
