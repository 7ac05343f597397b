"""Reports, comparisons and studies of a user's environment."""

import csv
import json
import re

import pytest

from faraday.analysis.audit import audit
from faraday.analysis.candidates import pool
from faraday.analysis.comparison import comparison_text
from faraday.analysis.report import foreign_files, publish, write_report
from faraday.analysis.score_table import read_candidates
from faraday.analysis.study.findings import study
from faraday.analysis.study.stored import read_run_verdicts
from faraday.store.evaluation import EvaluationFolder
from tests.support.invented_evaluations import in_own_env
from tests.support.invented_run import REPLICATION_WORDS, InventedEnvRun


def text_of(page):
    return re.sub(r"<[^>]*>", " ", page.read_text())


def compared(candidates):
    return comparison_text(candidates, audit(candidates))


def test_a_report_has_the_named_scores_and_facets_and_nothing_of_replication(tmp_path):
    folder = EvaluationFolder(tmp_path)
    printed = publish(folder, in_own_env("mine", 0.9))
    page = text_of(tmp_path / "report.html")
    assert (
        re.search(r"\n  correct +0\.[89]\d+ ±.*\n  is brief +0\.500", printed) and "12 tasks, in" in printed
    )
    assert "Named scores" in page and "level: hard" in page and "sums.py" in page
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert rows[2].items() >= {"task": "sum-1", "facet.level": "hard", "score.is_brief": "0.5"}.items()
    assert not REPLICATION_WORDS.search(" ".join([printed, page, *rows[0]]))
    summary = json.loads(folder.results.read_text())["summary"]
    assert summary["by_score"]["is_brief"] == 0.5 and list(summary["by_facet"]["score"]) == ["easy", "hard"]
    assert foreign_files(tmp_path) == []


@pytest.mark.parametrize(("cluster_size", "facets"), [(1, ("level", "score")), (3, ())])
def test_a_comparison_reads_the_same_from_its_csv_file(tmp_path, cluster_size, facets):
    levels = {"base": 0.3, "tuned": 0.8}
    candidates = pool(in_own_env(*each, cluster_size=cluster_size, facets=facets) for each in levels.items())
    page = write_report(tmp_path, candidates, audit(candidates))
    text = compared(candidates)
    assert "Selected: tuned" in text and re.search(r"score correct .* helps", text)
    assert ("clusters" in text) == (cluster_size > 1) and ("level hard" in text) == bool(facets)
    assert not REPLICATION_WORDS.search(text + text_of(page))

    file = tmp_path / "results.csv"
    for saved in (file.read_text(), "\ufeff" + file.read_text().replace(",", ";")):
        file.write_text(saved)
        assert sorted(compared(read_candidates([file])).splitlines()) == sorted(text.splitlines())


def test_a_study_keeps_a_further_group_of_a_task_apart(tmp_path):
    run = InventedEnvRun(tmp_path / "run")
    run.folder.add_collect_key(1, "retry")
    run.folder.add_collect_key(1, "again")
    for number in range(12):
        run.rollout(1, "sum-5", number, [number / 12])
    stored = read_run_verdicts(run.path)
    indexes = [
        {int(f.rpartition("/")[2]) for f in stored.grouping.folders[rows]} for rows in stored.grouping.rows
    ]
    assert indexes == [set(range(first, first + 4)) for first in (0, 4, 8)]
    assert any("uses_model" in note for note in study(stored, {}).notes)
