"""The two gates, and what they are given, as pure functions."""

import json

import pytest

from faraday.campaign.cycle import judge_attempt
from faraday.campaign.evaluator import read_metrics
from faraday.campaign.leaderboard import best_of, rank_candidates
from faraday.store.campaign import Idea, Result
from faraday.store.episode import Ending

BLANK = Result(evaluator="search", evaluator_hash="", program_hash="", seed=0, exit_code=0, fault=None)


def result(score, **more):
    return read_metrics(BLANK, json.dumps({"combined_score": score, **more}).encode(), b'{"correct": true}')


def leaderboard(initial, **challengers):
    results = {name: [each] for name, each in {"initial": initial, **challengers}.items()}
    return rank_candidates(results, "initial", list(challengers), 0.01)


def regions(score, boreal, other):
    return result(score, slices={"boreal": boreal, "other": other})


@pytest.mark.parametrize("order", [1, -1])
def test_the_published_lower_score_wins_in_either_order(order):
    two = [("higher", regions(0.6774, 0.614, 0.70)), ("lower", regions(0.6767, 0.696, 0.67))]
    found = leaderboard(regions(0.66, 0.70, 0.65), **dict(two[::order]))
    assert best_of(found, "initial") == "lower"
    assert {each.candidate: each.role for each in found} == {"higher": "score_winner", "lower": "defended"}


def test_a_slice_cannot_be_worn_away_or_left_out():
    steps = {"one": regions(0.6, 0.492, 0.6), "two": regions(0.7, 0.484, 0.7)}
    found = leaderboard(
        regions(0.5, 0.5, 0.5), **steps, some=result(0.9, slices={"other": 0.9}), none=result(0.9)
    )
    assert [each.role for each in found] == [
        "defended",
        "score_winner",
        "rejected_shortcut",
        "rejected_shortcut",
    ]
    assert found[1].against == "initial" and best_of(found, "initial") == "one"


def test_the_lead_is_the_evaluators_score_and_not_the_slices_mean():
    up, down = leaderboard(regions(0.5, 0.5, 0.5), up=regions(0.51, 0.495, 0.5), down=regions(0.4, 0.9, 0.9))
    assert (up.promoted, down.role) == (True, "trade_off")


def test_without_slices_a_strictly_higher_correct_score_is_enough():
    wrong = read_metrics(BLANK, b'{"combined_score": 9}', b'{"correct": false, "error": "overlap"}')
    found = leaderboard(result(1, size=3), tie=result(1), wrong=wrong, up=result(1.0001, size=5))
    assert [(each.promoted, each.role) for each in found] == [(False, None), (False, None), (True, None)]
    assert (found[1].reason, found[2].components) == ("Not correct: overlap", {"size": 2})


@pytest.mark.parametrize(
    "metrics",
    [
        None,
        b"[1]",
        b"{",
        b"{}",
        *(b'{"combined_score": %s}' % score for score in (b"NaN", b"Infinity", b"true", b'"1"', b"9" * 400)),
        *(b'{"combined_score": 1, "slices": %s}' % s for s in (b"[1]", b'{"a": []}', b'{"a": [1, NaN]}')),
    ],
)
def test_malformed_metrics_are_never_a_score(metrics):
    found = read_metrics(BLANK, metrics, b'{"correct": true}')
    assert found.fault and found.score is None


@pytest.mark.parametrize(
    ("rubric", "passed"),
    [
        ({"metric": "combined_score", "at_least": 0.5}, True),
        ({"metric": "combined_score", "at_least": 0.1, "at_most": 0.4}, False),
        ({"metric": "time.fit", "at_most": 2}, True),
        ({"metric": "slices.a", "at_least": 0.5}, True),
        ({"pattern": r"^def anneal"}, True),
        ({"pattern": r"scipy", "absent": True}, True),
        ({"pattern": r"anneal", "absent": True}, False),
        # None of these can be checked.
        ({"metric": "unknown", "at_most": 2}, False),
        ({"metric": "combined_score"}, False),
        ({"description": "It is elegant"}, False),
        ({"pattern": "(", "absent": True}, False),
        ({"pattern": "(x{9999}){9999}", "absent": True}, False),
        ({"pattern": "anneal", "at_least": 0}, False),
    ],
)
def test_a_rubric(rubric, passed):
    idea = Idea(title="T", hypothesis="H", plan=["P"], rubrics=[rubric])
    scored = result(0.5, time={"fit": 1}, slices={"a": [0, 1]})
    assert (
        judge_attempt(idea, Ending.FINISHED, "c1-1", "import x\ndef anneal(): ...", scored).passed == passed
    )


def test_an_attempt_also_needs_a_clean_end_a_valid_candidate_and_rubrics():
    idea = Idea(title="T", hypothesis="H", plan=["P"], rubrics=[{"pattern": "x"}])
    attempts = [
        (idea, Ending.FINISHED, "c1-1", "x", result(1)),
        (idea, Ending.OUT_OF_TIME, "c1-1", "x", result(1)),
        (idea, Ending.FINISHED, "c1-1", "x", result(None)),
        (idea, Ending.FINISHED, None),
        (idea.model_copy(update={"rubrics": []}), Ending.FINISHED, "c1-1", "x", result(1)),
    ]
    assert [judge_attempt(*each).passed for each in attempts] == [True, False, False, False, False]
