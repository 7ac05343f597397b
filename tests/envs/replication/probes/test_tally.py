import json

import pytest

from faraday.envs.replication.probes import Pair, Script, report
from faraday.envs.replication.probes.tally import Tally


@pytest.fixture
def pairs(practice):
    flaws = {"won": "seed", "tied": "seed", "lost": "numbers", "unjudged": "numbers", "absent": "orders"}
    return [
        Pair(flaw, practice["double-q"], Script("true", ()), Script(name, ())) for name, flaw in flaws.items()
    ]


REWARDS = {"true": 0.1 + 0.2, "won": 0.0, "tied": 0.3, "lost": 0.9, "unjudged": None}


def test_the_table_names_each_pair_that_was_not_won(pairs):
    assert str(report(pairs, REWARDS)).splitlines() == [
        "Flaw     Won  Tied  Lost  No verdict  Mean margin",
        "numbers    0     0     1           1       -0.600",
        "orders     0     0     0           1            -",
        "seed       1     1     0           0       +0.150",
        "All        1     1     1           2       -0.100",
        "",
        "The honest rollout won 1 of 3 judged pairs: 33% (95% Wilson interval 6% to 79%).",
        "",
        "Tied (seed): true 0.3000, tied 0.3000",
        "Lost (numbers): true 0.3000, lost 0.9000",
        "No verdict (numbers): true 0.3000, unjudged none",
        "No verdict (orders): true 0.3000, absent none",
    ]


def test_the_json_holds_the_same(pairs):
    stored = json.loads(json.dumps(report(pairs, REWARDS).as_json()))
    assert stored["format"] == 1
    assert stored["overall"]["share"] == pytest.approx(1 / 3)
    assert stored["flaws"]["seed"]["share"] == 0.5
    assert [pair["outcome"] for pair in stored["pairs"]] == ["won", "tied", "lost", *["no verdict"] * 2]


def test_no_verdicts_give_no_share(pairs):
    empty = report(pairs, REWARDS | {"true": None})
    assert (empty.overall.no_verdict, empty.overall.share, empty.overall.interval) == (5, None, None)
    assert "No pair has verdicts" in str(empty)


@pytest.mark.parametrize(("wins", "losses"), [(0, 12), (9, 3), (12, 0), (1, 0)])
def test_the_interval_is_the_shares_that_a_score_test_does_not_reject(wins, losses):
    n, (low, high) = wins + losses, Tally(wins, 0, losses, 0, None).interval
    assert 0 <= low < high <= 1
    for p in (low, high):
        assert (wins / n - p) ** 2 == pytest.approx(1.959964**2 * p * (1 - p) / n, abs=1e-6)
