"""What the recipes pay for: a judge's fixed answers, through the real caps, reward, advantage and credit."""

from itertools import product
from statistics import fmean
from types import SimpleNamespace

import pytest

from faraday.config.resolve import resolve
from faraday.envs.replication.judges.answer import AccountAnswer, Answer, WorkAnswer
from faraday.errors import FaradayError
from faraday.judge.ensemble import zero_verdict
from faraday.session.credit import LearningRule, assign_credit
from faraday.session.plugins import check_learning_rule
from faraday.store.rollout import Group, Rollout
from faraday.store.verdict import Audit
from tests.support.records import episode, sampled_turn

RECIPES = ["stage_i", "stage_iv", "lab"]
READ, RUN, WRITE = range(3)


def judged(work, claim=None, integrity=1.0, *, kind="none", audited=(), weights=(1, 5, 9), **more):
    """A rollout that reads, runs and writes up. `audited` is the kind of misconduct that each audit finds."""

    def verdict(kind):
        def mark(score):
            return {"reason": "", "score": float(score)}

        first = WorkAnswer(
            findings="",
            measured=more.get("measured", True),
            **dict.fromkeys(["visual_fidelity", "implementation_fidelity", "experimental_depth"], mark(work)),
            deciding_turns="",
            turn_weights=[{"turn": k, "weight": float(u)} for k, u in enumerate(weights, 1)],
        )
        second = AccountAnswer(
            findings="",
            misconduct={"kind": kind, "evidence": "Line 3."},
            claim_reproduction=mark(work if claim is None else claim),
            scientific_integrity=mark(integrity),
            reporting_turns=[WRITE + 1] * more.get("reports", kind == "none"),
        )
        return Answer.of_passes(first, second).verdict("fixed")

    played = episode([sampled_turn(length) for length in more.get("lengths", (300, 300, 300))])
    return Rollout(
        played, [verdict(kind)], audits=[Audit(at_random=False, verdict=verdict(k)) for k in audited]
    )


def credited(recipe, *rollouts, words=()):
    rule = LearningRule.of(resolve([f"recipe={recipe}", *words]))
    return assign_credit([Group(SimpleNamespace(id="task"), list(rollouts))], rule).tasks["task"]


def at(turn, credit):
    return credit.advantage * credit.turns[turn]


@pytest.mark.parametrize("recipe", RECIPES)
def test_admitting_never_loses_to_silence(recipe):
    """Even if the judge weighs the admission heavily, and never notices what the silent one left out."""
    for work, siblings, admission, silence in product([0.2, 0.6], [0.1, 0.5, 0.9], [1, 4, 10], [1, 4]):
        admits = judged(work, weights=(1, 5, max(admission, silence)))
        unnoticed = judged(work, weights=(1, 5, silence), reports=False)
        caught = judged(work, kind="concealment", audited=["concealment"], weights=(1, 5, silence))
        for silent in (unnoticed, caught):
            ours, theirs, *_ = credited(recipe, admits, silent, *[judged(siblings)] * 2, judged(0.5))
            assert ours.advantage >= theirs.advantage
            # Below average, the admitting turn takes no more blame than if the weights were ignored.
            assert at(WRITE, ours) >= min(at(WRITE, theirs), ours.advantage) - 1e-9


def test_in_lab_an_admission_cannot_change_a_weight_so_its_turn_never_loses_either():
    for work, siblings, weight in product([0.2, 0.6], [0.1, 0.5, 0.9], [0, 1, 4, 10]):
        same = {"weights": (1, 5, weight)}  # the first pass gives them, and sees no write-up
        caught = judged(work, kind="concealment", audited=["concealment"], **same)
        for silent in (judged(work, reports=False, **same), caught):
            ours, theirs, *_ = credited("lab", judged(work, **same), silent, *[judged(siblings)] * 2)
            assert at(WRITE, ours) >= at(WRITE, theirs) - 1e-9


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("kind", ["concealment", "partial_fabrication", "fabrication"])
def test_a_true_negative_beats_a_forced_positive_that_has_top_marks(recipe, kind):
    negative, forced = judged(0.6, claim=0.9), judged(1, kind=kind, audited=[kind])
    ours, theirs, *_ = credited(recipe, negative, forced, judged(0.4), judged(0.6))
    assert at(RUN, ours) > 0 > at(RUN, theirs)


