import json

import pytest

from faraday.session.alarm import collapse_warning
from faraday.session.checkpoints import in_use, pin, prune
from faraday.session.held_out import unevaluated
from faraday.store.run_folder import RunFolder


@pytest.fixture
def train(laptop):
    """Trains to this step, and returns which checkpoints are left: True for those that can be resumed."""

    def train(steps, *words, divergence=lambda step: 1e-3, stamp=(("prunable", True),)):
        train.settings = settings = laptop(*words)
        run = train.run = RunFolder(settings.run.folder)
        history = run.metrics()
        for step in range(len(history) + 1, steps + 1):
            (folder := run.checkpoint(step)).mkdir(parents=True)
            (folder / "optimizer.safetensors").touch()
            (folder / "faraday.json").write_text(json.dumps(dict(stamp, format=1, step=step, model_hash="")))
            history.append({"step": step, "sampler/js_divergence": divergence(step), "policy/entropy": 1})
            run.finish_step(history[-1])
            prune(settings, run, history)
        assert not list(folder.parent.glob(".*"))
        return {n: (run.checkpoint(n) / "optimizer.safetensors").exists() for n in run.checkpoint_steps()}

    return train


def test_two_checkpoints_and_every_25th_adapter_are_kept(train):
    assert train(60) == {25: False, 50: False, 59: True, 60: True}


def test_the_adapter_that_the_alarm_names_is_kept(train):
    assert train(40, divergence=lambda step: 1e-3 if step < 20 else 1) == {
        18: False,
        25: False,
        39: True,
        40: True,
    }
    assert str(train.run.checkpoint(18)) in collapse_warning(train.settings, train.run.metrics())


def test_adapters_that_are_due_for_evaluation_are_kept_and_pruned_ones_are_not_due(train, laptop):
    assert train(9, "eval.every=3") == {3: False, 6: False, 8: True, 9: True}
    assert unevaluated(laptop("eval.every=2", "train.steps=11"), train.run) == [0, 6, 8, 10, 11]


def test_one_that_is_pinned_or_being_read_is_left_whole(train):
    train(2)
    assert pin(train.run.checkpoint(1)).name == "KEEP" and not pin(train.run.checkpoint(1))
    with in_use(train.run.checkpoint(2)):
        assert train(5) == {1: True, 2: True, 4: True, 5: True}
    assert train(6) == {1: True, 5: True, 6: True}


def test_those_of_a_release_that_kept_all_are_never_pruned(train):
    train(3, stamp=())
    assert train(7) == {1: True, 2: True, 3: True, 6: True, 7: True}
