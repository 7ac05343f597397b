"""A user's reward, advantage and loss, from the command line's words to the trainer's input."""

import math
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from faraday import shipped
from faraday.algorithm import LossBatch
from faraday.algorithm.gradient import loss_gradient
from faraday.config.identity import changed_keys
from faraday.config.resolve import read_settings, resolve, to_yaml
from faraday.config.user_code import loaded_code
from faraday.errors import FaradayError
from faraday.judge.ensemble import zero_verdict
from faraday.session.credit import LearningRule, assign_credit
from faraday.session.plugins import store_code
from faraday.session.preflight import check_training
from faraday.store.rollout import Group
from faraday.store.run_folder import RunFolder
from tests.support.records import rollout

EXAMPLE = shipped.ROOT / "examples/own_algorithm.py"


@pytest.fixture
def own(laptop, tmp_path):
    """Settings in which `section` is the function f of this source."""

    def own(section, source, *words):
        (tmp_path / "mine.py").write_text(source)
        return laptop(f"{section}={tmp_path}/mine.py:f", *words)

    return own


@pytest.fixture
def assign(practice):
    task = next(iter(practice.values()))
    return lambda settings, *rollouts: assign_credit([Group(task, list(rollouts))], LearningRule.of(settings))


def test_the_example_penalises_length_and_centres_without_scaling(laptop, assign):
    words = [f"reward={EXAMPLE}:length_penalised", "reward.per_thousand_tokens=1", f"loss={EXAMPLE}:gspo"]
    settings = laptop(*words, f"advantage={EXAMPLE}:dr_grpo")
    check_training(settings)
    credited = assign(settings, rollout(0.5, [100]), rollout(None), rollout(0.5, [400]), rollout(0.9, [200]))
    assert [s.advantages[0] for s in credited.sequences] == pytest.approx([0, -0.3, 0.3])
    ((first, unjudged, *others),) = credited.tasks.values()
    assert unjudged is None
    assert [each.reward for each in (first, *others)] == pytest.approx([0.4, 0.1, 0.7])
    assert credited.metrics["reward/trained"] == pytest.approx(0.4)


def test_breaking_the_judge_gains_nothing_from_a_reward(laptop, assign):
    settings = laptop(f"reward={EXAMPLE}:length_penalised", "reward.per_thousand_tokens=1")
    siblings, short = [rollout(0.5, [400]), rollout(0.9, [300])], rollout(None, [1])
    broke = replace(short, verdicts=[zero_verdict(Group(None, siblings), short)])
    (credits,) = assign(settings, *siblings, broke).tasks.values()
    assert [each.reward for each in credits] == pytest.approx([0.1, 0.6, -0.001])
    siblings[0] = rollout(0.5, [900])
    (credits,) = assign(settings, *siblings, broke).tasks.values()
    assert [each.reward for each in credits] == pytest.approx([-0.4, 0.6, -0.4])


def test_an_advantage_is_a_number_or_by_turn_or_by_token(own, assign):
    settings = own("advantage", "import numpy\ndef f(group): return [2, (3, -1), numpy.arange(4.0)]")
    group = [rollout(0.5, [1, 3], weights=[[1, 0]])] * 3
    sequences, _, tasks = assign(settings, *group)
    assert [list(s.advantages) for s in sequences] == [[8, 0, 0, 0], [3, -1, -1, -1], [0, 1, 2, 3]]
    (credits,) = tasks.values()
    by_turn = [each.advantage * credit for each in credits for credit in each.turns]
    assert by_turn == pytest.approx([8, 0, 3, -1, 0, 2])


def test_a_function_has_its_own_typed_settings_and_not_the_recipes(own, tmp_path):
    source = """
from __future__ import annotations
import math
from pathlib import Path
from typing import Literal
def f(batch: Unknown, clip_low=0.01, *, top: float = math.inf, pair: tuple[int, int] = (1, 2),
      kind: Literal["A", 2] = "A", table: Path | None = None, on: bool):
    return clip_low, top, pair, kind, table, on
"""
    settings = own("loss", source, "loss.pair=[3,0]", "loss.kind=2", "loss.on=no", "loss.table=/t")
    (stored := tmp_path / "stored.yaml").write_text(to_yaml(settings))
    assert read_settings(stored) == settings
    assert read_settings(stored).loss.function(None) == (0.01, math.inf, (3, 0), 2, Path("/t"), False)
    changed = resolve([f"recipe={stored}", "loss.top=2"])
    assert changed_keys(settings, changed) == ["loss.top"]
    assert resolve([f"recipe={stored}", "loss=grpo"]).loss == resolve(["recipe=stage_iv"]).loss


def test_each_setting_of_a_function_makes_another_run(own):
    first, second = (own("reward", "def f(r, price=0): pass", f"reward.price={n}") for n in (1, 2))
    assert changed_keys(first, second) == ["reward.price"]


