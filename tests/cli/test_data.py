"""`sandbox.mounts` and `tasks.data`."""

import shutil
from pathlib import Path

import pytest

from faraday import shipped
from faraday.session.results import protocol
from faraday.store.rollout import RolloutFolder
from tests.support.model_server import Run, Say
from tests.support.scripted_provider import answer, turns_in
from tests.taskgen.build.articles import article

EXPERIMENT = """\
import matplotlib.pyplot as plt, pandas, scipy, sympy, torch
from sklearn.linear_model import LinearRegression
table = pandas.read_csv("/data/task/table.csv")
slope = LinearRegression().fit(table[["x"]], table.y).coef_[0]
print(f"slope {torch.tensor(slope).item():.1f} in", open("/data/shared/unit.txt").read())
plt.plot(table.x, slope * table.x)
plt.savefig("plot.png")
"""


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "shared").mkdir()
    (folder / "unit.txt").write_text("metres")
    return folder


@pytest.mark.agents
def test_the_researcher_and_the_judges_rerun_draw_the_same_plot_from_the_data(
    provider, faraday, tmp_path, data
):
    (tmp_path / "by-paper/Mine").mkdir(parents=True)
    (tmp_path / "by-paper/Mine/table.csv").write_text("x,y\n0,0\n1,3\n2,6\n")
    (tmp_path / "by-paper/other").mkdir()
    run = "python run.py && sha256sum plot.png; touch /data/task/new /data/shared/new; ls /data"
    run += "; python -c 'import faraday'"
    work = [Run(f"cat > run.py <<'END'\n{EXPERIMENT}END\n{run}"), Say("Done.")]
    provider.roles["researcher"] = lambda request: work[len(request.outputs)]
    rerun = Run("python /evidence/rerun.py 'python run.py && sha256sum plot.png'")
    provider.roles["judge"] = lambda request: answer(turns_in(request)) if request.outputs else rerun

    paper = article(tmp_path / "mine.pdf", 1)
    faraday(
        "replicate", paper, "--figure=1", "judge.samples=1", "tasks.data=by-paper", f"sandbox.mounts=[{data}]"
    )

    assert RolloutFolder(Path("replications/mine-figure-1")).read().reward == 0.5
    asked, told = provider.requests("researcher")
    assert "Data is provided, read-only, in `/data/task`, `/data/shared`." in asked.text
    assert "slope 3.0 in metres" in told.last and told.last.count("Read-only file system") == 2
    assert "shared\ntask\n" in told.last and "No module named 'faraday'" in told.last
    [digest] = (line for line in told.last.splitlines() if line.endswith("  plot.png"))
    judged = provider.requests("judge")[1].last
    assert digest in judged and "/data/task" in judged


def copied_task(data):
    shutil.copytree(shipped.PRACTICE_TASKS / "double-q", data / "old/deep")


def within_a_run(data):
    (data.parent / "provenance.json").write_text('{"format": 1, "hashes": {}}')


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "is not a folder or a file"),
        (copied_task, "would show sandboxes the task in"),
        (within_a_run, "part of the run in"),
        (lambda data: (data / "link").symlink_to("../outside"), "link that would lead nowhere"),
        (lambda data: article(data / "docs/original.PDF", 1), "original.PDF is the paper mine"),
    ],
)
def test_data_that_would_leak_or_break_is_refused_before_any_request(
    provider, faraday, tmp_path, data, spoil, message
):
    spoil(data)
    paper = article(tmp_path / "mine.pdf", 1)
    printed = faraday("replicate", paper, "--figure=1", f"sandbox.mounts=[{data}]", code=1)
    assert printed.count(message) == 1
    assert not provider.server.requests


def test_a_replication_does_not_start_without_the_data_that_was_named(provider, faraday, data):
    assert "has no folder for" in faraday("replicate", "double-q", f"tasks.data={data}", code=1)
    assert not provider.server.requests


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("sandbox.mounts=[.]", "would show sandboxes"),
        (f"sandbox.mounts=[{shipped.PRACTICE_TASKS}/double-q/gold.png]", "would show sandboxes"),
        ("sandbox.mounts=[a/set,b/set]", "/data/set is taken"),
        ("tasks.data=a", "has no folder for any of these tasks"),
    ],
)
def test_training_refuses_a_mount_of_the_run_or_the_tasks_and_a_slip_in_names(
    faraday, tmp_path, word, message
):
    for name in "ab":
        (tmp_path / name / "set").mkdir(parents=True)
    assert message in faraday("train", "recipe=stage_iv", "profile=laptop", word, code=1)
    assert not (tmp_path / "runs").exists()


def test_data_is_part_of_an_evaluations_protocol_only_where_there_is_some(laptop):
    plain, with_data = protocol(laptop()), protocol(laptop("sandbox.mounts=[/x/cifar]", "tasks.data=/x/own"))
    assert with_data == plain | {"sandbox.mounts": ["/x/cifar"], "tasks.data": "/x/own"}
    assert not plain.keys() & {"sandbox.mounts", "tasks.data"}
