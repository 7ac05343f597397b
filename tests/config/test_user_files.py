"""What users write, through commands: values as typed, no key twice, and a project that moves."""

import shutil
from pathlib import Path

import pytest
import yaml

from faraday import shipped
from faraday.cli import main
from faraday.config.keys import flatten

LAPTOP = ["recipe=stage_iv", "profile=laptop"]


@pytest.fixture
def dry_run(tmp_path, monkeypatch, capsys):
    """The settings that a command would run with, by dotted key, or else its refusal."""
    monkeypatch.chdir(tmp_path)

    def run(*words, command="train"):
        status = main([*command.split(), *words, "--dry-run"])
        printed = capsys.readouterr()
        return printed.err if status else flatten(yaml.safe_load(printed.out))

    return run


def recipe(text):
    Path("mine.yaml").write_text(f"extends: stage_iv\n{text}\n")
    return "recipe=mine.yaml"


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("launcher.account", "01234", "01234"),
        ("launcher.account", "1_000", "1_000"),
        ("launcher.account", "0x1F", "0x1F"),
        ("launcher.partition", "no", "no"),
        ("wandb.group", "1.10", "1.10"),
        ("wandb.group", "123e45", "123e45"),
        ("wandb.group", "2026-01-02", "2026-01-02"),
        ("launcher.setup", "[010, 1.50, off, 12:30]", ["010", "1.50", "off", "12:30"]),
        ("train.steps", "0100", 100),
        ("optim.lr", "1e-5", 1e-5),
        ("trainer.recompute", "no", False),
    ],
)
def test_a_value_is_taken_as_typed_in_a_file_and_on_the_command_line(dry_run, key, typed, value):
    Path("site.yaml").write_text(f"{key}: {typed}")
    assert dry_run("recipe=stage_iv", "profile=site.yaml")[key] == value
    assert dry_run(*LAPTOP, f"{key}={typed}")[key] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optim.lr: 1\noptim:\n  lr: 2", "sets optim.lr twice, to 1 and to 2"),
        ("coder: claude\ncoder.name: codex", "sets coder.name twice"),
        ("with_vllm:\n  sampler.replicas: 2\nwith_vllm.sampler.replicas: 3", "sampler.replicas twice"),
        ("optim:\n  lr: 1\nseed: 1\noptim:\n  max_grad_norm: 2", "duplicate key optim, on lines 2 and 5"),
        ("seed: true", "neither true nor false"),
        ("seed: 1:30", "valid integer"),
        ("run: &itself\n  dir: *itself", "can't be read as YAML"),
    ],
)
def test_what_could_be_misread_is_refused(dry_run, text, message):
    assert message in dry_run(recipe(text))


def test_the_last_word_wins_however_its_key_is_spelled(dry_run):
    words = ["judge.name=single", "judge=rubric", "judge.name=baseline", "lora={rank: 2}", "lora={alpha: 3}"]
    settings = dry_run(*LAPTOP, *words)
    assert [settings[key] for key in ("judge.name", "lora.rank", "lora.alpha")] == ["baseline", 2, 3]


def test_a_setting_that_is_left_at_its_default_can_be_named_in_another(dry_run):
    assert Path(dry_run(*LAPTOP, "run.dir=run_${seed}")["run.dir"]).name == "run_0"
    assert Path(dry_run(recipe("run.dir: lr_${optim.lr}_${alarm.stop}"))["run.dir"]).name == "lr_6e-06_False"


@pytest.mark.parametrize("again", ["seconds: 5", "Seconds: 5"])
def test_a_key_twice_in_a_campaigns_task_is_refused(dry_run, again):
    shutil.copytree(shipped.CAMPAIGN_TASKS / "circle-packing", "task")
    Path("task/task.yaml").write_text(f"title: Circles\nseconds: 60\n{again}\n")
    assert "on lines 2 and 3" in dry_run(command="campaign draft task")


def test_a_key_twice_in_a_probe_set_is_refused(dry_run, capsys):
    shutil.copytree(shipped.ROOT / "judges/probes/ucb-bandit", "probes/mine")
    with Path("probes/mine/probes.yaml").open("a") as file:
        file.write("task: double-q\n")
    assert main(["judge", "probe", "--probes", "probes", "judge=evidence"]) == 1
    assert "duplicate key task" in capsys.readouterr().err


OWN_FILES = ["rollout.prompt=prompt.md", "judge=parts/judge.py:Mine", "rollout.tools=[../tool.py:Mine]"]


@pytest.mark.parametrize("word", [*OWN_FILES, "init_from=runs/first/checkpoints/step_000002"])
def test_a_default_folder_keeps_its_name_when_the_project_moves(dry_run, tmp_path, monkeypatch, word):
    here = Path(dry_run(*LAPTOP, word)["run.dir"])
    (tmp_path / "moved").mkdir()
    monkeypatch.chdir(tmp_path / "moved")
    assert Path(dry_run(*LAPTOP, word)["run.dir"]) == tmp_path / "moved/runs" / here.name


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_run_whose_name_has_the_hash_of_an_absolute_path_is_still_found(dry_run, tmp_path, has_moved):
    """As releases up to d7f7b9a named them."""
    project, name = Path("/where/it/was") if has_moved else tmp_path, "runs/stage_iv-laptop-0123abcd"
    stored = dry_run(*LAPTOP, f"rollout.prompt={project}/prompt.md", f"run.dir={project / name}")
    Path(name).mkdir(parents=True)
    Path(name, "config.yaml").write_text(yaml.safe_dump(stored))
    assert dry_run(*LAPTOP, "rollout.prompt=prompt.md", "train.steps=99")["run.dir"] == str(tmp_path / name)
    for others in (["rollout.prompt=other.md"], ["rollout.prompt=prompt.md", "seed=1"], []):
        assert dry_run(*LAPTOP, *others)["run.dir"] != str(tmp_path / name)


@pytest.mark.parametrize("command", ["train init_from=pissa", "evaluate checkpoint=pissa"])
def test_an_adapter_of_changed_base_weights_is_refused_before_anything_starts(dry_run, capsys, command):
    Path("pissa").mkdir()
    Path("pissa/adapter_model.safetensors").touch()
    Path("pissa/adapter_config.json").write_text('{"r": 16, "lora_alpha": 16, "init_lora_weights": "pissa"}')
    assert main([*command.split(), *LAPTOP]) == 1
    assert "init_lora_weights=pissa" in capsys.readouterr().err and not Path("runs").exists()
