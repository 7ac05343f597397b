"""Wherever a score is shown, the rollouts that it lacks are too. tests/export/test_wandb.py has W&B."""

import json

import pytest

from faraday.export.cards import describe_model
from faraday.launch import driver
from faraday.session.lineage import TrainingData
from tests.support.chat_models import save_chat_model
from tests.support.invented_evaluations import evaluation_of, scored
from tests.support.invented_run import InventedRun
from tests.viewer.conftest import viewing

SAID = "no verdict for 2 of 4 rollouts: worst case 0.400, best case 0.900"
# As the first release stored it, with no worst or best case.
LINE = {
    "step": 1,
    "mean": 0.8,
    "standard_error": 0,
    "judged": 2,
    "failed": 2,
    "by_task": {"a": 0.8, "b": 0.8},
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run = InventedRun(tmp_path / "run", "train.steps=1").train(1)
    (run.path / "held_out.jsonl").write_text(json.dumps(LINE | {"doubts": []}))
    return run


async def test_in_the_viewer(run, tmp_path):
    run.rollout(1, "ridge-regression", 0, [0.8], split="validation")
    evaluation = evaluation_of("mine", [scored(task, 0.8 if task in "ab" else None) for task in "abcd"])
    (folder := run.folder.evaluation("validation", 1)).path.mkdir(parents=True)
    folder.results.write_text(evaluation.model_dump_json())
    other = InventedRun(tmp_path / "other").train(1)
    async with viewing(run.path, other.path) as viewer:
        page = await viewer.get("")
        assert f"Held out at step 1, there is {SAID}" in page
        assert f"On validation at step 1, there is {SAID}" in page
        viewer.base = viewer.root
        assert SAID in await viewer.get("")


def test_in_the_model_card(run, tmp_path):
    (tmp_path / "model").mkdir()
    describe_model(tmp_path / "model", "mine", run.folder, 1, 8, TrainingData(), 0)
    assert SAID in " ".join((tmp_path / "model/README.md").read_text().split())


def test_in_a_sweeps_table(run, faraday, tmp_path, monkeypatch):
    save_chat_model(tmp_path / "tiny")
    (run.path / "curves.png").touch()
    copying = f"import shutil; shutil.copytree({str(run.path)!r}, 'grid/runs/seed_0', dirs_exist_ok=True)"
    monkeypatch.setattr(driver, "_FARADAY", ["-c", copying])
    words = ["recipe=stage_iv", "profile=laptop", "model.name=tiny", "train.steps=1", "run.dir=grid"]
    faraday("sweep", *words, "seed=0,1", code=1)
    table = faraday("sweep", "status", "grid")
    assert "0.800 ± 0.000 (2 of 4 missing: 0.400 to 0.900)" in table
    assert "seed_0: to try its missing rollouts again: faraday train" in table
