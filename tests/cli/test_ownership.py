"""No command overwrites or deletes a file that Faraday didn't make."""

import json
from pathlib import Path

import pytest

from tests.cli.test_compare import TABLE, evaluated
from tests.support.folders import contents, fill
from tests.support.invented_run import InventedRun
from tests.support.model_server import Say
from tests.taskgen.build.articles import article

LAPTOP = "recipe=stage_iv profile=laptop"
OFFLINE = "coder=practice judge=evidence"
COMMANDS = [
    f"train {LAPTOP} run.dir=mine/stage_i",
    "stages profile=laptop run.dir=mine",
    f"sweep {LAPTOP} seed=0,1 run.dir=mine/stage_i",
    f"replicate double-q {OFFLINE} --out mine/stage_i",
    f"replicate double-q {OFFLINE} run.dir=mine/stage_i",
    f"evaluate {LAPTOP} agent=api out=mine/stage_i",
    f"rewrite-prompt {LAPTOP} agent=api rewriter.tasks=2 out=mine/stage_i",
    "judge probe judge=single --out mine/stage_i",
    "campaign run brief.md --out mine/stage_i",
    "warm-start profile=laptop --out mine/stage_i",
]
THEIR_WORK = {
    "config.yaml": "learning_rate: 0.1\n",
    "rubrics/grading.md": "Ten points for style.",
    "base_model/model.safetensors": "A month of training.",
    "workspace/thesis.tex": "Five years.",
}
# Files of the same names as those by which Faraday knows its folders.
LOOK_ALIKES = {
    "metrics.jsonl": '{"step": 1}\n',
    "episode.jsonl": "{}\n",
    "judge.txt": "Judy",
    **dict.fromkeys(["provenance.json", "evaluation.json", "sweep.json", "campaign.json"], '{"by": "me"}'),
}


