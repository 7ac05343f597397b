import random

import pytest

from faraday.config.settings import AlarmSettings
from faraday.errors import FaradayError
from faraday.session.alarm import check_health, collapse_alarm
from faraday.store.run_folder import RunFolder


def history(steps, divergence=lambda step: 1, entropy=lambda step: 1):
    noise = random.Random(0)
    return [
        {
            "step": step,
            "optim/skipped": 0,
            "sampler/js_divergence": 1e-3 * divergence(step) * noise.uniform(0.7, 1.4),
            "policy/entropy": 0.5 * entropy(step) * noise.uniform(0.9, 1.1),
        }
        for step in range(1, steps + 1)
    ]


def first_alarm(steps):
    alarms = (
        (end, collapse_alarm(steps[:end], AlarmSettings(), staleness=3)) for end in range(len(steps) + 1)
    )
    return next(((end, alarm) for end, alarm in alarms if alarm), None)


def test_noise_one_spike_and_the_first_steps_rise_in_staleness_ring_nothing():
    assert (
        first_alarm(history(200, divergence=lambda step: {1: 1e-6, 2: 0.01, 50: 1000}.get(step, 1))) is None
    )


def test_a_slow_hundredfold_drift_rings_early_and_names_a_checkpoint_from_before_it_grew():
    step, alarm = first_alarm(history(80, divergence=lambda step: 100 ** (max(0, step - 30) / 50)))
    assert 55 <= step <= 62 and 30 <= alarm.healthy_step <= 42 and "divergence" in alarm.signs


def test_entropy_that_passes_its_baseline_on_the_way_down_is_not_taken_for_health():
    swing = {21: 1.6, 22: 1.9, 23: 1.6, 24: 1.0, 25: 0.6}
    step, alarm = first_alarm(history(40, entropy=lambda step: swing.get(step, 1 if step < 21 else 0.2)))
    assert (step, alarm.healthy_step) == (28, 19) and "entropy" in alarm.signs


def test_it_warns_or_stops_as_the_settings_say(laptop, capsys):
    steps = history(23, divergence=lambda step: 100 if step > 20 else 1)
    for step in (19, 22, 23):
        RunFolder(laptop().run.folder).checkpoint(step).mkdir(parents=True)
    check_health(laptop(), steps, 0)
    assert "checkpoints/step_000019" in capsys.readouterr().out
    with pytest.raises(FaradayError, match=r"last healthy checkpoint is .*step_000019"):
        check_health(laptop("alarm.stop=true"), steps, 0)


def test_a_later_alarm_names_the_same_checkpoint_as_the_first():
    swing = history(90, entropy=lambda step: 1 if step <= 30 or 40 < step <= 70 else 3 if step <= 40 else 0.2)
    assert collapse_alarm(swing, AlarmSettings(), 3).healthy_step == first_alarm(swing)[1].healthy_step == 29