def test_stored_settings_are_read_without_the_users_file(laptop, tmp_path):
    text = to_yaml(laptop(f"loss={EXAMPLE}:gspo")).replace(str(EXAMPLE), f"{tmp_path}/gone.py")
    (stored := tmp_path / "stored.yaml").write_text(text)
    assert read_settings(stored).loss.clip_low == resolve([f"recipe={stored}"]).loss.clip_low == 3e-4
    with pytest.raises(FaradayError, match=r"gone\.py doesn't exist"):
        check_training(read_settings(stored))


@pytest.mark.parametrize(
    ("section", "source", "word", "message"),
    [
        ("reward", "def g(r): pass", "", "has no function named f. It has g"),
        ("reward", "def f(): pass", "", "as its first parameter"),
        ("reward", "def f(episode, scores): pass", "", "doesn't fit `scores`"),
        ("reward", "def f(r, **more): pass", "", "doesn't fit `**more`"),
        ("reward", "async def f(r): pass", "", "not an async one"),
        ("reward", "def f(r, name='a'): pass", "", "another name for name"),
        ("reward", "import io\ndef f(r, a: io.StringIO = None): pass", "", "can't be stored as JSON"),
        ("reward", "def f(r, a: dict[str, int] = {'b': 1}): pass", "", "can't have a dict"),
        ("reward", "def f(r, a: int = 1): pass", "reward.b=2", "f takes reward.a"),
        ("reward", "def f(r): return float('nan')", "", "gave nan for a rollout"),
        ("reward", "def f(r): r.score", "", "gave None"),
        ("reward", "def f(r):\n return r.reward", "", "line 2, raised AttributeError"),
        ("advantage", "def f(g): return [0]", "", "an entry for each of 4 rollouts"),
        (
            "advantage",
            "def f(g): return [[1] * 50] * 4",
            "",
            "50 numbers for a rollout of 1 turns",
        ),
        (
            "advantage",
            "def f(g): return [1 / (max(g.rewards) - min(g.rewards))] * 4",
            "",
            "Zero",
        ),
        ("loss", "def f(b): return b.logprobs.detach().sum()", "", "has no gradient"),
        ("loss", "def f(b): return b.logprobs.sum() * 0", "", "a gradient of zero"),
        ("loss", "def f(b): return b.logprobs.sqrt().sum()", "", "isn't finite"),
        ("loss", "def f(b): return b.logprobs", "", "a tensor of shape [18]"),
        ("loss", "def f(b): return b.logprobs.sum(), {'a': 1}", "", "a dict of scalar tensors"),
        ("loss", "def f(b): return -(b.logprobs * b.advantages).mean()", "", "divide by batch.total_tokens"),
    ],
)
def test_a_faulty_function_is_refused_before_the_run_by_its_file(own, section, source, word, message):
    with pytest.raises(FaradayError) as refusal:
        check_training(own(section, source, *word.split()))
    assert "mine.py" in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([f"loss={EXAMPLE}:gspo", "loss.clip_low=wide"], "loss.clip_low='wide' in the command line"),
        (["loss=gspo"], "'grpo' or file.py:name"),
        (["loss.clip=0.2"], "Unknown setting loss.clip in the command line. Did you mean loss.clip_low"),
    ],
)
def test_a_wrong_setting_is_named(laptop, words, message):
    with pytest.raises(FaradayError, match=message):
        laptop(*words)


def test_a_loss_never_meets_a_token_that_is_not_finite_and_cannot_hide_the_drift():
    def loss(batch):
        assert batch.lengths == [1, 2]
        return (batch.logprobs * batch.advantages).sum(), {"sampler/logprob_gap": torch.tensor(0.0)}

    sampler = torch.tensor([-2, math.nan, -math.inf, -2, -2])
    ones = -torch.ones(5)
    gradient, metrics = loss_gradient(loss, LossBatch(ones, sampler, ones, -ones, [2, 1, 2], 5, 3))
    assert gradient.tolist() == [1, 0, 0, 1, 1]
    assert (metrics["loss/non_finite_tokens"], metrics["sampler/logprob_gap"]) == (2, 0.6)


def test_another_process_runs_the_bytes_that_were_loaded_and_stored(own, tmp_path):
    (tmp_path / "helpers_of_mine").mkdir()
    (sibling := tmp_path / "helpers_of_mine/__init__.py").write_text("TEN = 10")
    source = "from helpers_of_mine import TEN\ndef f(x, more: int = 1): return x * TEN + more"
    settings = own("reward", source, "reward.more=2")
    sibling.write_text("TEN = 0")
    (tmp_path / "mine.py").write_text("half an edit")

    worker = "import pickle, sys; from faraday.config.user_code import use_code\n"
    worker += "code, function = pickle.load(sys.stdin.buffer); use_code(code); print(function(4))"
    sent = pickle.dumps((loaded_code(), settings.reward.function))
    assert subprocess.check_output([sys.executable, "-c", worker], input=sent) == b"42\n"
    copy = (run := RunFolder(settings.run.folder)).code(store_code(run, [tmp_path / "mine.py"]))
    assert {str(file.relative_to(copy)): file.read_text() for file in copy.rglob("*.py")} == {
        "mine.py": source,
        "helpers_of_mine/__init__.py": "TEN = 10",
    }
