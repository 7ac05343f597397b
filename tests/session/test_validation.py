"""Evaluation during training: the real loop, slots and records, with stand-ins for the models."""

import asyncio
import shutil
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from faraday.cli.train import summary
from faraday.cluster.slots import Slots
from faraday.config.resolve import resolve, to_yaml
from faraday.errors import FaradayError
from faraday.sampler.protocol import SamplerError
from faraday.session import held_out
from faraday.session.budget import Budget
from faraday.session.checkpoints import Checkpoints
from faraday.session.collector import Collector
from faraday.session.lineage import Lineage
from faraday.session.loop import train
from faraday.session.pipeline import Pipeline
from faraday.session.preflight import task_problems, training_cap
from faraday.session.schedule import Schedule
from faraday.store.episode import EpisodeLog
from faraday.store.files import write_atomically
from faraday.store.ledger import Ledger, Spending
from faraday.store.rollout import Rollout
from faraday.store.run_folder import RunFolder
from tests.support.records import rollout
from tests.support.stand_in_session import StandInSession


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take seconds, and tests/test_train.py has them drawn."""
    monkeypatch.setattr(held_out, "publish", lambda to, e: write_atomically(to.results, e.model_dump_json()))


class StandIns:
    """The workers, the sampler and the trainer in one. A frozen sampler is only its version."""

    def __init__(self, settings, practice, *, slots=4, scores=None):
        self.settings, self.run, self.tasks = settings, RunFolder(settings.run.dir), list(practice.values())
        self.count, self.slots, self.scores = slots, Slots(slots), scores or {}
        self.ledger, self.frozen, self.played = Ledger(self.run.ledger), [], []
        write_atomically(self.run.config, to_yaml(settings))
        Lineage().save(self.run.path)

    async def train(self):
        async with asyncio.timeout(120), StandInSession(self.settings, self.start) as session:
            await train(session)

    @asynccontextmanager
    async def start(self, after_a_death):
        settings, run = self.settings, self.run
        collector, budget = (
            Collector(settings, run, self, self),
            Budget(run, training_cap(settings)),
        )
        schedule = Schedule([task for task in self.tasks if task.split == "train"], 2, seed=0)
        evaluations = held_out.PeriodicValidation(collector, self.freeze, budget, self.tasks, self.count)
        parts = collector, self, self, Checkpoints(run, "hash"), budget, evaluations.up_to
        async with evaluations.running(), Pipeline(settings, schedule, *parts) as pipeline:
            yield pipeline

    @property
    def evaluated(self):
        return sorted(int(f.parent.name[5:]) for f in self.run.path.glob("evaluations/*/*/results.json"))

    async def roll_out(self, job, sampler):
        split, step = job.task.split, int(job.folder.path.parents[1].name[5:])
        assert sampler == (self if split == "train" else step)
        async with self.slots.lease(job.priority):
            self.played.append((split, step))
            self.ledger.add(job.folder.purpose(self.run.path), "coder", "m", Spending(1, usd=1.0))
            await asyncio.sleep(0)
            if split == "validation" and (instead := await self.validating(step)):
                return instead
        result = rollout(self.scores.get(step, 0.5), version=0)
        log = EpisodeLog(job.folder.episode, job.task.id, [])
        log.add(result.episode.turns[0])
        log.end(result.episode.ending, 1)
        job.folder.save_verdicts(result.verdicts)
        return result

    async def validating(self, step):
        pass

    async def step(self, sequences, loss):
        return {"optim/skipped": 0, "policy/entropy": 1, "policy/kl": 0}

    async def save(self, folder):
        pass

    async def load(self, adapter, version):
        pass

    async def freeze(self, adapter, version):
        assert adapter == (self.run.checkpoint(version) if version else None)
        self.frozen.append(version)
        return version

    async def until_trained(self):
        while len(self.run.metrics()) < self.settings.train.steps:
            await asyncio.sleep(0.01)


async def test_evaluations_that_fall_behind_queue_and_training_does_not_wait(laptop, practice):
    actors, meanwhile = (
        StandIns(laptop("train.steps=5", "eval.every=2", "eval.rollouts=3"), practice),
        [],
    )

    async def outlast_training(step):
        if len(actors.run.metrics()) < 5:
            meanwhile.append(step)
            await actors.until_trained()

    actors.validating = outlast_training
    await actors.train()
    assert meanwhile == [0]  # one slot of the four
    assert actors.frozen == actors.evaluated == [0, 2, 4, 5]
    last = actors.run.evaluation("validation", 5).read()
    assert (last.split, last.held_out, last.usd, len(last.rollouts)) == ("validation", True, 6, 6)
    assert last.agent.checkpoint == actors.run.checkpoint(5)


async def test_an_evaluation_follows_the_admitted_batches_and_is_not_starved_by_later_ones(laptop, practice):
    settings = laptop("train.steps=7", "train.staleness=1", "eval.every=7", "eval.rollouts=1")
    actors = StandIns(settings, practice, slots=1)
    play, arrived = actors.roll_out, asyncio.Event()

    async def crowded(job, sampler):
        if job.task.split == "validation":
            arrived.set()
        await arrived.wait()
        return await play(job, sampler)

    actors.roll_out = crowded
    async with actors.slots.lease(0):  # until both batches and the evaluation are in the queue
        training = asyncio.create_task(actors.train())
        await arrived.wait()
        await asyncio.sleep(0)
    await training
    order = actors.played
    assert order[:8] == [("train", 1)] * 8
    assert order.index(("validation", 0)) < order.index(("train", 3))


async def test_a_failed_one_is_reported_and_is_tried_again_on_resume(laptop, practice, capsys):
    settings = laptop("train.steps=3", "eval.every=1", "eval.rollouts=1")
    actors = StandIns(settings, practice)

    async def fail(step):
        if step == 1:
            raise SamplerError("no room")
        return Rollout(failure="the judge is down") if step == 2 else None

    actors.validating = fail
    await actors.train()
    assert len(actors.run.metrics()) == 3 and actors.evaluated == [0, 3]
    output = capsys.readouterr().out
    assert "validation of step 1: FAILED. no room" in output and "the judge is down" in output
    assert "validation of step 3: 0.500 ± 0.000" in output
    assert "validation failed: 1, 2." in summary(actors.run)
    resumed = StandIns(settings, practice)
    await resumed.train()
    assert resumed.frozen == [1, 2] and resumed.evaluated == [0, 1, 2, 3]


async def test_one_that_lacks_some_verdicts_says_so_and_is_completed_on_resume(laptop, practice):
    settings = laptop("train.steps=1", "eval.every=1", "eval.rollouts=2")
    actors, faults = StandIns(settings, practice), [Rollout(failure="the judge is down")]

    async def fail_once(step):
        return faults.pop() if faults else None

    actors.validating = fail_once
    await actors.train()
    assert "no verdict for 1 of 4 rollouts: worst case 0.375, best case 0.625" in summary(actors.run)
    resumed = StandIns(settings, practice)
    await resumed.train()
    assert resumed.played == [("validation", 0)] and "no verdict" not in summary(actors.run)


async def test_an_interrupted_one_keeps_its_finished_rollouts(laptop, practice):
    settings = laptop("train.steps=2", "eval.every=2", "eval.rollouts=3")
    actors = StandIns(settings, practice, slots=1)

    async def interrupt(step):
        if actors.played.count(("validation", 0)) == 5:
            await actors.until_trained()
            training.cancel()
            await asyncio.Event().wait()

    actors.validating, training = interrupt, asyncio.create_task(actors.train())
    await asyncio.wait([training])
    kept = len(list(actors.run.path.glob("rollouts/validation/*/*/*/verdicts.json")))
    assert training.cancelled() and kept == 4 and actors.evaluated == []
    resumed = StandIns(settings, practice)
    await resumed.train()
    assert Counter(resumed.played) == {("validation", 0): 2, ("validation", 2): 6}


@pytest.mark.parametrize("cap", [11, 30, 47])
async def test_under_a_cap_all_that_is_begun_is_finished(laptop, practice, cap):
    words = ["train.steps=9", "train.staleness=1", "eval.every=1", "eval.rollouts=3", f"run.max_usd={cap}"]
    actors = StandIns(laptop(*words, "coder=codex"), practice)
    with pytest.raises(FaradayError, match="is saved"):
        await actors.train()
    spent = actors.ledger.total().usd
    assert cap - 8 < spent <= cap and bool(actors.evaluated) == (cap > 11)
    assert spent == 8 * len(actors.run.metrics()) + 6 * len(actors.evaluated)


async def test_the_summary_names_the_best_checkpoint_or_the_baseline(laptop, practice):
    settings = laptop("train.steps=3", "eval.every=1", "eval.rollouts=1")
    actors = StandIns(settings, practice, scores={0: 0.4, 1: 0.3, 2: 0.8, 3: 0.6})
    await actors.train()
    run = actors.run
    assert "Best on validation, step 2: 0.800" in summary(run) and f"  {run.checkpoint(2)}\n" in summary(run)

    run.evaluations("test").mkdir()
    run.evaluation("validation", 2).path.rename(run.evaluation("test", 2).path)
    third = run.evaluation("validation", 3).read()
    other = third.model_copy(update={"protocol": third.protocol | {"judge.name": "rubric"}})
    run.evaluation("validation", 3).results.write_text(other.model_dump_json())
    assert "Best on validation is step 0" in summary(run) and "other settings: step_000003" in summary(run)

    tasks = [task.model_copy(update={"content_hash": "revised"}) for task in third.tasks]
    revised = third.model_copy(update={"tasks": tasks})
    run.evaluation("validation", 3).results.write_text(revised.model_dump_json())
    assert "other settings: step_000003" in summary(run)

    shutil.rmtree(run.evaluation("validation", 0).path)
    assert "No best checkpoint" in summary(run)


def test_it_is_refused_with_no_validation_task_or_no_rollouts(laptop, practice, tmp_path):
    index = shutil.copytree(laptop().tasks.folder, tmp_path / "set") / "tasks.jsonl"
    index.write_text(index.read_text().replace('"validation"', '"test"'))
    assert list(task_problems(laptop(f"tasks.path={index.parent}"))) == []
    (problem,) = task_problems(laptop(f"tasks.path={index.parent}", "eval.every=2"))
    assert "no validation task" in problem and "--split seeded" in problem
    (problem,) = task_problems(laptop("eval.every=2", "eval.rollouts=0"))
    assert "eval.rollouts above 0" in problem


def test_it_does_not_change_the_name_of_a_runs_folder():
    words = ["recipe=stage_iv", "profile=laptop"]
    assert resolve([*words, "eval.every=4"]).run.dir == resolve(words).run.dir
