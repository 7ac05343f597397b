"""A mistake gets one clear message, before anything starts."""

import subprocess
import sys

import pytest
import yaml

from faraday.cli import main
from faraday.config.resolve import to_yaml

LAPTOP = ["train", "recipe=stage_iv", "profile=laptop"]


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        assert main(list(argv)) != 0
        assert not (tmp_path / "runs").exists()
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("trian.steps=2", "Did you mean train.steps?"),
        ("tasks.path=nowhere", "There is no task folder at"),
        ("train.tasks_per_step=9", "the train split has 8"),
        ("init_from=nowhere", "is not a checkpoint"),
        ("warm_start.episodes=nowhere", "is not a folder"),
        ("run.scratch=nowhere", "is not a folder"),
        ("model.name=.", "has no config.json"),
    ],
)
def test_one_mistake_gets_one_line(refusal, word, message):
    (line,) = refusal(*LAPTOP, word).splitlines()
    assert message in line


def test_a_missing_sandbox_program_comes_with_its_fix(refusal, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "apt-get install -y bubblewrap" in refusal(*LAPTOP)


def test_the_paper_profile_lists_all_that_is_missing_and_points_to_the_laptop(refusal, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    message = refusal("train", "recipe=stage_iv")
    assert all(part in message for part in ["GPU", "vllm", "OPENAI_API_KEY", "tasks.path", "profile=laptop"])


def test_an_unknown_command_lists_the_real_ones(refusal):
    assert "warm-start" in refusal("trian")


def test_a_dry_run_prints_the_settings_and_loads_nothing_heavy(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "faraday.train",
        "recipe=stage_iv",
        "--dry-run",
        "seed=4",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    settings = yaml.safe_load(done.stdout)
    assert (settings["seed"], settings["optim"]["lr"], list(tmp_path.iterdir())) == (4, 6e-6, [])
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "ray", "transformers"}


def test_a_replay_that_would_mean_something_else_is_refused(refusal, laptop, tmp_path):
    assert "is not a run" in refusal(*LAPTOP, "train.replay=run")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.yaml").write_text(to_yaml(laptop("sampler.temperature=0.7")))
    (tmp_path / "run/provenance.json").write_text("{}")
    assert "made with sampler.temperature=0.7" in refusal(*LAPTOP, "train.replay=run")
    assert "a folder of its own" in refusal("train", "recipe=run/config.yaml", "train.replay=run")
