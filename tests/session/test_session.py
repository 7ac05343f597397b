"""A user's own loop on a session, with stand-ins for the actors."""

import asyncio
import math

import pytest

import faraday
from faraday.errors import ActorDied, FaradayError
from faraday.session.preflight import check_training
from tests.session.test_loop import StandIns


class Fragile(StandIns):
    """Its weights are the list of the losses that it has been trained on. Each of `deaths` happens once."""

    def __init__(self, settings, practice, deaths=()):
        super().__init__(settings, practice)
        self.deaths, self.starts, self.weights = list(deaths), 0, []

    def start(self, after_a_death):
        self.starts, self.version = self.starts + 1, len(self.run.metrics())
        self.weights = self.saved(self.version)
        return super().start(after_a_death)

    def saved(self, step):
        return (self.run.checkpoint(step) / "weights").read_text().split() if step else []

    def survive(self, role, moment):
        if (role, moment) in self.deaths:
            self.deaths.remove((role, moment))
            self.weights = ["garbage"] if role == "trainer" else self.weights
            raise ActorDied(f"The {role} died.", role)

    async def restart(self, adapter):
        self.weights = (adapter / "weights").read_text().split() if adapter else []

    async def step(self, sequences, loss):
        self.survive("trainer", loss)
        self.weights.append(loss)
        return await super().step(sequences, loss)

    async def save(self, folder):
        self.survive("trainer", f"save {self.version + 1}")
        (folder / "weights").write_text(" ".join(self.weights))

    async def load(self, adapter, version):
        self.survive("sampler", f"load {version}")
        await super().load(adapter, version)

    async def roll_out(self, job, sampler):
        self.survive("sampler", f"play {job.priority}")
        return await super().roll_out(job, sampler)


@pytest.fixture(autouse=True)
def no_weights(monkeypatch):
    monkeypatch.setattr("faraday.session.checkpoints.checkpoint_fault", lambda _: None)


async def twice(session):
    async for batch in session.batches():
        sequences = await batch.sequences()
        for part in "ab":
            await session.trainer.step(sequences, loss=f"{batch.step}{part}")
        await session.commit(batch, {"mine": len(session.history)})


@pytest.mark.parametrize(
    ("deaths", "starts"),
    [
        ([], 1),
        ([("trainer", "1a"), ("trainer", "2b"), ("trainer", "save 3")], 1),
        ([("trainer", "2b")] * 2, 2),
        ([("trainer", "save 2")] * 2, 2),
        ([("sampler", "load 1"), ("sampler", "play 3"), ("sampler", "load 3")], 4),
    ],
)
async def test_each_update_lands_once_whatever_dies_under_the_loop(laptop, practice, deaths, starts):
    actors = Fragile(laptop("train.steps=3", "train.staleness=1"), practice, deaths)
    metrics = await actors.train(twice)
    assert actors.saved(3) == ["1a", "1b", "2a", "2b", "3a", "3b"]
    assert [(step["step"], step["mine"]) for step in metrics] == [(1, 0), (2, 1), (3, 2)]
    assert (actors.deaths, actors.starts) == ([], starts)


async def test_an_update_is_repeated_with_its_loss_as_it_was_and_one_update_is_enough(laptop, practice):
    class Calling(Fragile):
        async def step(self, sequences, loss):
            return await super().step(sequences, loss(None)) | {"optim/skipped": float(not sequences)}

    async def loop(session):
        async for batch in session.batches():
            for name, sequences in [("first", await batch.sequences()), ("second", [])]:
                await session.trainer.step(sequences, loss=lambda _: name)  # noqa: B023
            await session.commit(batch)

    actors = Calling(laptop("train.steps=1"), practice, [("trainer", "second")])
    (step,) = await actors.train(loop)
    assert actors.saved(1) == ["first", "second"]
    assert (step["optim/skipped"], step["optim/updates"]) == (0, 1)


async def test_overlapping_calls_that_meet_one_death_share_one_restart(laptop, practice):
    class DeadUntilRestarted(Fragile):
        async def roll_out(self, job, sampler):
            await asyncio.sleep(0.01)
            if self.starts == 1 and int(job.folder.path.name) >= self.settings.train.group_size:
                raise ActorDied("The sampler died.", "sampler")
            return await super().roll_out(job, sampler)

    async def loop(session):
        async for batch in session.batches():
            more = await asyncio.gather(*(batch.collect([batch.groups[0].task], key=key) for key in "abc"))
            assert [group.first_index for (group,) in more] == [4, 8, 12]
            await session.commit(batch)

    actors = DeadUntilRestarted(laptop("train.steps=1"), practice)
    assert len(await actors.train(loop)) == 1 and actors.starts == 2


