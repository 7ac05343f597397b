from pathlib import Path

import pytest
import yaml

from faraday.config.resolve import to_yaml
from faraday.store.ledger import Ledger, Spending
from faraday.store.run_folder import HeldOutScore, RunFolder

STAGES = ["stages", "profile=laptop", "train.steps=2", "run.dir=all"]


@pytest.fixture
def launched(monkeypatch):
    """Stands in for training, at $4 a stage."""

    def launch(settings):
        run = RunFolder(settings.run.folder)
        run.checkpoint(2).mkdir(parents=True)
        (run.checkpoint(2) / "adapter_config.json").write_text("{}")
        run.config.write_text(to_yaml(settings))
        Ledger(run.ledger).add("test", "coder", "model", Spending(1, usd=4.0))
        for step in (1, 2):
            run.finish_step({"step": step})
        run.curves.touch()
        run.provenance.touch()
        seen.append(settings)

    seen = []
    monkeypatch.setattr("faraday.cli.stages.launch_training", launch)
    monkeypatch.setattr("faraday.cli.stages.check_layout", lambda settings: None)  # it would ask the Hub
    return seen


def test_each_stage_resumes_from_the_last_ones_final_checkpoint(faraday):
    stages = list(yaml.safe_load_all(faraday("stages", "run.dir=all", "--dry-run")))
    assert [stage["train"]["steps"] for stage in stages] == [100, 282, 107, 145, 24]
    assert stages[0]["init_from"] is None
    assert stages[2]["init_from"] == str(Path("all/stage_ii/checkpoints/step_000282").absolute())


def test_one_cap_covers_all_stages_and_finished_ones_are_not_started_again(faraday, launched):
    assert "spent $8.00" in faraday(*STAGES, "run.max_usd=7", code=1)
    faraday(*STAGES, "run.max_usd=100", "--last", "stage_iv")
    assert [(s.run.folder.name, s.run.max_usd) for s in launched] == [
        ("stage_i", 7),
        ("stage_ii", 3),
        ("stage_iii", 92),
        ("stage_iv", 88),
    ]


def test_starting_at_a_later_stage_resumes_from_the_stage_before(faraday, launched):
    assert "stage_ii has not been trained" in faraday(*STAGES, "--first", "stage_iii", code=1)
    faraday(*STAGES, "--last", "stage_ii")
    faraday(*STAGES, "--first", "stage_iii", "--last", "stage_iii")
    assert launched[-1].init_from == Path("all/stage_ii/checkpoints/step_000002").absolute()


def test_a_fault_is_found_before_the_first_stage_starts(faraday, launched):
    assert "stage_i: tasks.path" in faraday(*STAGES, "tasks.path=nowhere", code=1) and launched == []


def test_a_finished_stage_is_not_taken_for_one_with_other_settings(faraday, launched):
    faraday(*STAGES, "--last", "stage_i")
    assert "optim.lr=0.0004 (now 0.1)" in faraday(*STAGES, "optim.lr=0.1", code=1)


def test_no_stage_resumes_from_a_collapsed_one_unasked(faraday, launched, monkeypatch):
    monkeypatch.setattr("faraday.cli.stages.collapse_warning", lambda settings, history: "collapsing")
    assert "stage_i ended with its collapse alarm on" in faraday(*STAGES, code=1) and len(launched) == 1
    faraday(*STAGES, "--past-alarms")
    assert len(launched) == 5


@pytest.mark.parametrize("length", [[], ["train.steps=2"]])
def test_stages_whose_folder_has_the_hash_of_an_absolute_path_are_still_found(faraday, length):
    """As releases up to d7f7b9a named it."""

    def dry_run(*words):
        printed = faraday("stages", "profile=laptop", "rollout.prompt=mine.md", *length, *words, "--dry-run")
        return next(yaml.safe_load_all(printed))

    Path("mine.md").write_text("Replicate it.")
    first = Path(f"runs/stages-laptop-0123abcd{'-2-steps' * bool(length)}/stage_i").absolute()
    first.mkdir(parents=True)
    (first / "config.yaml").write_text(yaml.safe_dump(dry_run(f"run.dir={first.parent}")))
    assert dry_run()["run"]["dir"] == str(first)
    assert dry_run("--first", "stage_iii")["run"]["dir"] == str(first.with_name("stage_iii"))
    assert dry_run("seed=1")["run"]["dir"] != str(first)


@pytest.mark.parametrize(("failed", "steps", "launches"), [(0, [0, 2], 0), (1, [0, 2], 1), (0, [0], 1)])
def test_a_finished_stage_completes_its_held_out_scores(
    faraday, launched, monkeypatch, failed, steps, launches
):
    faraday(*STAGES, "--last", "stage_i")
    run, again = RunFolder(Path("all/stage_i")), []
    (run.path / run.step_purpose("test", 2)).mkdir(parents=True)
    for step in steps:
        run.add_held_out(
            HeldOutScore(
                step=step, mean=0.8, standard_error=None, judged=1, failed=failed, by_task={"a": 0.8}
            )
        )
    monkeypatch.setattr("faraday.cli.stages.launch_training", lambda settings: again.append(settings))
    monkeypatch.setattr("faraday.cli.stages.summary", lambda run: "")
    faraday(*STAGES, "--last", "stage_i")
    assert len(again) == launches
