"""Whether a run's reward is rising, and why it may not be."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from faraday.analysis.study.statistics import Grouping, JudgeSamples, Noise, estimate_noise
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.session.alarm import collapse_warning
from faraday.store.run_folder import Metrics
from faraday.viewer.rollouts import RolloutId, rollout_folder
from faraday.viewer.sources import Source, Step

LEAST_STEPS = 8

_TASK = "task_reward/"
_LEAST_CHANGE = 0.01  # however sure, less than this is flat

RECENT_STEPS = 10

_NOISE_GROUPS = 50
_LIMITS = {
    "context_full": "rollout.context_tokens, or lower rollout.output_chars",
    "turn_too_long": "rollout.turn_tokens",
    "out_of_time": "rollout.minutes",
    "turn_limit": "the scenario's max_turns",
}


@dataclass(frozen=True)
class Trend:
    """How much reward changed over some steps, by a fitted line."""

    change: float  # in reward, from the first of the steps to the last
    half_width: float  # of its 95% interval

    @property
    def direction(self) -> Literal["rising", "falling", "flat"]:
        if abs(self.change) <= max(self.half_width, _LEAST_CHANGE):
            return "flat"
        return "rising" if self.change > 0 else "falling"


def reward_trend(history: list[Metrics]) -> Trend | None:
    """Fit a line to the groups' rewards. Once tasks repeat, each is compared only with itself."""
    groups = [(k, step["step"], step[k]) for step in history for k in step if k.startswith(_TASK)]
    if len(history) < LEAST_STEPS or not groups:
        return None
    names, steps, rewards = zip(*groups, strict=True)
    task = np.unique(names, return_inverse=True)[1]
    if len(groups) < 1.5 * (task.max() + 1):
        task = np.zeros_like(task)
    x, y = (np.array(v) - (np.bincount(task, v) / np.bincount(task))[task] for v in (steps, rewards))
    if (freedom := len(groups) - task.max() - 2) < 1 or not x.any():
        return None
    slope = x @ y / (x @ x)
    error = np.sqrt(((y - slope * x) ** 2).sum() / freedom / (x @ x))
    span = max(steps) - min(steps)
    return Trend(float(slope * span), float(stdtrit(freedom, 0.975) * error * span))


@dataclass(frozen=True)
class Cause:
    """A likely reason why reward isn't rising."""

    title: str
    evidence: str
    fix: str
    query: dict[str, str] = field(default_factory=dict)  # the search that finds its rollouts


@dataclass(frozen=True)
class Diagnosis:
    direction: str  # early, rising, level, flat or falling
    headline: str
    causes: list[Cause]


def diagnose(source: Source, history: list[Metrics]) -> Diagnosis:
    """The trend of a run's reward, and the problems that its latest steps show."""
    settings, recent = source.settings, history[-RECENT_STEPS:]
    direction, headline = _direction(history)
    causes = [
        *_collapse(settings, history),
        *_ties(settings, recent),
        *_noise(settings, _recent_noise(source, recent)),
        *_truncation(recent),
        *_no_movement(settings, history),
        *_masking(recent),
        *_failures(recent),
    ]
    return Diagnosis(direction, headline, causes)


