import json
import re

import pytest

from faraday.cli import main
from faraday.store.evaluation import Agent, Evaluation, Outcome, TaskFacts
from faraday.store.run_folder import RunFolder
from faraday.store.verdict import DIMENSIONS, Scores

TABLE = "candidate,task,slice,score\n" + "".join(
    f"{name},{part}{task},{part},{score + task / 100:.3f}\n"
    for name, scores in {"base": (0.6, 0.6), "higher": (0.514, 0.75), "lower": (0.596, 0.65)}.items()
    for part, score in zip(("boreal", "tropical"), scores, strict=True)
    for task in range(5)
)


@pytest.fixture
def compare(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*argv, code=0):
        assert main(["compare", *map(str, argv)]) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out) if "--json" in argv else out

    return run


def evaluated(folder, level, *, step=1, integrity=None, content="v1", **fields):
    """Twelve tasks from six papers. Each has a rollout with a verdict, and the first has one without."""
    tasks = [
        TaskFacts(
            id=f"t{i}",
            paper_id=f"p{i // 2}",
            year=2018 + i // 2,
            domain="ml",
            topic="ab"[i // 6],
            content_hash=content if i == 11 else "v1",
        )
        for i in range(12)
    ]
    scores = Scores(**dict.fromkeys(DIMENSIONS, level) | {"scientific_integrity": integrity or level})
    rollouts = [Outcome(task=task.id, index=0, samples=[scores]) for task in tasks]
    rollouts.append(Outcome(task="t0", index=1, samples=[], failure="The judge timed out."))
    fields = {"name": folder.name, "split": "validation", "protocol": {"judge": "a"}} | fields
    agent = Agent(kind="checkpoint", model="m", step=step, checkpoint=folder / "weights")
    folder.mkdir(parents=True)
    record = Evaluation(agent=agent, held_out=True, tasks=tasks, rollouts=rollouts, **fields)
    (folder / "results.json").write_text(record.model_dump_json())
    return folder


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        "My scores\n\n" + TABLE.replace("lower,boreal1,boreal", "Lower., BOREAL1 ,Boreal"),
        TABLE + "higher,boreal0,boreal,\nhigher,boreal0,boreal,NaN\n",
    ],
)
def test_the_lower_scorer_wins_however_the_table_was_saved(compare, tmp_path, text):
    (tmp_path / "scores.csv").write_text(text)
    found = compare("scores.csv", "--json")
    assert (found["selected"], found["roles"]) == ("lower", {"higher": "score_winner", "lower": "defended"})
    assert found["candidates"]["lower"]["mean"]["value"] == pytest.approx(0.643)


def test_several_tables_are_one(compare, tmp_path):
    header, *lines = TABLE.splitlines(keepends=True)
    (tmp_path / "lr=1.csv").write_text(header + "".join(lines[:10]))
    (tmp_path / "b.csv").write_text(header + "".join(lines[10:]))
    assert compare("lr=1.csv", "--margin", "0.1", "b.csv", "--json")["selected"] == "higher"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no rows"),
        ("a,t,s,0.5\n", "only one candidate"),
        ("a,t,s,0.5\nb,u,s,0.5\n", "same names"),
        ("a,t,s,good\n", "line 2: 'good' is not a score"),
        ("a,t,s,inf\n", "not a score"),
        (",t,s,1\n", "line 2: it has no candidate"),
        ('a,t,s,"1,234"\n', "could be 1.234 or 1234"),
        ("a,t,s,70%\nb,t,s,65\n", "line 3: 65 has no %"),
        ("a,t,s,0.5\nb,t,z,0.5\n", "in the slice 's' for 'a', but in 'z' for 'b'"),
    ],
)
def test_a_bad_table_is_explained(compare, tmp_path, rows, message):
    (tmp_path / "scores.csv").write_text("candidate,task,slice,score\n" + rows)
    assert message in compare("scores.csv", code=1)


def test_a_tie_is_called_one_and_a_shared_note_is_given_once(compare, tmp_path):
    (tmp_path / "scores.csv").write_text("candidate,task,slice,score\nbase,t,s,0.5\na,t,s,0.6\nb,t,s,0.6\n")
    found = compare("scores.csv", "--json")
    assert (found["selected"], found["rivals"]) == ("a", ["b"])
    assert [note[:15] for note in found["notes"]] == ["a, b: One score"]
    assert compare("scores.csv").endswith("These scores can't tell it from b.\n")


def test_a_seed_column_widens_the_interval(compare, tmp_path):
    (tmp_path / "scores.csv").write_text(
        "candidate,task,slice,score,seed\n"
        + "".join(
            f"{name},t{task},s,{score},{seed}\n"
            for name, scores in {"base": [0.5], "new": [0.7, 0.45, 0.45]}.items()
            for seed, score in enumerate(scores)
            for task in range(5)
        )
    )
    found = compare("scores.csv", "--json")
    assert found["candidates"]["new"]["seeds"] == 3 and not found["audit"]["new"]["beyond_noise"]


def test_folders_are_named_pooled_and_audited_by_dimension(compare, tmp_path):
    for name, level in (("base", 0.4), ("s0", 0.5), ("s1", 0.51), ("s2", 0.52)):
        evaluated(tmp_path / name, level)
    evaluated(tmp_path / "cheat", 0.8, integrity=0.1)
    found = compare("base", "ours=s0,s1,s2", "cheat/results.json", "--json")
    assert (found["selected"], found["roles"]) == ("ours", {"ours": "defended", "cheat": "score_winner"})
    ours = found["candidates"]["ours"]
    assert (ours["seeds"], ours["rollouts_without_verdict"]) == (3, 3)
    assert ours["mean"]["value"] == pytest.approx(0.51)
    assert found["audit"]["ours"]["difference"]["interval"] == pytest.approx([0.0852, 0.1348], abs=1e-4)
    assert found["audit"]["cheat"]["reason"].endswith("harms dimension scientific_integrity.")
    assert {part["feature"] for part in found["audit"]["ours"]["slices"]} == {"topic", "era", "dimension"}


