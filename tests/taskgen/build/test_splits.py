"""The default split has validation papers, and never moves one that a set already has."""

import json
import shutil

import pytest

from faraday.cli import run_command
from faraday.envs.replication.task_set import load_tasks
from faraday.store.task import content_hash
from faraday.taskgen.build.state import SplitRule
from tests.taskgen.build.articles import article


def build(folder, *words):
    run_command(
        ["tasks", "build", str(folder / "papers"), "--out", str(folder / "set"), "--jobs", "1", *words]
    )
    return {task.paper_id: task.split for task in load_tasks(folder / "set")}


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits")
    for seed, name in enumerate("abcd"):
        article(folder / f"papers/{name}.pdf", seed)
    (folder / "papers/papers.csv").write_text("file,domain\na.pdf,ml\nb.pdf,ml\nc.pdf,ml\nd.pdf,physics\n")
    return folder, build(folder)


def test_three_training_papers_are_enough_for_a_validation_split_which_then_stays(first_build):
    folder, splits = first_build
    assert sorted(splits.values()) == ["test", "train", "train", "validation"] and splits["d"] == "test"
    assert build(folder) == splits


def test_a_set_from_before_that_keeps_its_splits_until_validation_is_asked_for(first_build, tmp_path, capsys):
    shutil.copytree(first_build[0], tmp_path, dirs_exist_ok=True)
    build(tmp_path, "--validation", "0")
    state = json.loads((file := tmp_path / "set/.build/state.json").read_text())
    file.write_text(json.dumps(state | {"rule": {"by": "domain", "seed": 0, "validation": 0.1, "test": 0.2}}))
    before = content_hash(load_tasks(tmp_path / "set"))
    capsys.readouterr()
    assert "validation" not in build(tmp_path).values()
    assert (
        content_hash(load_tasks(tmp_path / "set")) == before
        and "no validation task" in capsys.readouterr().out
    )
    assert build(tmp_path, "--validation", "0.1") == first_build[1]


def test_a_tenth_of_many_training_papers_go_to_validation():
    splits = [SplitRule(domain_validates=True).split_of(f"p{i}", "ml") for i in range(2000)]
    assert splits.count("validation") == pytest.approx(200, abs=40) and "test" not in splits
