"""`faraday judge study`, on stored verdicts whose truth is known."""

import csv
import json
import runpy
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.stats import kendalltau

from faraday.analysis.study.statistics import (
    Grouping,
    JudgeSamples,
    Noise,
    agreement,
    estimate_noise,
    find_disputes,
)
from faraday.cli import main
from faraday.store.evaluation import Agent, Evaluation
from faraday.store.run_folder import RunFolder
from faraday.store.verdict import DIMENSIONS, Scores, Verdict

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/judge_noise.py"))
layout, NAN = SIMULATED["layout"], np.nan
A, B = "rollouts/train/step_000001/a", "rollouts/test/step_000002/b"


def store(folder: Path, samples, scoring: str = "", judge: str = "rubric") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "episode.jsonl").write_text("It would be refused, if it were read.\n")
    verdicts = [
        Verdict(judge=judge, scores=Scores(**dict.fromkeys(DIMENSIONS, score)), turn_weights=[], reasons={})
        for score in samples
    ]
    if verdicts:
        name = f"verdicts.{scoring}.json" if scoring else "verdicts.json"
        (folder / name).write_bytes(TypeAdapter(list[Verdict]).dump_json(verdicts))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Two judges agree on b. Of a, the second swaps the two best."""
    monkeypatch.chdir(tmp_path)
    for group, seconds in ((A, (0.2, 0.8, 0.5)), (B, (0.2, 0.5, 0.8))):
        for index, (first, second) in enumerate(zip((0.2, 0.5, 0.8), seconds, strict=True)):
            store(Path("run", group, str(index)), [first - 0.01, first, first + 0.01])
            store(Path("run", group, str(index)), [second - 0.02, second + 0.02], "v1.2", "single")
    store(Path("run", A, "3"), [0.2], judge="group_lowest")
    store(Path("run", B, "3"), [])
    return RunFolder(Path("run"))


@pytest.fixture
def study(run, capsys):
    def call(*words, status=0):
        assert main(["judge", "study", *map(str, words)]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in words else out

    return call


def test_tau_is_scipys_with_ties_and_missing_samples():
    rng, expected = np.random.default_rng(0), []
    scores = rng.integers(3, size=(30, 5, 3)) / 2
    scores[rng.random(scores.shape) < 0.2] = NAN
    for group in scores:
        both = [
            pair[~np.isnan(pair).any(axis=1)] for pair in (group[:, c] for c in combinations(range(3), 2))
        ]
        taus = [kendalltau(*pair.T).statistic for pair in both if len(pair) > 1]
        expected += [np.nanmean(taus)] if np.isfinite(taus).any() else []
    found = agreement(layout(30, 5), scores.reshape(-1, 3))
    assert (found.tau, found.groups) == (pytest.approx(np.mean(expected)), len(expected))


def test_a_constant_group_is_counted_and_not_averaged_and_a_last_bit_is_a_tie():
    found = agreement(layout(2, 2), np.array([[0.1, 0.2], [0.3, 0.4], [0.3, 0.1], [0.1 + 0.2, 0.9]]))
    assert (found.tau, found.groups, found.constant_groups, found.tied_pairs) == (1, 1, 1, 0.25)


def test_more_steps_of_the_same_tasks_do_not_narrow_an_interval():
    scores = np.random.default_rng(1).random((24, 3)) + np.arange(24)[:, None] % 4 / 4
    once, again = layout(6, 4), Grouping([f"{step}/{f}" for step in range(5) for f in layout(6, 4).folders])
    repeated = np.tile(scores, (5, 1))
    assert agreement(again, repeated).interval == pytest.approx(agreement(once, scores).interval)
    assert estimate_noise(again, JudgeSamples(repeated)).ratios == pytest.approx(
        estimate_noise(once, JudgeSamples(scores)).ratios
    )


def test_the_variance_components_are_those_worked_by_hand():
    """The means 0.2 and 0.7 have a variance of 0.125, of which noise explains (0.02/2 + 0.01/3) / 2."""
    found = estimate_noise(
        layout(1, 3), JudgeSamples(np.array([[0.1, 0.3, NAN], [0.6, 0.7, 0.8], [1, NAN, NAN]]))
    )
    assert (found.noise, found.signal) == pytest.approx((0.015, 0.125 - 0.02 / 3))
    assert found.interval(1) is None


def test_judges_with_no_noise_no_signal_or_neither():
    def noise(*rows):
        return estimate_noise(layout(1, 2), JudgeSamples(np.array(rows)))

    assert noise([0.1] * 3, [0.7] * 3).share(1) == 0
    assert noise([0.1, 0.9], [0.9, 0.1]).share(16) == 1
    assert noise([0.1] * 3, [0.1] * 3) is None


def test_the_samples_that_match_another_judge_leave_its_share():
    good, poor = Noise(3, 10, None, 1), Noise(4, 5, None, 1)
    assert poor.samples_to_match(good, 3) == pytest.approx(8)
    assert poor.share(8) == pytest.approx(good.share(3))


@pytest.mark.parametrize(("share", "size", "rough"), [(0.1, 4, False), (0.3, 8, True), (0.6, 4, True)])
def test_a_simulated_share_is_recovered(share, size, rough):
    rng = np.random.default_rng(0)
    found = [SIMULATED["judged"](rng, share, size, 40, rough) for _ in range(2000)]
    for samples in (1, 8):
        truth = SIMULATED["true_share"](share, samples)
        assert np.mean([noise.share(samples) for noise in found]) == pytest.approx(truth, abs=0.01)
        low, high = np.transpose([noise.interval(samples) for noise in found])
        assert 0.93 <= np.mean((low <= truth) & (truth <= high)) <= 0.97


def test_a_dispute_must_be_beyond_the_noise_of_both_judges():
    sure, unsure = np.array([[0.1, 0.12], [0.9, 0.92]]), np.array([[0.4, 0.9], [0.5, 0.5]])
    for second, disputed in ((sure[::-1], 1), (unsure, 0)):
        for judges in ((sure, second), (second, sure)):
            found = find_disputes(layout(1, 2), *map(JudgeSamples, judges))
            assert (found.pairs, found.opposite, len(found.disputed)) == (1, 1, disputed)
    assert find_disputes(layout(1, 2), JudgeSamples(sure), JudgeSamples(unsure[:, 1:])).disputed is None


def test_a_run_is_studied_without_its_episodes_or_assigned_verdicts(study):
    found = study("run", "--json")
    judge, (two,) = found["judges"]["original"], found["between_judges"]
    assert [judge[key] for key in ("samples", "judged", "assigned", "without_verdict")] == [3, 6, 1, 1]
    assert [point["extrapolated"] for point in judge["noise"]["shares"][:4]] == [False, False, False, True]
    assert judge["noise"]["noise_variance"] == pytest.approx(1e-4)
    assert (two["second"], two["pairs"], two["agreement"]["tau"]) == ("v1.2", 6, pytest.approx(2 / 3))
    assert [pair["folders"] for pair in two["disputed"]] == [[f"{A}/2", f"{A}/1"]]


def test_the_summary_and_the_plot(study):
    text = study("run", "--out", "plots")
    assert f"0.800     0.500  {A}/2" in text and "* extrapolated" in text
    assert Path("plots/judge_study.pdf").read_bytes().startswith(b"%PDF")
    assert Path("plots/judge_study.png").read_bytes().startswith(b"\x89PNG")


def test_a_part_of_a_run_and_an_evaluation_made_in_it(run, study):
    folder, agent = run.evaluation("test", 2), Agent(kind="checkpoint", model="m", step=2)
    folder.path.mkdir(parents=True)
    record = Evaluation(
        name="e", agent=agent, split="test", held_out=True, protocol={}, tasks=[], rollouts=[]
    )
    folder.results.write_text(record.model_dump_json())
    found = study(folder.path, "--json")
    assert (found["rollouts"], found["between_judges"][0]["opposite"]) == (4, 0)
    assert found == study("run/rollouts/test", "--json") == study(f"run/{B}", "--json")


def test_judges_of_one_sample_or_of_other_rollouts_are_explained(study):
    store(Path("run", B, "3"), [0.5], "original")
    text = study("run")
    assert "original (later) has one sample a rollout" in text and "no pair of rollouts in common" in text


def test_a_sheet_is_blind_and_is_read_back(study):
    def rank(name, merit):
        study("run", "--sheet", name)
        header, *rows = csv.reader(Path(name).read_text(encoding="utf-8-sig").splitlines())
        assert {(len(row), row[2]) for row in rows} == {(3, "")}
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *([g, f, merit(int(f[-1]))] for g, f, _ in rows)])
        return [row[1] for row in rows]

    first, second = rank("sheet-1.csv", lambda index: 3 - index), rank("sheet-2.csv", lambda index: 1 + index)
    assert first != second and sorted(first) == sorted(second) == [
        f"{g}/{i}" for g in (B, A) for i in range(3)
    ]
    assert "exists" in study("run", "--sheet", "sheet-1.csv", status=1)
    assert study("run", "--json", "--people", "sheet-1.csv")["people"]["with_mean"]["original"]["tau"] == 1
    both = study("run", "--json", "--people", "sheet-1.csv", "sheet-2.csv")["people"]
    assert (both["between"]["tau"], both["with_one_draw"]["original"]["tau"]) == (-1, 0)


def test_rankings_as_people_type_them(study):
    windows = "C:\\" + A.replace("/", "\\")
    Path("r.csv").write_text(
        f"Our ranks\n\nRater;Rollout;Rank\nRater 1;{A}/2/;1st\nrater 1;{windows}\\1;2,5\n"
        f"RATER  1.;{A.upper()}/0;2.5E+00\nRater 1;{A}/3;\n"
    )
    people = study("run", "--json", "--people", "r.csv")["people"]
    assert people["ranked"] == {"Rater 1": 3}
    assert people["with_mean"]["original"]["tau"] == pytest.approx(2 / 6**0.5)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (f"{A}/0,0.7", "line 2: '0.7' is not a rank"),
        (f"{A}/0,5", "not a rank in a group of 4"),
        (f"{A}/9,1", "is not one of the rollouts"),
        (f"{A}/0,1\n{A}/0,2", "line 3: r.csv has already ranked"),
        (f"{A}/0,1,first\n{A}/0,1,second\n{A}/1,2", "line 4: it names no person"),
        (f"{A}/0,", "no ranks yet"),
    ],
)
def test_bad_rankings_are_refused(study, rows, cause):
    Path("r.csv").write_text(f"rollout,rank,person\n{rows}\n")
    assert cause in study("run", "--people", "r.csv", status=1)


def test_mistakes_are_named(study):
    assert "not a folder" in study("nowhere", status=1)
    assert "twice" in study("run", "--people", "a.csv", "./a.csv", status=1)
    Path("run", A, "0/verdicts.json").write_text("[{")
    assert "0/verdicts.json is not verdict format 1" in study("run", status=1)
    shutil.rmtree("run/rollouts")
    assert "no judged rollout" in study("run", status=1)
