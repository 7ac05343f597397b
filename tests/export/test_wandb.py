"""The real SDK, against a server on loopback."""

import json
import os
import shutil
import socket
from functools import partial

import psutil
import pytest

from faraday.session import wandb_sync
from faraday.store.evaluation import Missing
from faraday.store.run_folder import HeldOutScore
from tests.support.command import Command
from tests.support.invented_run import InventedEnvRun, InventedRun
from tests.support.logs import logged
from tests.support.wandb_server import KEY, WandbServer


@pytest.fixture
def server(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    with WandbServer() as opened:
        env = {"WANDB_BASE_URL": opened.url, "WANDB_API_KEY": KEY, "WANDB_CONFIG_DIR": tmp_path / "config"}
        for name, value in (env | {"NETRC": tmp_path / "netrc"}).items():
            monkeypatch.setenv(name, str(value))
        yield opened


@pytest.fixture
def run(tmp_path):
    (tmp_path / "my sweep/points").mkdir(parents=True)
    (tmp_path / "my sweep/points/seed_0.yaml").touch()
    (tmp_path / "my sweep/sweep.json").write_text('{"format": 1}')
    words = ["wandb.project=science", "train.steps=3", "launcher.setup=export TOKEN=hunter2"]
    return InventedRun(tmp_path / "my sweep/runs/seed_0", *words)


def follow(run, train):
    with logged() as said, wandb_sync.synced_to_wandb(run.settings, run.folder):
        train()
    return "\n".join(said)


def score(step, mean):
    return HeldOutScore(
        step=step, mean=mean, standard_error=None, judged=1, failed=0, by_task={}, doubts=["Not held out: x."]
    )


def test_one_run_gets_each_step_once_across_requeues(server, run):
    assert f"W&B: {server.url}/team/science/runs/" in follow(run, lambda: run.train(1))
    run.train(1)  # as if killed before it was sent
    follow(run, lambda: (run.train(1), run.folder.add_held_out(score(0, 0.25))))

    (remote,) = server.runs.values()
    steps = [row for row in remote.history if "step" in row]
    assert len(steps) == 3 and remote.exit_codes == [1, 0]
    assert all(
        row.items() >= metrics.items() for row, metrics in zip(steps, run.folder.metrics(), strict=True)
    )
    assert remote.history[-1].items() >= {"held_out/step": 0, "held_out/reward": 0.25}.items()
    assert (remote.facts["groupName"], remote.facts["displayName"]) == ("my sweep", "seed_0")
    assert remote.facts["notes"] == "Not held out."
    assert remote.config["optim"]["lr"] == run.settings.optim.lr

    assert ["samples/rollouts" in row for row in steps] == [True, False, True]
    table = json.loads(server.files[steps[2]["samples/rollouts"]["path"]])
    rewards = [row[table["columns"].index("reward")] for row in table["data"]]
    assert sum(rewards) / 8 == pytest.approx(steps[2]["reward/mean"])
    plots = steps[2]["samples/plots"]["filenames"]
    assert len(plots) == 4 and all(server.files[name].startswith(b"\x89PNG") for name in plots)
    assert not any(b"hunter2" in body for body in server.bodies)
    assert not any(KEY.encode() in file.read_bytes() for file in run.path.rglob("*") if file.is_file())


def test_a_score_that_lacks_verdicts_has_its_worst_and_best_case_until_it_is_whole(server, run):
    missing = Missing(count=2, rollouts=4, worst=0.4, best=0.9)
    lacking = score(0, 0.8).model_copy(update={"failed": 2, "missing": missing})
    for each in (lacking, score(0, 0.45)):
        follow(run, partial(run.folder.add_held_out, each))
    (remote,) = server.runs.values()
    keys = [f"held_out/{name}" for name in ("reward", "missing", "worst_case", "best_case")]
    assert [[row[key] for key in keys] for row in remote.history] == [
        [0.8, 2, 0.4, 0.9],
        [0.45, 0, 0.45, 0.45],
    ]


def test_without_a_login_it_is_offline_and_can_be_sent_later(server, run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.delenv("WANDB_API_KEY")
        assert "W&B is offline" in follow(run, lambda: run.train(2))
        assert "without a login" in Command(tmp_path, "export", str(run.path), "--wandb").output(code=1)
    assert len(list(run.path.glob("wandb/offline-run-*/*.wandb"))) == 1 and not server.bodies
    (run.path / "rollouts").symlink_to((run.path / "rollouts").rename(tmp_path / "unread"))
    Command(tmp_path, "export", str(run.path), "--wandb", "team/other").output()
    (remote,) = server.runs.values()
    assert [row["step"] for row in remote.history] == [1, 2] and remote.facts["project"] == "other"


def test_a_copy_of_a_run_gets_its_own_id_and_a_moved_run_keeps_its_id(server, run, tmp_path):
    follow(run, lambda: run.train(1))
    Command(tmp_path, "export", str(shutil.copytree(run.path, tmp_path / "copy")), "--wandb").output()
    assert len(server.runs) == 2
    Command(tmp_path, "export", str(run.path.rename(tmp_path / "moved")), "--wandb").output()
    assert [[row["step"] for row in remote.history] for remote in server.runs.values()] == [[1], [1]]


def test_a_refusal_is_told_and_training_goes_on(server, run):
    server.is_refusing = True
    said = follow(run, lambda: run.train(3))
    assert "Training goes on" in said and "--wandb` sends the rest" in said


def test_a_service_that_hangs_is_not_waited_for_and_leaves_no_process(server, run, monkeypatch):
    monkeypatch.setattr(wandb_sync, "_UPLOAD_SECONDS", 0.1)
    before, theirs = set(psutil.Process().children(recursive=True)), set()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        silent.settimeout(120)

        def train():
            held.append(silent.accept()[0])
            theirs.update(set(psutil.Process().children(recursive=True)) - before)

        held = []
        assert "W&B may lack some of this run" in follow(run, train)
        with held[0]:
            assert len(theirs) > 1 and psutil.wait_procs(theirs, 60)[1] == []


def test_it_is_off_without_a_project(server, tmp_path):
    run = InventedRun(tmp_path / "run")
    assert follow(run, lambda: run.train(1)) == ""
    assert not (run.path / "wandb").exists() and not server.bodies


def test_a_users_environment_sends_its_prompts_and_scores_and_no_curve_for_each_task(server, tmp_path):
    run = InventedEnvRun(tmp_path / "own", "wandb.project=science").train(1)
    Command(tmp_path, "export", str(run.path), "--wandb").output()
    (remote,) = server.runs.values()
    (row,) = remote.history
    assert "reward/correct" in row and not [key for key in row if key.startswith(("task_", "samples/plots"))]
    table = json.loads(server.files[row["samples/rollouts"]["path"]])
    first = dict(zip(table["columns"], table["data"][0], strict=True))
    assert first["prompt"].startswith("What is") and first["score/correct"] == first["reward"]
    assert "rubric" not in remote.config and remote.config["env"]["name"].endswith(":Sums")