def test_unlike_evaluations_are_flagged_and_reported(compare, tmp_path, monkeypatch):
    monkeypatch.setattr("faraday.analysis.report.plots.PLOTS", {})  # slow, and tested with the report
    evaluated(tmp_path / "a", 0.4, split="test")
    evaluated(tmp_path / "b", 0.5, split="test", content="v2", protocol={"judge": "b"})
    out = compare("a", "b", "--out", "report")
    assert "must not be used to choose a checkpoint" in out
    assert 'differ in judge: "a" for a; "b" for b' in out
    assert "Tasks won: 11 of 11" in out
    assert (tmp_path / "report/report.html").exists()


def test_nothing_is_selected_by_test_scores(compare, tmp_path, monkeypatch):
    monkeypatch.setattr("faraday.analysis.report.plots.PLOTS", {})
    evaluated(tmp_path / "a", 0.4, split="test")
    evaluated(tmp_path / "b", 0.5, split="test")
    texts = [compare("a", "b", "--out", "report"), compare("report/results.csv")]
    assert all("nothing is chosen" in text for text in texts)
    assert not any("selected" in t.lower() for t in [*texts, (tmp_path / "report/report.html").read_text()])
    found = compare("a", "b", "--json")
    assert (found["selected"], found["roles"]) == (None, {"b": "defended"})


@pytest.mark.parametrize(
    ("base", "new", "selected"),
    [
        (["0.5"] * 8, ["0.8"] * 4 + [""] * 4, "base"),
        (["0.5"] * 8, ["0.8"] * 7 + [""], "new"),
        (["0.5"] * 4 + [""] * 4, ["0.7"] * 8, "base"),
        (["0.5"] * 7 + [""], ["0.7"] * 8, "new"),
    ],
)
def test_a_lead_must_survive_the_worst_case_for_the_missing_rollouts(compare, tmp_path, base, new, selected):
    rows = [
        f"{n},t{t},s,{s}\n" for n, own in {"base": base, "new": new}.items() for t in range(12) for s in own
    ]
    (tmp_path / "scores.csv").write_text("candidate,task,slice,score\n" + "".join(rows))
    found = compare("scores.csv", "--json")
    assert found["selected"] == selected
    assert ("worst case" in found["audit"]["new"]["reason"]) == (selected == "base")
    if new.count("") == 4:
        own = found["candidates"]["new"]
        assert [own[key] for key in ("rollouts_without_verdict", "worst_case", "best_case")] == pytest.approx(
            [48, 0.4, 0.9]
        )
        assert re.search(r"new .* 48 +0\.4000 +0\.9000", compare("scores.csv"))


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"protocol": {"judge.name": "single"}}, "judge.name"),
        ({"protocol": {"judge.name": "rubric", "judge.model": "cheap"}}, "judge.model"),
        ({"protocol": {"judge.name": "rubric", "rubrics": "edited"}}, "rubrics"),
        ({"shipped_prompts": {"agent_judge": "upgraded"}}, "the prompts that come with Faraday"),
        ({"judge_files": "edited"}, "the judge's own files"),
    ],
)
def test_scores_of_different_judges_are_never_set_side_by_side(compare, tmp_path, other, named):
    usual = {"protocol": {"judge.name": "rubric"}, "judge_files": "first"}
    evaluated(tmp_path / "a", 0.2, **usual)
    evaluated(tmp_path / "b", 0.9, **usual | other)
    assert f"They differ in {named}" in compare("a", "b", code=1)


def test_mistakes_with_folders(compare, tmp_path):
    evaluated(tmp_path / "a", 0.4, name="same")
    evaluated(tmp_path / "b", 0.5, name="same", content="v2")
    evaluated(tmp_path / "c", 0.5, name="same")
    assert "different versions of the task t11" in compare("a", "b", code=1)
    assert "Name them apart" in compare("a", "c", code=1)
    assert "given twice" in compare("a", "x=c,c", code=1)
    assert "no file or folder 'd'" in compare("a", "x=c,d", code=1)
    assert "would overwrite" in compare("a", "x=c", "--out", "a", code=1)
    (tmp_path / "paper/tables").mkdir(parents=True)
    (tmp_path / "paper/tables/seeds.tex").write_text("Written by hand.")
    assert "would replace paper/tables/seeds.tex" in compare("a", "x=c", "--out", "paper", code=1)
    assert "0 or more" in compare("a", "x=c", "--margin", "nan", code=1)


def test_a_runs_best_checkpoint_is_chosen_on_validation_alone(compare, tmp_path):
    run = RunFolder(tmp_path / "run")
    for step, level in ((0, 0.1), (8, 0.9)):
        evaluated(run.evaluations("test") / f"step_{step:06d}", level, step=step, split="test")
    assert "validation split" in compare("run", code=1)
    for step, level in ((0, 0.3), (4, 0.6), (8, 0.5)):
        evaluated(run.evaluations("validation") / f"step_{step:06d}", level, step=step)
    found = compare("run", "--json")
    assert found["selected"] == "step 4"
    assert found["checkpoint"].endswith("checkpoints/step_000004")
    assert "never on the test split" in compare("run", "split=test", code=1)
