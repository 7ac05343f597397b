"""What resuming does to stored scores, with stand-ins for the models. tests/test_scores.py has a real run."""

import shutil

import pytest

from faraday.config.user_code import imported_files
from faraday.envs.replication.env import shipped_prompts
from faraday.evaluation.rescoring import judge_name
from faraday.session.budget import Budget
from faraday.session.collector import Collector
from faraday.session.held_out import HeldOutScorer
from faraday.session.judge_change import track_judge
from faraday.session.lineage import Lineage
from faraday.store.files import write_atomically
from faraday.store.judge_history import JudgeVersion, short_digest, write_judges
from faraday.store.rollout import Rollout
from tests.support.invented_run import InventedRun

HARD = "verlet-energy"


class Models:
    """The workers and the sampler. A rollout scores 0.2 on the base model, and 0.6 on any adapter."""

    def __init__(self, run, failing=()):
        self.run, self.failing, self.version, self.played = run, failing, 0, []

    async def resume(self, practice):
        folder, tasks = self.run.folder, [task for task in practice.values() if task.split == "test"]
        collector = Collector(self.run.settings, folder, self, self)
        await HeldOutScorer(collector, Budget(folder, None), tasks).catch_up(self, len(folder.metrics()))
        return {step: (round(score.mean, 3), score.failed) for step, score in folder.held_out().items()}

    async def load(self, adapter, version):
        assert adapter == self.run.folder.checkpoint(version) and adapter.is_dir()
        self.version = version

    async def roll_out(self, job, sampler):
        if job.task.id in self.failing:
            return Rollout(failure="SamplerError: it is down")
        self.played.append((job.priority, self.version))
        score = 0.6 if self.version else 0.2
        return self.run.rollout(job.priority, job.task.id, 0, [score], split="test").read()


@pytest.fixture
def run(tmp_path):
    run = InventedRun(tmp_path / "run", "train.steps=1", "eval.rollouts=1").train(1)
    Lineage().save(run.path)
    for step in (1, 2):
        run.folder.checkpoint(step).mkdir(parents=True)
    return run


async def test_a_missing_rollout_is_played_with_the_weights_of_its_own_step(run, practice):
    assert await Models(run, [HARD]).resume(practice) == {0: (0.2, 1), 1: (0.6, 1)}
    models = Models(run.train(1))
    assert await models.resume(practice) == {0: (0.2, 0), 1: (0.6, 0), 2: (0.6, 0)}
    assert models.played == [(0, 0), (1, 1), *[(2, 2)] * 4]
    models = Models(run)
    await models.resume(practice)
    assert (models.played, models.version) == ([], 2)


async def test_one_whose_weights_are_gone_stays_missing(run, practice):
    await Models(run, [HARD]).resume(practice)
    shutil.rmtree(run.folder.checkpoint(1))
    assert await Models(run.train(1)).resume(practice) == {0: (0.2, 0), 1: (0.6, 1), 2: (0.6, 0)}


def test_an_edited_rubric_withdraws_its_tasks_verdicts_but_for_those_already_trained_on(run, capsys):
    edited, other = (task.id for task in run.tasks[:2])
    write_judges(
        run.folder.path, [JudgeVersion(files=short_digest([]), shipped=shipped_prompts(), rubrics={})]
    )
    places = [("train", 1, edited), ("train", 2, edited), ("train", 2, other), ("validation", 0, edited)]
    folders = [run.rollout(step, task, 0, [0.5], split=split) for split, step, task in places]
    for task in (edited, other):
        write_atomically(run.folder.rubric(task), "Be strict.")
        track_judge(run.settings)
    assert capsys.readouterr().out == ""

    run.folder.rubric(edited).write_text("Be kind.")
    for _ in range(2):
        track_judge(run.settings)
    assert capsys.readouterr().out.count(f"The judge has changed: the rubric of {edited}. 2 stored") == 1
    assert [bool(folder.read().verdicts) for folder in folders] == [True, False, True, False]
    assert folders[1].read("judge-1").reward == 0.5


def test_withdrawn_verdicts_never_replace_those_of_a_scoring(run):
    folder = run.rollout(0, HARD, 0, [0.5], split="test")
    folder.save_verdicts(run.rollout(0, HARD, 1, [0.9], split="test").read_verdicts(), "judge-1")
    run.folder.scoring("judge-1").mkdir(parents=True)
    for rubric in ("Be strict.", "Be kind."):
        write_atomically(run.folder.rubric(HARD), rubric)
        track_judge(run.settings)
    assert {name: folder.read(name).reward for name in folder.scorings()} == pytest.approx(
        {"judge-1": 0.9, "judge-1-2": 0.5}
    )


def test_a_scorings_name_changes_with_a_module_that_its_judge_imports(tmp_path):
    (tmp_path / "mine.py").write_text("import marks")
    settings = InventedRun(tmp_path / "run", f"judge.name={tmp_path}/mine.py:Mine").settings
    names = set()
    for top in (1, 2):
        (tmp_path / "marks.py").write_text(f"TOP = {top}")
        names.add(judge_name(settings))
    assert len(names) == 2


def test_a_judges_files_are_the_modules_beside_it_that_it_imports(tmp_path):
    own = {
        "helpers/__init__.py": "from . import marks\nimport mine",
        "helpers/marks.py": "from .scale import TOP",
        "helpers/scale.py": "not Python (",
        "late.py": "",
        "plain/weights.py": "",
    }
    others = ["unused.py", "wandb/run.json", "faraday/__init__.py", "faraday/parts.py"]
    judge = "import wandb, json, helpers, plain.weights\nfrom faraday.parts import *\ndef f():\n  import late"
    for name, text in (own | dict.fromkeys(others, "") | {"mine.py": judge}).items():
        write_atomically(tmp_path / name, text)
    assert imported_files(tmp_path / "mine.py") == [tmp_path / name for name in own]
