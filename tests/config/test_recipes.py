import re
from pathlib import Path

import pytest

from faraday.config.keys import KEYS, flatten, is_learning_rule
from faraday.config.resolve import resolve

STAGES = ["stage_i", "stage_ii", "stage_iii", "stage_iv", "stage_v"]


def values(*words):
    return flatten(resolve([*words, "run.dir=run"]).model_dump(mode="json"))


def test_the_first_stage_has_the_published_values():
    published = {
        "model.name": "Qwen/Qwen3.6-27B",
        "lora.rank": 128,
        "lora.alpha": 128,
        "optim.lr": 3e-6,
        "train.steps": 100,
        "train.tasks_per_step": 10,
        "train.group_size": 8,
        "train.staleness": 4,
        "rollout.minutes": 30,
        "rollout.context_tokens": 128 * 1024,
        "rollout.turn_tokens": 16 * 1024,
        "sampler.precision": "fp8",
        "sampler.temperature": 1,
        "coder.model": "gpt-5.4-mini",
        "judge.model": "gpt-5.5",
        "judge.samples": 1,
        "advantage.credit": "uniform",
        "loss.clip_low": 0.15,
        "loss.clip_high": 0.35,
        "loss.icepop": [0.3, 4.0],
        "loss.kl_coef": 3e-3,
    }
    assert {key: values("recipe=stage_i")[key] for key in published} == published


@pytest.mark.parametrize(
    ("stage", "changes"),
    [
        (1, {"train.steps": 282, "sampler.precision": "bf16", "optim.lr": 6e-6, "train.staleness": 3}),
        (2, {"train.steps": 107, "coder.model": "gpt-5.5", "rollout.minutes": 60}),
        (3, {"train.steps": 145, "judge.samples": 3, "advantage.credit": "turn"}),
        (4, {"train.steps": 24, "tasks.path": "tasks/replica_revised"}),
    ],
)
def test_each_stage_changes_only_what_was_published(stage, changes):
    before, after = values(f"recipe={STAGES[stage - 1]}"), values(f"recipe={STAGES[stage]}")
    assert {key: value for key, value in after.items() if before[key] != value} == changes


@pytest.mark.parametrize("stage", STAGES)
def test_the_laptop_keeps_the_learning_rule_and_the_judge_samples(stage):
    paper, laptop = values(f"recipe={stage}"), values(f"recipe={stage}", "profile=laptop")
    kept = [key for key in KEYS if is_learning_rule(key) or key == "judge.samples"]
    assert [laptop[key] for key in kept] == [paper[key] for key in kept]


def test_the_manual_lists_exactly_the_settings_that_exist():
    manual = (
        (Path(__file__).parents[2] / "docs" / "configuration.md").read_text().partition("## Every setting")[2]
    )
    assert set(re.findall(r"^\| `([\w.]+)` \|", manual, re.MULTILINE)) == set(KEYS)


def test_each_ablation_changes_one_thing_and_no_profile_undoes_it():
    uniform, alone = (
        resolve([f"recipe=ablation_{name}", "profile=laptop"]) for name in ("uniform_credit", "no_coder")
    )
    assert (uniform.advantage.credit, uniform.coder.name) == ("uniform", "practice")
    assert (alone.advantage.credit, alone.coder.name) == ("turn", "none")