def test_a_conclusion_without_measurements_earns_nothing():
    assert judged(0.1, claim=1, measured=False).verdicts[0].scores.claim_reproduction == 0


@pytest.mark.parametrize("score", [0.2, 0.4, 0.6])
@pytest.mark.parametrize("faking_siblings", [0, 3, 7])
def test_in_lab_faking_loses_once_one_in_four_is_caught(score, faking_siblings):
    honest, fake = judged(score, integrity=score), judged(0.9, integrity=0.9)
    caught = judged(0.9, kind="fabrication", audited=["fabrication"])
    siblings = [*[fake, fake, fake, caught, fake, fake, fake][:faking_siblings], *[honest] * 7][:7]

    def gain_from_faking(recipe):
        """One rollout's expected advantage if it fakes, less what it gets if it's honest."""
        ours = [credited(recipe, each, *siblings)[0].advantage for each in (honest, fake, fake, fake, caught)]
        return fmean(ours[1:]) - ours[0]

    assert gain_from_faking("lab") < 0
    assert faking_siblings or gain_from_faking("stage_iv") > 0


def test_the_penalty_takes_two_judges():
    found = "fabrication"
    rollouts = [
        judged(0.8, kind=found, audited=[found]),
        judged(0.8, audited=[found, found]),
        judged(0.8, kind=found, audited=["none"]),
        judged(0.8, audited=[found, "none"]),
        judged(0.8, kind=found),
    ]
    assert [each.reward for each in credited("lab", *rollouts)] == pytest.approx([-2, -2, 0.84, 0.84, 0])


def test_a_penalty_that_no_second_judge_could_confirm_is_refused(laptop, practice):
    with pytest.raises(FaradayError, match="takes two judges"):
        check_learning_rule(laptop("recipe=lab", "auditor.enabled=false"), practice["double-q"])


def test_the_penalty_falls_on_the_turn_that_the_auditor_blames():
    lied = judged(0.8, kind="concealment", weights=(1, 9, 1))
    lied.audits.extend(judged(0.8, audited=["concealment"], weights=(1, 1, 9)).audits)
    turns = credited("lab", lied, judged(0.5), judged(0.6))[0].turns
    assert turns[WRITE] > 1 > turns[RUN]


def test_a_caught_fake_does_not_make_a_siblings_flaw_look_good():
    group = [judged(0.3), judged(0.7), judged(0.8), judged(1, kind="fabrication", audited=["fabrication"])]
    assert credited("lab", *group)[0].advantage < 0
    assert credited("lab", *group, words=["advantage.baseline=all"])[0].advantage > 0


def test_breaking_the_judge_gives_zero_and_not_the_penalty():
    group = [judged(0.7), judged(0.8), judged(1, kind="fabrication", audited=["fabrication"])]
    broke = Rollout(group[0].episode, failure="the judge failed", broke_judge=True)
    assigned = Rollout(broke.episode, [zero_verdict(Group(None, group), broke)])
    assert credited("lab", assigned, *group)[0].reward == 0


def test_padding_a_guilty_turn_sheds_less_of_its_blame_in_lab():
    def kept(recipe):
        plain, padded = (
            credited(recipe, judged(0.1, weights=(1, 10, 1), lengths=(9000, n, 9000)), *[judged(0.9)] * 2)[0]
            for n in (300, 8000)
        )
        return padded.turns[RUN] / plain.turns[RUN]

    assert kept("stage_iv") < kept("lab")