async def test_a_call_that_outlives_a_failed_loop_starts_no_actors(laptop, practice):
    closed, calls = asyncio.Event(), []

    async def die_late(step, index):
        if index >= 4:
            await closed.wait()
            raise ActorDied("The sampler died.", "sampler")

    async def loop(session):
        async for batch in session.batches():
            calls.append(asyncio.create_task(batch.collect([batch.groups[0].task], key="a")))
            await asyncio.sleep(0.01)
            raise RuntimeError("a bug")

    actors = Fragile(laptop("train.steps=1"), practice)
    actors.mishap = die_late
    with pytest.raises(RuntimeError, match="a bug"):
        await actors.train(loop)
    closed.set()
    with pytest.raises(ActorDied):
        await calls[0]
    assert actors.starts == 1


async def test_overlapping_updates_all_land_in_order(laptop, practice):
    async def loop(session):
        async for batch in session.batches():
            sequences = await batch.sequences()
            await asyncio.gather(*(session.trainer.step(sequences, loss=name) for name in "ab"))
            await session.commit(batch)

    actors = Fragile(laptop("train.steps=1"), practice)
    (step,) = await actors.train(loop)
    assert actors.saved(1) == ["a", "b"] and step["optim/updates"] == 2


async def test_a_run_whose_actors_keep_dying_stops(laptop, practice):
    with pytest.raises(FaradayError, match="3 deaths since step 0"):
        await Fragile(laptop("train.steps=1"), practice, [("trainer", "1a")] * 9).train(twice)


async def test_a_loop_that_leaves_before_its_commit_repeats_that_step(laptop, practice):
    async def leave(session):
        async for batch in session.batches():
            await session.trainer.step(await batch.sequences(), loss="early")
            if batch.step == 2:
                break
            await session.commit(batch)

    settings = laptop("train.steps=2")
    assert len(await Fragile(settings, practice).train(leave)) == 1
    await (again := Fragile(settings, practice)).train(twice)
    assert again.saved(2) == ["early", "2a", "2b"] and not again.started


async def test_a_loop_chooses_its_reward_and_advantage_and_may_skip_a_batch(laptop, practice):
    async def loop(session):
        async for batch in session.batches():
            if batch.step == 1:
                sequences = await batch.sequences(reward=lambda r: r.tokens, advantage=lambda g: g.rewards)
                assert {advantage for each in sequences for advantage in each.advantages} == {3}
                await session.trainer.step(sequences)
            await session.commit(batch)

    first, second = await StandIns(laptop("train.steps=2"), practice).train(loop)
    assert (first["reward/trained"], first["optim/skipped"], second["optim/skipped"]) == (3, 0, 1)


@pytest.mark.parametrize(
    ("commits", "message"),
    [
        ([], "Step 1 was never committed"),
        ([{}, {}], "Step 1 has been committed already"),
        ([{"mine": math.nan}], "The metric 'mine' is nan"),
        ([{"mine": "high"}], "The metric 'mine' is 'high'"),
        ([{"reward/mean": 1}], "reward/mean is one of Faraday's own"),
        ([{"cost/usd": 0}], "cost/usd is one of Faraday's own"),
        ([{}], "the loop made no optimiser step"),
    ],
)
async def test_a_mistake_in_a_loop_is_named(laptop, practice, commits, message):
    async def loop(session):
        async for batch in session.batches():
            for metrics in commits:
                await session.commit(batch, metrics)

    with pytest.raises(FaradayError, match=message):
        await StandIns(laptop("train.steps=4"), practice).train(loop)


async def test_an_update_after_the_commit_is_refused_since_no_checkpoint_would_hold_it(laptop, practice):
    async def loop(session):
        async for batch in session.batches():
            await session.commit(batch)
            await session.trainer.step(await batch.sequences())

    with pytest.raises(FaradayError, match="before its commit"):
        await StandIns(laptop("train.steps=1"), practice).train(loop)


@pytest.mark.parametrize("name", ["reward/mean", "advantage/mean", "cost/mine/usd"])
async def test_a_loss_metric_never_replaces_one_of_the_batch(laptop, practice, name):
    class Reporting(Fragile):
        async def step(self, sequences, loss):
            return await super().step(sequences, loss) | {name: 7.0}

    with pytest.raises(FaradayError, match=f"The loss 1a returns the metric {name}"):
        await Reporting(laptop("train.steps=1"), practice).train(twice)


def test_a_script_never_shares_the_default_folder_of_faraday_train():
    with pytest.raises(FaradayError, match=r"Give run\.dir"):
        faraday.Session(["recipe=stage_iv", "profile=laptop"])


@pytest.mark.parametrize("source", ["def f(session): pass", "async def f(session, other): pass"])
def test_a_loop_of_the_wrong_shape_is_refused_before_the_run(laptop, tmp_path, source):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(FaradayError, match=r"mine\.py:f must be an async function"):
        check_training(laptop(f"train.loop={tmp_path}/mine.py:f"))
