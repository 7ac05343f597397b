"""A user's own environment and loop through the real commands, on a machine with no bubblewrap."""

import json
import shutil

import pytest

from faraday import shipped
from faraday.store.evaluation import EvaluationFolder
from faraday.store.run_folder import RunFolder
from tests.support.chat_models import save_chat_model
from tests.support.command import Command

pytestmark = pytest.mark.training

MINE = """
from own_env import Sums

class Letters(Sums):
    async def score(self, submission, sitting):
        text = submission.answer or " "
        letters = sum(map(str.isalpha, text)) / len(text)
        return {"score": letters, "right": await super().score(submission, sitting)}

async def train(session):
    async for batch in session.batches():
        batch.groups += await batch.collect([batch.groups[0].task], key="again")
        await session.trainer.step(await batch.sequences())
        await session.commit(batch)
"""
TRAIN = """
    train env=mine.py:Letters env.limit=5 profile=laptop model.name=tiny run.dir=run train.loop=mine.py:train
    train.steps=2 train.tasks_per_step=2 train.group_size=3 rollout.turn_tokens=6 eval.rollouts=2
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("own_env")
    save_chat_model(home / "tiny")
    shutil.copy(shipped.ROOT / "examples/own_env.py", home)
    (home / "mine.py").write_text(MINE)
    (home / "bin").mkdir()
    (home / "bin/git").symlink_to(shutil.which("git"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(home / "bin"))
        Command(home, *TRAIN.split()).output()
        Command(home, "evaluate", "checkpoint=run", "env.limit=6", "out=evaluation", "split=train").output()
    return home


def test_it_trains_on_the_groups_that_its_loop_adds(home):
    run = RunFolder(home / "run")
    assert [(step["rollouts/judged"], step["optim/skipped"]) for step in run.metrics()] == [(6, 0)] * 2
    assert all("reward/right" in step and "reward/score" not in step for step in run.metrics())
    credit = json.loads(run.credit(2).read_bytes())["tasks"]
    assert [sum(map(bool, rollouts)) for rollouts in credit.values()] == [6, 3]
    assert run.rollout("train", 2, next(iter(credit)), 5).read().verdicts
    assert [(step, score.judged) for step, score in run.held_out().items()] == [(0, 2), (2, 2)]


def test_it_is_evaluated_with_other_settings_of_its_own(home):
    evaluation = EvaluationFolder(home / "evaluation").read()
    assert (len(evaluation.tasks), evaluation.is_complete) == (13, True)
    assert evaluation.protocol["env.limit"] == 6 and evaluation.protocol["env.name"].startswith("mine.py@")


def test_it_is_exported_without_its_file(home):
    (home / "mine.py").rename(home / "gone.py")
    Command(home, "export", "run", "--out", "dataset").output()
    rows = [json.loads(line) for line in (home / "dataset/train.jsonl").read_text().splitlines()]
    assert len(rows) == 18 and all(set(row["scores"]) == {"score", "right"} for row in rows)
    assert rows[0]["messages"][0]["content"].startswith("What is ")
