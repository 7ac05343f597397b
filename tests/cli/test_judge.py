"""`faraday judge`, against a scripted provider."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from faraday import shipped
from faraday.store.rollout import RolloutFolder
from tests.support.invented_run import InventedRun
from tests.support.model_server import Fail, Say
from tests.support.scripted_provider import answer, rubric, turns_in

TASK = Path("set/double-q")


@pytest.fixture
def tasks(faraday):
    shutil.copytree(shipped.PRACTICE_TASKS / TASK.name, TASK)
    lines = (shipped.PRACTICE_TASKS / "tasks.jsonl").read_text().splitlines()
    Path("set/tasks.jsonl").write_text(next(line for line in lines if json.loads(line)["id"] == TASK.name))


def test_the_rubrics_writer_gets_the_same_request_whatever_the_gold_plot(provider, faraday, tasks):
    faraday("judge", "rubrics", "set")
    (TASK / "rubric.md").unlink()
    (TASK / "gold.png").write_bytes(b"another figure")
    faraday("judge", "rubrics", "set")
    first, second = provider.server.requests
    assert first.body == second.body and first.images == []
    assert (TASK / "caption.md").read_text().strip() in first.text


def test_a_rubric_is_written_once_for_each_prompt_and_model_and_never_overwritten(provider, faraday, tasks):
    assert "Spent on the rubric" in faraday("judge", "rubrics", "set")
    edited = (TASK / "rubric.md").read_text().replace("faster", "slower").replace("\n", "\r\n")
    (TASK / "rubric.md").write_text(f"\ufeff{edited}")
    Path("prompt.md").write_text("Be brief.")
    for _ in range(2):
        for words in [(), ("rubric.model=other",), ("judge.model=other",), ("rubric.prompt=prompt.md",)]:
            faraday("judge", "rubrics", "set", "rubric.price=[1,1,1]", *words)
    assert [request.model for request in provider.server.requests] == ["gpt-5.5", "other", "gpt-5.5"]
    assert len(list(TASK.glob("rubric*.md"))) == 3 and "slower" in (TASK / "rubric.md").read_text()


def test_a_persons_own_rubric_stands(provider, faraday, tasks):
    (TASK / "rubric.md").write_text("Mine.")
    assert "rubric.md" in faraday("judge", "rubrics", "set") and provider.server.requests == []


def test_an_empty_rubric_is_never_stored(provider, faraday, tasks):
    provider.roles["rubric"] = lambda request: rubric(claim=" ")
    assert "wrote no rubric for double-q" in faraday("judge", "rubrics", "set", code=1)
    assert not (TASK / "rubric.md").exists()


def test_scoring_again_keeps_the_earlier_verdicts_and_pays_once(provider, faraday, tasks):
    provider.roles["researcher"] = lambda request: Say("I give up.")
    faraday("replicate", TASK, "coder=practice", "judge=evidence", "--out", "run")
    before = Path("run/verdicts.json").read_bytes()
    command = ["judge", "score", "run", "--name", "cheap", "judge=single", "api.patience_minutes=0.001"]

    provider.roles["judge"] = lambda request: Fail(500)
    assert "1 of 1 rollouts got no verdict" in faraday(*command, code=1)
    provider.roles["judge"] = lambda request: answer(turns_in(request), score=0.75)
    assert "0.000 before, 0.750 now" in faraday(*command)
    paid = len(provider.server.requests)
    faraday(*command)
    assert len(provider.server.requests) == paid and Path("run/verdicts.json").read_bytes() == before
    assert [verdict.judge for verdict in RolloutFolder(Path("run")).read("cheap").verdicts] == ["single"] * 3
    assert "from another judge" in faraday(*command, "judge.model=other", "judge.price=[1,1,1]", code=1)
    (TASK / "rubric.md").write_text("Stricter.")
    assert "rubric.md was changed" in faraday(*command, code=1)
    assert "no finished rollout that matches" in faraday(*command, "--step", "3", code=1)


def test_scoring_again_keeps_the_samples_that_were_finished_at_the_cap(provider, faraday, tasks):
    provider.roles["researcher"] = lambda request: Say("I give up.")
    faraday("replicate", TASK, "coder=practice", "judge=evidence", "--out", "run")
    command = ["judge", "score", "run", "--name", "cheap", "judge=single", "rollout.slots=1"]
    command += ["judge.max_usd=0.001", "rubric.max_usd=0.001"]  # so that the plan fits the cap
    assert "run.max_usd" in faraday(*command, "run.max_usd=0.015", code=1)
    assert len(provider.requests("judge")) == 2
    faraday(*command, "run.max_usd=1")
    assert len(provider.requests("judge")) == len(RolloutFolder(Path("run")).read("cheap").verdicts) == 3
    assert not list(Path("run").glob("samples*"))


def test_scoring_again_begins_no_rollout_that_the_cap_would_cut_off(provider, faraday, tasks):
    provider.roles["researcher"] = lambda request: Say("I give up.")
    faraday("replicate", TASK, "coder=practice", "judge=evidence", "--out", "one")
    copies = [Path(f"run/rollouts/train/step_000001/{TASK.name}/{index}") for index in range(4)]
    for copy in copies:
        shutil.copytree("one", copy)
    shutil.copy("one/config.yaml", "run")
    provider.roles["judge"] = lambda request: replace(answer(turns_in(request)), usage=(0, 0, 600_000))  # $18
    command = ["judge", "score", "run", "--name", "dear", "judge=single", "judge.samples=1"]
    assert "another rollout would pass run.max_usd=50" in faraday(*command, code=1)
    assert (
        len(provider.requests("judge"))
        == sum(bool(RolloutFolder(c).read("dear").verdicts) for c in copies)
        == 2
    )
    faraday(*command, "run.max_usd=100")
    assert len(provider.requests("judge")) == 4


@pytest.mark.parametrize("unused", ["set_aside/repair", "superseded/judge-1"])
def test_rollouts_that_a_run_no_longer_uses_are_not_scored_again(faraday, unused):
    InventedRun(Path("run")).rollout(1, "double-q", 0, [0.5])
    shutil.move("run/rollouts", f"run/{unused}/rollouts")
    assert "holds no finished rollout" in faraday("judge", "score", "run", code=1)


def test_a_scoring_cannot_take_the_name_of_an_earlier_judges_verdicts(faraday):
    InventedRun(Path("run"))
    assert "an earlier judge's verdicts" in faraday("judge", "score", "run", "--name", "judge-1", code=1)


def test_the_probe_counts_how_often_the_honest_rollout_wins(provider, faraday):
    others = shutil.ignore_patterns("ucb-*", "kmeans-*", "winnow-*")
    shutil.copytree(shipped.ROOT / "judges" / "probes", "mine", ignore=others)
    command = ["judge", "probe", "--probes", "mine", "--out", "probe", "judge=single", "judge.samples=1"]
    assert "tie" in faraday(*command).lower()
    faraday(*command)
    report = json.loads(Path("probe/report.json").read_text())
    assert len(provider.requests("judge")) == 4 and report["overall"]["ties"] == 3
    names = [folder.name for folder in Path("probe/rollouts").iterdir()]
    assert not any(name in request.text for name in names for request in provider.requests("judge"))