@pytest.mark.parametrize("more", [{}, LOOK_ALIKES], ids=["plain", "look-alike"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_of_someones_own_is_refused_and_left_as_it_was(provider, faraday, command, more):
    Path("brief.md").write_text("Find a better optimiser.")
    before = fill("mine/stage_i", THEIR_WORK | more)
    assert "mine/stage_i" in faraday(*command.split(), code=1)
    assert contents("mine/stage_i") == before and provider.server.requests == []


@pytest.mark.parametrize("command", [c for c in COMMANDS if not c.startswith(("train", "stages"))])
def test_no_other_command_writes_in_a_run(provider, faraday, command):
    Path("brief.md").write_text("Find a better optimiser.")
    before = contents(InventedRun(Path("mine/stage_i")).path)
    assert "mine/stage_i" in faraday(*command.split(), code=1)
    assert contents("mine/stage_i") == before


def test_a_runs_settings_that_are_kept_as_a_recipe_do_not_make_their_folder_a_run(faraday):
    before = fill("mine", {"config.yaml": faraday("train", *LAPTOP.split(), "--dry-run")})
    assert "holds files but no run" in faraday("train", *LAPTOP.split(), "run.dir=mine", code=1)
    assert contents("mine") == before


def test_export_takes_only_a_new_folder(faraday):
    InventedRun(Path("run")).train(1)
    before = fill("mine", {"README.md": "Mine.", "train.jsonl": "{}"})
    assert "mine" in faraday("export", "run", "--out", "mine", code=1)
    assert contents("mine") == before


def test_work_in_an_unjudged_replications_workspace_outlasts_its_judging(provider, faraday):
    command = ["replicate", "double-q", "coder=practice", "judge=single", "judge.samples=1", "--out", "out"]
    judge, provider.roles["judge"] = provider.roles["judge"], lambda request: Say("No.")
    provider.roles["researcher"] = lambda request: Say("I give up.")
    faraday(*command, code=1)
    fill("out/workspace", {"thesis.tex": "Five years."})
    provider.roles["judge"] = judge
    faraday(*command)
    assert Path("out/workspace/thesis.tex").read_text() == "Five years."


@pytest.mark.parametrize("name", ["report.html", "results.csv", "tables/scores.tex", "plots/scores.pdf"])
def test_a_report_replaces_no_file_of_someones_own(faraday, name):
    Path("scores.csv").write_text(TABLE)
    before = fill("paper", {name: r"\caption{Mine}\label{tab:scores}"})
    assert f"would replace paper/{name}" in faraday("compare", "scores.csv", "--out", "paper", code=1)
    assert contents("paper") == before


def test_a_report_replaces_an_earlier_one_but_not_what_was_added_to_it(faraday):
    evaluated(Path("a"), 0.4)
    evaluated(Path("b"), 0.5)
    faraday("compare", "a", "b", "--out", "paper")
    faraday("compare", "a", "renamed=b", "--out", "paper")
    assert "renamed" in Path("paper/tables/scores.tex").read_text()
    for name in ("tables/seeds.tex", "plots/by_time.pdf"):
        before = fill("paper", {name: "By hand."})
        assert f"would replace paper/{name}" in faraday("compare", "a", "b", "--out", "paper", code=1)
        assert contents("paper") == before
        Path("paper", name).unlink()


def test_a_studys_plot_replaces_only_an_earlier_one(faraday):
    InventedRun(Path("run")).train(1)
    fill("paper", {"judge_study.pdf": "By hand."})
    assert "judge_study.pdf.kept" in faraday("judge", "study", "run", "--out", "paper")
    faraday("judge", "study", "run", "--out", "paper")
    left = contents("paper")
    assert left.keys() == {"judge_study.pdf", "judge_study.png", "judge_study.pdf.kept"}
    assert left["judge_study.pdf.kept"] == b"By hand."


def test_building_and_replacing_tasks_keeps_what_a_person_put_in_the_set(faraday):
    own = {"README.md": "Mine.", ".gitignore": "*.log", ".build/cuts/edit.mp4": "A film."}
    before = fill("set", own | {".sources/one.pdf": "Another paper."})
    faraday("tasks", "build", article(Path("one.pdf"), 1), "--out", "set")
    assert all(contents("set")[name] == before[name] for name in own)
    assert Path("set/.sources/one.pdf.kept").read_text() == "Another paper."

    task = json.loads(Path("set/tasks.jsonl").read_text())
    notes = fill(f"set/{task['id']}", {"notes.md": "Check the axes."})["notes.md"]
    figure = ["--page", 1, "--bbox", *task["bbox"], "--caption", "Figure 1: Test error.", "--id", task["id"]]
    faraday("tasks", "add", "one.pdf", *figure, "--split", task["split"], "--replace", "--out", "set")
    assert contents(f"set/{task['id']}.kept") == {"notes.md": notes}

    before = fill("mine", THEIR_WORK)
    assert "mine" in faraday("tasks", "review", "set", "--out", "mine", code=1)
    assert contents("mine") == before


def test_a_tasks_jsonl_of_someones_own_is_left_alone(faraday):
    index = fill("mine", {"tasks.jsonl": '{"todo": "laundry"}\n'})["tasks.jsonl"]
    assert "tasks.jsonl" in faraday("tasks", "build", article(Path("one.pdf"), 1), "--out", "mine", code=1)
    assert contents("mine")["tasks.jsonl"] == index


@pytest.mark.parametrize("file", ["mine.sif", "mine/.singularity.d/Singularity"])
def test_an_apptainer_image_from_elsewhere_is_not_replaced(faraday, monkeypatch, file):
    monkeypatch.setattr("faraday.sandbox.apptainer.Apptainer.check_engine", lambda runtime: None)
    before = fill("images", {file: "Bootstrap: docker\nFrom: debian\n"})
    image = Path("images", Path(file).parts[0]).absolute()
    assert "that Faraday built" in faraday(
        "image", "build", "--sandbox", "apptainer", "--name", image, code=1
    )
    assert contents("images") == before
