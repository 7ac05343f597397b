"""What a sweep asks of SLURM, with stand-ins for its commands. test_on_slurm.py has a real one."""

import json
from pathlib import Path

import pytest

from faraday.cli import main
from tests.support.chat_models import save_chat_model
from tests.support.fake_slurm import FakeSlurm

SWEEP = ["recipe=stage_iv", "profile=laptop", "model.name=tiny", "seed=0,1", "launcher=slurm", "--no-wait"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    save_chat_model(folder := tmp_path_factory.mktemp("tiny"))
    return folder


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    return FakeSlurm(tmp_path / "slurm", monkeypatch)


@pytest.fixture
def sweep(slurm, tiny, tmp_path, monkeypatch, capsys):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("tiny").symlink_to(tiny)

    def run(*words, code=0):
        status = main(["sweep", *words])
        printed = "".join(capsys.readouterr())
        assert status == code, printed
        return printed

    return run


def test_the_sweeps_settings_beat_the_shells_which_fill_in_the_rest(sweep, slurm, monkeypatch):
    shell = {"PARTITION": "debug", "TIMELIMIT": "5", "JOB_NAME": "mine", "ARRAY_INX": "7", "WAIT": "1"}
    for name, value in (shell | {"ACCOUNT": "lab"}).items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    monkeypatch.setenv("SQUEUE_PARTITION", "debug")
    for _ in range(2):
        sweep(*SWEEP, "launcher.partition=gpu", "launcher.directives=['--comment=a # b']")
    (job,) = slurm.jobs
    assert (job["partition"], job["time"], job["tasks"]) == ("gpu", "1:00:00", [0, 1])
    assert (job["account"], job["comment"]) == ("lab", "a # b") and "wait" not in job


@pytest.mark.parametrize("named_by", ["launcher.directives", "SBATCH_CLUSTERS"])
def test_a_job_on_another_cluster_is_submitted_once_and_cancelled(sweep, slurm, monkeypatch, named_by):
    words = [*SWEEP, "sweep.evaluate=test"]
    with monkeypatch.context() as shell:
        if named_by == "SBATCH_CLUSTERS":
            shell.setenv(named_by, "annex")
        else:
            words.append("launcher.directives=[--clusters=annex]")
        sweep(*words), sweep(*words)
    assert [(job["cluster"], job["tasks"]) for job in slurm.jobs] == [("annex", [0, 1])] * 2
    assert {run["state"] for run in json.loads(sweep("status", "--json"))["runs"]} == {"pending (Priority)"}
    assert "Cancelled" in sweep("cancel")
    assert [job["tasks"] for job in slurm.jobs] == [[], []]


@pytest.mark.parametrize(
    ("words", "gpus_needed", "refusal"),
    [
        ("sandbox.gpu=shared", 1, "sandbox.gpu=shared finds no whole GPU"),
        ("sandbox.gpu=mig", 1, "sandbox.gpu=mig finds no MIG slice"),
        ("sandbox.gpu=shared model.device=cuda", 3, "no whole GPU that the models leave free"),
        ("model.device=cuda trainer.context_parallel=2", 3, "The models need 3 whole GPUs"),
    ],
)
def test_a_job_is_refused_until_its_models_and_sandboxes_have_gpus(sweep, slurm, words, gpus_needed, refusal):
    assert refusal in sweep(*SWEEP, *words.split(), f"launcher.gpus={gpus_needed - 1}", code=1)
    assert slurm.jobs == [] and not Path("runs").exists()
    sweep(*SWEEP, *words.split(), f"launcher.gpus={gpus_needed}")
    assert [job["gres"] for job in slurm.jobs] == [f"gpu:{gpus_needed}"]


def test_a_sweep_is_found_and_resumed_after_its_project_has_moved(sweep, slurm, tmp_path, monkeypatch):
    Path("prompt.md").write_text("Replicate the figure.\n")
    sweep(*SWEEP, "rollout.prompt=prompt.md"), sweep("cancel")
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    monkeypatch.chdir(moved)
    (folder,) = Path("runs").iterdir()
    sweep("resume", "--no-wait")
    assert f"{moved}/prompt.md" in (folder / "points/seed_0.yaml").read_text()
    sweep(*SWEEP, "rollout.prompt=prompt.md")
    assert list(Path("runs").iterdir()) == [folder] and [job["tasks"] for job in slurm.jobs] == [[], [0, 1]]
