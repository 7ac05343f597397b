"""Dynamic sampling in the real loop, with stand-ins for the models."""

import json
import shutil
from dataclasses import replace

import pytest

from faraday.store.ledger import Ledger, Spending
from tests.session.test_loop import StandIns
from tests.support.records import verdict

USEFUL = ("double-q", "ucb-bandit")  # on the other six, all rollouts fail


class PassOrFail(StandIns):
    def __init__(self, *args, useful=USEFUL, **more):
        super().__init__(*args, **more)
        self.useful, self.played = useful, []

    async def roll_out(self, job, sampler):
        self.played.append(purpose := job.folder.purpose(self.run.path))
        Ledger(self.run.ledger).add(purpose, "coder", "m", Spending(1, usd=1.0))
        played = await super().roll_out(job, sampler)
        verdicts = [verdict(float(job.task.id in self.useful and int(job.folder.path.name) % 2))]
        job.folder.save_verdicts(verdicts)
        return replace(played, verdicts=verdicts)

    def trained_tasks(self):
        return [
            sorted(json.loads(self.run.credit(n + 1).read_text())["tasks"])
            for n in range(len(self.run.metrics()))
        ]


async def test_tied_groups_are_replaced_and_the_reported_reward_is_unbiased(laptop, practice, tmp_path):
    actors = PassOrFail(laptop("train.steps=4", "train.extra_groups=20"), practice)
    steps = await actors.train()
    assert actors.trained_tasks() == [list(USEFUL)] * 4 and actors.trained == [8] * 4
    assert all(step["groups/tied"] == 0 and step["groups/dropped"] == step["groups/extra"] for step in steps)
    plain = await PassOrFail(laptop("train.steps=4", f"run.dir={tmp_path}/plain"), practice).train()
    assert [step["reward/mean"] for step in steps] == [step["reward/mean"] for step in plain]


async def test_the_bound_holds_when_every_group_ties(laptop, practice):
    actors = PassOrFail(laptop("train.steps=1", "train.extra_groups=11"), practice, useful=())
    [step] = await actors.train()
    assert (step["groups/extra"], step["groups/tied"], len(set(actors.played))) == (11, 2, 13 * 4)


async def test_no_round_starts_that_the_cap_would_cut_off(laptop, practice):
    settings = laptop("train.steps=1", "train.extra_groups=20", "coder=codex", "run.max_usd=30")
    actors = PassOrFail(settings, practice, useful=())
    [step] = await actors.train()
    assert (step["groups/extra"], step["cost/usd"]) == (4, 24)


async def test_a_resumed_run_makes_the_same_draws_and_plays_nothing_twice(laptop, practice, tmp_path):
    words = ["train.steps=3", "train.extra_groups=5", "train.staleness=0"]
    await (whole := PassOrFail(laptop(*words, f"run.dir={tmp_path}/whole"), practice)).train()
    with pytest.raises(RuntimeError, match="killed"):
        await (killed := PassOrFail(laptop(*words), practice, crash_at=2)).train()
    await (resumed := PassOrFail(laptop(*words), practice)).train()
    assert sorted(killed.played + resumed.played) == sorted(whole.played)
    assert resumed.trained_tasks() == whole.trained_tasks()


async def test_rounds_that_were_begun_keep_their_tasks_though_the_scores_change(laptop, practice):
    settings = laptop("train.steps=1", "train.extra_groups=4")
    with pytest.raises(RuntimeError, match="killed"):
        await (killed := PassOrFail(settings, practice, useful=(), crash_at=1)).train()
    scheduled = killed.played[:8]
    for purpose in scheduled:  # as if they had failed
        shutil.rmtree(killed.run.path / purpose)
    [step] = await (resumed := PassOrFail(settings, practice, useful=tuple(practice))).train()
    assert sorted(resumed.played) == sorted(scheduled) and step["groups/extra"] == 4
