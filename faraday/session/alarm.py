"""The collapse alarm, and the other checks after each step that the run is still worth its money."""

import logging
import math
from dataclasses import dataclass
from statistics import median

from faraday.config.settings import AlarmSettings, Settings
from faraday.errors import FaradayError
from faraday.store.run_folder import Metrics, RunFolder

_log = logging.getLogger(__name__)

_DIVERGENCE, _ENTROPY = "sampler/js_divergence", "policy/entropy"
_BASELINE_STEPS = 10
_LEAST_DIVERGENCE = 1e-4  # about what bf16 alone gives; ratios to anything less mean nothing

_STUCK_STEPS = 3
_REMINDER_STEPS = 10


@dataclass(frozen=True)
class Alarm:
    signs: str
    healthy_step: int  # of the last checkpoint from before they began. 0 is what the run started from


class _Bounds:
    """The healthy range of divergence and entropy, around a baseline from the first steps.

    The baseline is fixed, since a moving one would follow a slow drift.

    It begins once batches are as stale as they will stay, because the divergence includes staleness.
    """

    def __init__(self, history: list[Metrics], rule: AlarmSettings, staleness: int) -> None:
        self.steps = [step for step in history if _DIVERGENCE in step and step["step"] > staleness]
        self._rule, baseline = rule, self.steps[:_BASELINE_STEPS]
        if baseline:
            self._divergence = max(_LEAST_DIVERGENCE, median(step[_DIVERGENCE] for step in baseline))
            self._entropy = median(step[_ENTROPY] for step in baseline)

    def signs(self, step: Metrics, strictness: float = 1) -> list[str]:
        found, swing = [], math.pow(self._rule.entropy, strictness)
        if (times := step[_DIVERGENCE] / self._divergence) > math.pow(self._rule.divergence, strictness):
            found.append(f"the sampler–trainer divergence is {times:.0f} times its baseline")
        if not self._entropy / swing <= step[_ENTROPY] <= self._entropy * swing:
            found.append(f"entropy has gone from {self._entropy:.3g} to {step[_ENTROPY]:.3g}")
        return found


def collapse_alarm(history: list[Metrics], rule: AlarmSettings, staleness: int) -> Alarm | None:
    """Whether the last `rule.steps` steps were all out of bounds."""
    bounds = _Bounds(history, rule, staleness)
    watched = bounds.steps[_BASELINE_STEPS:]
    if len(watched) < rule.steps or not all(map(bounds.signs, watched[-rule.steps :])):
        return None
    return Alarm(" and ".join(bounds.signs(watched[-1])), last_healthy_step(history, rule, staleness))


def last_healthy_step(history: list[Metrics], rule: AlarmSettings, staleness: int) -> int:
    """The checkpoint to go back to, if the alarm has fired or were to fire next."""
    bounds = _Bounds(history, rule, staleness)
    if not (steps := bounds.steps):
        return 0
    # Entropy looks normal on its way from high to low, so nothing after the first alarm counts as healthy.
    ends = range(_BASELINE_STEPS + rule.steps, len(steps) + 1)
    first = next((end for end in ends if all(map(bounds.signs, steps[end - rule.steps : end]))), len(steps))
    # And trouble begins before it passes the bounds, so health is half of them, on a logarithmic scale.
    stretches = (steps[max(0, end - rule.steps) : end] for end in range(first, 0, -1))
    calm = next((each for each in stretches if not any(bounds.signs(step, 0.5) for step in each)), steps[:1])
    # A step's metrics are those of the weights that it started from.
    return int(calm[-1]["step"]) - 1


def check_health(settings: Settings, history: list[Metrics], resumed_at: int) -> None:
    """Stop a run whose steps change nothing, and warn or stop if the policy may be collapsing."""
    recent = history[resumed_at:][-_STUCK_STEPS:]
    if recent and (tokens := recent[-1].get("loss/non_finite_tokens")):
        raise FaradayError(
            f"In step {len(history)}, {tokens:,.0f} tokens had log-probabilities that were not finite, and "
            "were left out. Either a kernel is at fault, or the weights have diverged."
        )
    if len(recent) == _STUCK_STEPS and all(step["optim/skipped"] for step in recent):
        cause = "the gradient was not finite" if recent[-1]["tokens/policy"] else "no group had three rewards"
        if recent[-1].get("time/train") == 0:
            cause = "the loop made no optimiser step"
        raise FaradayError(f"The last {_STUCK_STEPS} steps changed nothing: {cause}.")
    if warning := collapse_warning(settings, history):
        if settings.alarm.stop:
            raise FaradayError(f"{warning}\nTo continue regardless, add alarm.stop=false.")
        if not collapse_warning(settings, history[:-1]) or len(history) % _REMINDER_STEPS == 0:
            _log.warning(f"  ALARM: {warning}")


def collapse_warning(settings: Settings, history: list[Metrics]) -> str | None:
    alarm = collapse_alarm(history, settings.alarm, settings.train.staleness)
    return (
        f"The policy may be collapsing: {alarm.signs}. {_rollback_advice(settings, alarm)}" if alarm else None
    )


def _rollback_advice(settings: Settings, alarm: Alarm) -> str:
    run = RunFolder(settings.run.folder)
    if not (kept := [step for step in run.checkpoint_steps() if step <= alarm.healthy_step]):
        return "No checkpoint of this run is from before that began."
    return (
        f"The last healthy checkpoint is {run.checkpoint(kept[-1])}, which a new run can take as init_from."
    )
