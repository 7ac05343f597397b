"""A user's reward, advantage, loss and loop: tried before anything is spent, and stored with the run."""

import hashlib
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from faraday.config.functions import load_function
from faraday.config.plugins import FunctionSettings, RewardSettings
from faraday.config.settings import Settings
from faraday.config.user_code import sources
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.session.credit import LearningRule, assign_credit
from faraday.store.episode import Ending, Episode, Message, Reply, Turn, TurnTokens
from faraday.store.files import write_atomically
from faraday.store.rollout import Group, Rollout
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task
from faraday.store.verdict import Verdict


def check_learning_rule(settings: Settings, task: Task) -> None:
    """Run the user's functions on invented input, such as any run could meet."""
    rule, size = LearningRule.of(settings), settings.train.group_size
    names = load_env(settings).score_names  # without them, a sound function could fail on the invented scores
    if names and any(isinstance(each, FunctionSettings) for each in (settings.reward, settings.advantage)):
        varied = [_invented_rollout(task, names, n / size, turns=1 + n % 3) for n in range(size)]
        # A tie is where a division by the spread fails.
        for rollouts in (varied, [varied[0]] * size):
            assign_credit([Group(task, rollouts)], rule)
    is_penalised = isinstance(settings.reward, RewardSettings) and settings.reward.misconduct is not None
    if is_penalised and not (
        settings.auditor.enabled or settings.train.replay or load_env(settings).samples > 1
    ):
        raise FaradayError(
            "reward.misconduct takes two judges. Set auditor.enabled=true or judge.samples=2, or give "
            "reward.misconduct=null."
        )
    if settings.train.loop:
        load_loop(settings.train.loop)
    if isinstance(settings.loss, FunctionSettings):
        from faraday.algorithm.gradient import check_loss  # it imports torch

        check_loss(rule.loss)


def load_loop(part: str) -> Callable[[Any], Awaitable[object]]:
    loop = load_function(part)
    with suppress(TypeError):
        if inspect.iscoroutinefunction(loop) and inspect.signature(loop).bind("a session"):
            return loop
    raise FaradayError(f"{part} must be an async function that takes one argument, the session.")


def store_code(run: RunFolder, paths: Iterable[Path]) -> str | None:
    """Copy the user's Python files into the run, as this command has loaded them. Returns their hash."""
    if not (found := sources(paths)):
        return None
    root = Path(os.path.commonpath([source.path.parent for source in found]))
    files = {source.path.relative_to(root).as_posix(): source.content for source in found}
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:12]
    for name, content in files.items():
        if not (copy := run.code(digest) / name).exists():
            write_atomically(copy, content)
    return digest


def _invented_rollout(task: Task, names: Sequence[str], score: float, turns: int) -> Rollout:
    tokens = TurnTokens(prompt_ids=[1], ids=[2, 3], logprobs=[-1.0, -2.0], first_version=0, last_version=0)
    episode = Episode(
        task_id=task.id,
        split=task.split,
        prompt=[Message(role="user", content="Invented.")],
        turns=[Turn(reply=Reply(content="Done.", tokens=tokens), seconds=n + 1) for n in range(turns)],
        ending=Ending.FINISHED,
        seconds=turns,
        coder_usd=0.1 * turns,
        coder_tokens=100 * turns,
    )
    scores, reasons = dict.fromkeys(names, score), dict.fromkeys(names, "Invented.")
    return Rollout(
        episode, [Verdict(judge="invented", scores=scores, turn_weights=[1.0] * turns, reasons=reasons)]
    )
