import shlex
from pathlib import Path

import pytest

from faraday import shipped
from faraday.cli import run_command
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from tests.taskgen.papers import BOX, CAPTION, CURVE, PROSE, Paper

ADD = ["add", "paper.pdf", "--page", "1", "--caption", CAPTION]
BBOX = ["--bbox", "100,100,300,300"]


@pytest.fixture(autouse=True)
def beside_a_paper(tmp_path, monkeypatch):
    paper = Paper(tmp_path)
    paper.page(CURVE + PROSE)
    paper.save()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "box", ["100 100 300 300", "100,100,300,300", "100, 100, 300, 300.0", "'100 100 300 300'"]
)
def test_add_says_where_the_files_are(box, capsys):
    run_command(["tasks", *ADD, "--bbox", *shlex.split(box)])
    [task] = load_tasks(Path("tasks"))
    output = capsys.readouterr().out
    assert task.bbox == BOX
    assert all(str(part) in output for part in (task.gold_plot, task.paper, "tasks.path=tasks"))


def test_options_reach_the_listing(capsys):
    options = (
        "--out 'my set' --id x --paper-id p --year 1999 --domain bio --topic cells --split Test --label F2"
    )
    run_command(["tasks", *ADD, *BBOX, *shlex.split(options)])
    run_command(["tasks", *ADD, *BBOX, *shlex.split(options), "--replace"])
    assert "'tasks.path=my set'" in capsys.readouterr().out
    run_command(["tasks", "list", "my set"])
    _, row, _, summary = capsys.readouterr().out.splitlines()
    assert row.split() == ["x", "test", "1999", "bio", "cells", "F2", "1", "no", "nobody", "unknown"]
    assert summary.startswith("0 train, 0 validation, 1 test.")


def test_an_experiment_is_a_shipped_name_or_a_file():
    source = min(shipped.EXPERIMENTS.glob("*.py"))
    run_command(["tasks", *ADD, *BBOX, "--id", "a", "--experiment", source.stem])
    run_command(["tasks", *ADD, *BBOX, "--id", "b", "--experiment", str(source)])
    assert [task.experiment.read_bytes() for task in load_tasks(Path("tasks"))] == [source.read_bytes()] * 2
    with pytest.raises(FaradayError, match=f"unknown is neither.*{source.stem}"):
        run_command(["tasks", *ADD, *BBOX, "--experiment", "unknown"])


@pytest.mark.parametrize("box", ["1,2,3", "a,b,c,d", "100,5 100 300 300"])
def test_a_bad_box_is_explained(box):
    with pytest.raises(FaradayError, match="four numbers"):
        run_command(["tasks", *ADD, "--bbox", *box.split()])


def test_a_missing_pdf_is_named():
    with pytest.raises(FaradayError, match=r"Can't read other\.pdf: No such file"):
        run_command(["tasks", "add", "other.pdf", *ADD[2:], *BBOX])


def test_replacing_a_task_never_moves_it_out_of_its_split():
    run_command(["tasks", *ADD, *BBOX, "--split", "test"])
    with pytest.raises(FaradayError, match="Give --split test"):
        run_command(["tasks", *ADD, *BBOX, "--replace", "--split", "train"])
    run_command(["tasks", *ADD, *BBOX, "--replace"])
    assert [task.split for task in load_tasks(Path("tasks"))] == ["test"]


def test_a_papers_next_task_takes_its_facts_and_an_unknown_domain_is_said(capsys):
    facts = ["--domain=bio", "--year=1999", "--topic=cells", "--split=test"]
    run_command(["tasks", *ADD, *BBOX, "--id", "a", *facts])
    run_command(["tasks", *ADD, *BBOX, "--id", "b"])
    second = load_tasks(Path("tasks"))[1]
    assert (second.domain, second.year, second.topic, second.split) == ("bio", 1999, "cells", "test")
    assert "filed as ml" not in capsys.readouterr().out

    run_command(["tasks", *ADD, *BBOX, "--out", "other"])
    assert "paper is filed as ml" in capsys.readouterr().out
    run_command(["tasks", "build", "paper.pdf", "--dry-run"])
    assert "no domain, so they are filed as ml" in capsys.readouterr().err