def _direction(history: list[Metrics]) -> tuple[str, str]:
    def describe(trend: Trend, steps: list[Metrics]) -> str:
        first, last = steps[0]["step"], steps[-1]["step"]
        return f"{trend.change:+.2f} ± {trend.half_width:.2f} from step {first} to {last}"

    if (whole := reward_trend(history)) is None:
        return "early", f"It takes {LEAST_STEPS} steps to tell whether reward rises."
    later = history[len(history) // 2 :]
    later_trend = reward_trend(later)
    if later_trend and later_trend.direction == "falling":
        return "falling", f"Reward is falling: {describe(later_trend, later)}."
    # A later half that is merely too noisy to show a rise hasn't levelled off.
    is_slower = later_trend and later_trend.change + later_trend.half_width < whole.change / 2
    if later_trend and whole.direction == "rising" and later_trend.direction == "flat" and is_slower:
        return (
            "level",
            f"Reward rose by {describe(whole, history)}, "
            f"but not clearly in the later half: {describe(later_trend, later)}.",
        )
    return whole.direction, f"Reward is {whole.direction}: {describe(whole, history)}."


def _mean(steps: list[Metrics], key: str) -> float:
    return fmean([step[key] for step in steps if key in step] or [0])


def _collapse(settings: Settings, history: list[Metrics]) -> Iterator[Cause]:
    if warning := collapse_warning(settings, history):
        yield Cause("The collapse alarm", warning, "")


def _ties(settings: Settings, recent: list[Metrics]) -> Iterator[Cause]:
    rollouts = _mean(recent, "rollouts/judged") + _mean(recent, "rollouts/failed")
    groups = max(settings.train.tasks_per_step, rollouts / settings.train.group_size)  # a loop may add some
    if (share := _mean(recent, "groups/tied") / groups) >= 0.5:
        reward = _mean(recent, "reward/mean")
        if reward < 0.2:
            fix = "Hardly any rollout gets anywhere. Use a warm start, easier tasks or more time."
        elif reward > 0.8:
            fix = "The tasks are solved. Use harder ones."
        else:
            finer = "use a finer judge" if settings.is_replication else "give partial scores"
            fix = f"Siblings are alike. Raise sampler.temperature or train.group_size, or {finer}."
        evidence = f"In {share:.0%} of groups all rollouts got the same reward, so none has an advantage."
        yield Cause("Tied groups", evidence, fix)


def _noise(settings: Settings, noise: Noise | None) -> Iterator[Cause]:
    if noise and noise.groups >= 5 and (share := noise.share(settings.judge.samples)) > 0.5:
        yield Cause(
            "Noise above signal",
            f"{share:.0%} of the variance within a group is the judge's noise, over {noise.groups} groups.",
            f"Raise judge.samples from {settings.judge.samples}, or use a steadier judge. "
            "`faraday judge study` says how many samples it takes.",
            {"flag": "judges disagree"},
        )


def _recent_noise(source: Source, recent: list[Metrics]) -> Noise | None:
    steps = [Step("train", int(step["step"])) for step in reversed(recent)]
    samples: dict[str, list[float]] = {}
    groups = [(step, task) for step in steps for task in source.tasks(step)]
    for step, task in groups[:_NOISE_GROUPS]:
        for place in (RolloutId(step, task, number) for number in source.indexes(step, task)):
            with suppress(FaradayError, OSError):  # its own page says what is wrong with it
                samples[place.address] = [v.score for v in rollout_folder(source, place).read_verdicts()]
    if (most := max(map(len, samples.values()), default=0)) < 2:
        return None
    scores = np.array([each + [np.nan] * (most - len(each)) for each in samples.values()])
    return estimate_noise(Grouping(list(samples)), JudgeSamples(scores))


def _truncation(recent: list[Metrics]) -> Iterator[Cause]:
    shares = {ending: _mean(recent, f"ending/{ending}") for ending in _LIMITS}
    if (share := sum(shares.values())) >= 0.4:
        ending = max(shares, key=lambda ending: shares[ending])
        yield Cause(
            "Truncation",
            f"{share:.0%} of episodes were cut short, most often as {ending}.",
            f"Unless they were going nowhere, raise {_LIMITS[ending]}.",
            {"ending": ending},
        )


def _no_movement(settings: Settings, history: list[Metrics]) -> Iterator[Cause]:
    recent, title = history[-RECENT_STEPS:], "An adapter that doesn't move"
    if (skipped := _mean(recent, "optim/skipped")) >= 0.5:
        evidence = f"{skipped:.0%} of steps changed nothing."
        yield Cause(title, evidence, "Their gradients were not finite, or no group had three rewards.")
    elif len(history) >= LEAST_STEPS:
        # Adam moves a weight by about the rate at each step. KL says nothing of a run that began far away.
        kl, fix = _mean(history[-3:], "policy/kl"), f"optim.lr is {settings.optim.lr:g}. Raise it."
        if not any(step.get("optim/grad_norm") for step in recent):
            yield Cause(title, "Every gradient is zero.", "No token has an advantage that isn't masked.")
        elif "policy/kl" in history[-1] and kl < 1e-4:
            yield Cause(title, f"After {len(history)} steps its KL to the base model is {kl:.1g}.", fix)
        elif (travel := settings.optim.lr * len(history)) < 1e-5:
            yield Cause(title, f"In {len(history)} steps its weights have moved by about {travel:.1g}.", fix)


def _masking(recent: list[Metrics]) -> Iterator[Cause]:
    if (share := _mean(recent, "icepop/masked_fraction") + _mean(recent, "loss/clip_fraction")) >= 0.2:
        yield Cause(
            "Tokens that give no gradient",
            f"{share:.0%} of tokens are masked or clipped.",
            "Sampler and trainer differ. Lower train.staleness or optim.lr, or raise sampler.precision.",
        )


def _failures(recent: list[Metrics]) -> Iterator[Cause]:
    failed, judged = _mean(recent, "rollouts/failed"), _mean(recent, "rollouts/judged")
    if failed and (share := failed / (failed + judged)) >= 0.2:
        evidence = f"{share:.0%} of rollouts got no verdict, and were not trained on."
        yield Cause("Failed rollouts", evidence, "Each one's page gives the cause.", {"ending": "no_verdict"})
