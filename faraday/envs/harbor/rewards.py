"""Turns a verifier's rewards into scores between 0 and 1."""

import json
import math
import re
from statistics import fmean

from faraday.config.plugins import HarborSettings
from faraday.envs.harbor.verifier import VerifierRun
from faraday.errors import FaradayError
from faraday.store.verdict import HEADLINE, REWARD_METRICS

_USUAL = "reward"  # Harbor's name for the number in reward.txt


class NoReward(Exception):
    """The verifier gave no reward on a sound machine. The policy can cause that, so it scores 0."""


def verifier_scores(run: VerifierRun, options: HarborSettings) -> dict[str, float]:
    """The scores. Code that the tests ran can leave a reward.json, so a lower reward.txt beside it counts."""
    scores = as_scores(read_rewards(run), options)
    if run.other_reward_text is None:
        return scores
    plain = run.model_copy(update={"reward_file": "reward.txt", "reward_text": run.other_reward_text})
    return scores | {HEADLINE: min(scores[HEADLINE], as_scores(read_rewards(plain), options)[HEADLINE])}


def read_rewards(run: VerifierRun) -> dict[str, float]:
    if run.timed_out:
        raise NoReward("the verifier ran out of time")
    if run.reward_file is None:
        raise NoReward(f"the verifier wrote no reward file, and ended with exit code {run.exit_code}")
    try:
        is_named = run.reward_file.endswith(".json")
        rewards = json.loads(run.reward_text) if is_named else {_USUAL: float(run.reward_text)}
        if rewards and all(math.isfinite(value) for value in rewards.values()):
            return {name: float(value) for name, value in rewards.items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise NoReward(f"{run.reward_file} holds no finite numbers, but {run.reward_text[:100]!r}")


def as_scores(rewards: dict[str, float], options: HarborSettings) -> dict[str, float]:
    """Each reward within `env.reward_range`, under a name that a score may have, and the headline."""
    low, high = options.reward_range
    scaled = {name: min(max((value - low) / (high - low), 0.0), 1.0) for name, value in rewards.items()}
    named = {_score_name(name): value for name, value in scaled.items() if scaled.keys() != {_USUAL}}
    return named | {HEADLINE: _headline(rewards, scaled, options)}


def _headline(rewards: dict[str, float], scaled: dict[str, float], options: HarborSettings) -> float:
    wanted, (low, high) = options.reward, options.reward_range
    # A script that names its rewards often writes other names, and only zeros, when it fails.
    if wanted and wanted not in scaled and scaled.keys() != {_USUAL} and any(scaled.values()):
        raise FaradayError(f"env.reward={wanted}, but a verifier's rewards are {', '.join(scaled)}.")
    if name := next((name for name in (wanted, _USUAL, HEADLINE) if name in scaled), None):
        return scaled[name]
    if len(rewards) > 1 and not all(low <= value <= high for value in rewards.values()):
        raise FaradayError(
            f"A verifier gave {rewards}, which can't be averaged within env.reward_range. Say which is the "
            "score, with env.reward=NAME."
        )
    return fmean(scaled.values())


def _score_name(name: str) -> str:
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    is_free = name[:1].isalpha() and name not in (HEADLINE, *REWARD_METRICS)
    return (name if is_free else f"reward_{name}")[:40]
