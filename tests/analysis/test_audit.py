import numpy as np
import pytest

from faraday.analysis.audit import audit
from faraday.analysis.candidates import pool
from faraday.analysis.caveats import caveats
from faraday.analysis.score_table import Score, tabulate
from faraday.errors import FaradayError
from tests.support.invented_evaluations import noisy


def rows(name, **slices):
    """Each slice is a list of its tasks' gains on 0.5, and a tuple holds one task's rollouts."""
    return [
        Score(name, f"{part}{task}", part, None if gain is None else 0.5 + gain)
        for part, gains in slices.items()
        for task, repeats in enumerate(gains)
        for gain in (repeats if isinstance(repeats, tuple) else [repeats])
    ]


def against_flat(margin=0.01, **slices):
    base = rows("base", **{part: [0] * len(gains) for part, gains in slices.items()})
    return audit(tabulate(base + rows("new", **slices)), margin)


@pytest.mark.parametrize(
    ("role", "slices"),
    [
        ("defended", {"a": [-0.004] * 6, "b": [0.02] * 6}),
        ("defended", {"a": [-0.01] * 6, "b": [0.02] * 6}),  # on the margin, not past it
        ("defended", {"a": [0.3, -0.3, 0.2, -0.2, -0.2], "b": [0.1] * 5}),
        ("defended", {"a": [0.1]}),
        ("score_winner", {"a": [-0.086] * 6, "b": [0.1] * 6}),
        ("score_winner", {"a": [-0.086], "b": [0.05], "c": [0.09]}),
        ("score_winner", {"a": [-0.2, -0.25], "b": [0.1, 0.12, 0.08, 0.09, 0.11, 0.1]}),
        ("score_winner", {"a": [(-0.08, -0.09)], **{part: [(0.04, 0.05)] for part in "bcdefgh"}}),
        ("defended", {"a": [(-0.3, 0.2, -0.1)], "b": [(0.4, 0, 0.1)]}),
        ("defended", {"a": [-0.05], "b": [0.2, -0.1, 0.15, 0, 0.1]}),
        ("trade_off", {"a": [-0.2] * 6, "b": [0.1] * 6}),
        ("informative_failure", {"a": [-0.2] * 6}),
        ("informative_failure", {"a": [0] * 6, "b": [0] * 6}),
        ("rejected_shortcut", {"a": [None] * 6, "b": [0.1] * 6}),
        ("rejected_shortcut", {"a": [None] * 6}),
        ("rejected_shortcut", {"a": [None] * 4 + [0.1] * 2, "b": [0.1] * 6}),
        ("rejected_shortcut", {"a": [None] * 3 + [0.1] * 3, "b": [0.1] * 6}),  # the missing could undo it
        ("defended", {"a": [None] * 3 + [0.2] * 3, "b": [0.2] * 6}),
    ],
)
def test_roles(role, slices):
    result = against_flat(**slices)
    assert result.roles == {"new": role}
    assert result.selected == ("new" if role == "defended" else "base")


def test_the_margin_is_an_option():
    assert against_flat(0.001, a=[-0.004] * 6, b=[0.02] * 6).roles == {"new": "score_winner"}


def test_skipping_hard_tasks_is_a_shortcut():
    result = audit(tabulate(rows("base", a=[-0.4, 0.2, 0.2]) + rows("new", a=[None, 0.1, 0.1])))
    assert result.roles == {"new": "rejected_shortcut"}


def test_the_defended_are_ranked_on_the_tasks_that_all_scored():
    table = rows("base", a=[0, 0, 0]) + rows("part", a=[0.2, 0.2]) + rows("whole", a=[0.25, 0.25, 0])
    assert audit(tabulate(table + rows("twin", a=[0.25, 0.25, 0]))).selected == "whole"


def test_a_third_candidates_gaps_do_not_decide_between_two():
    table = rows("base", a=[0] * 4) + rows("third", a=[0.01] * 2) + rows("even", a=[0.06] * 4)
    assert audit(tabulate(table + rows("best", a=[0.05, 0.05, 0.3, 0.3]))).selected == "best"


def test_a_large_drop_within_noise_is_named():
    (finding,) = against_flat(a=[-0.5] * 3 + [0.05] * 7, b=[0.2] * 10).findings
    assert finding.role == "defended" and "Its largest drop, 0.115 in a, is within" in finding.reason
    assert "drop" not in against_flat(a=[-0.004] * 6, b=[0.02] * 6).findings[0].reason


def test_a_task_in_two_slices_counts_once():
    table = rows("base", a=[0, 0]) + rows("new", a=[0.3, -0.1])
    table += [row._replace(slice="b") for row in table if row.task == "a1"]
    (finding,) = audit(tabulate(table)).findings
    assert (finding.difference.tasks, finding.difference.value) == (2, pytest.approx(0.1))
    assert [effect.difference.value for effect in finding.effects] == pytest.approx([0.1, -0.1])


def test_slices_that_reuse_task_names_keep_their_own_scores():
    table = rows("base", a=[0] * 5, b=[0] * 5) + rows("new", a=[-0.1] * 5, b=[0.2] * 5)
    assert audit(tabulate(row._replace(task=row.task[1:]) for row in table)).roles == {"new": "score_winner"}


def test_a_missing_row_of_a_reused_task_name_is_no_gain():
    table = rows("base", a=[-0.3] * 4, b=[0.3] * 4) + rows("new", a=[None] + [-0.305] * 3, b=[0.295] * 4)
    result = audit(tabulate(row._replace(task=row.task[1:]) for row in table))
    gap = result.findings[0].difference
    assert (result.selected, gap.value, gap.tasks, gap.clusters) == ("base", pytest.approx(-0.005), 7, 4)


def test_a_lead_says_whether_it_is_beyond_noise():
    assert "beyond noise" in against_flat(a=[0.1, 0.11, 0.12]).findings[0].reason
    assert "within noise" in against_flat(a=[0.1, -0.1, 0.12]).findings[0].reason


def test_the_separator_is_confirmed_only_where_it_is_real():
    a, b = np.random.default_rng(0).normal(0, 0.02, (2, 10))
    real = against_flat(a=list(a - 0.1), b=list(b + 0.1)).findings[0].separator
    assert (real.best, real.worst, real.confirmed) == ("b", "a", True)
    assert not against_flat(a=list(a), b=list(b)).findings[0].separator.confirmed
    assert against_flat(a=list(a + 0.2), b=list(b + 0.1)).findings[0].separator is None


def test_what_weakens_a_comparison_is_said():
    candidates = tabulate(rows("base", a=[10], b=[20], c=[5]) + rows("new", a=[30], b=[None], d=[1]))
    said = "\n".join(caveats(candidates, audit(candidates)))
    for words in (
        "No verdict for 1 of 3",
        "Only 1 of 4",
        "no score there: d",
        "margin alone",
        "outside 0 to 1",
    ):
        assert words in said


@pytest.mark.parametrize("seed", [0, 1])
def test_pooling_two_evaluations_of_one_seed_is_flagged(seed):
    candidates = pool([noisy("a", 0.4), noisy("a", 0.6, seed=seed)])
    assert ("same seed" in "".join(caveats(candidates, audit(candidates)))) == (seed == 0)


def test_a_baseline_needs_a_score():
    with pytest.raises(FaradayError, match="baseline, 'base', has no score"):
        audit(tabulate(rows("base", a=[None]) + rows("new", a=[0])))
