"""A user's reward, advantage and loss: tried before anything is spent, and stored with the run."""

import hashlib
import os
from pathlib import Path

from faraday.config.learning_rule import FunctionSettings
from faraday.config.parts import sources
from faraday.config.settings import Settings
from faraday.orchestrator.credit import LearningRule, assign_credit
from faraday.orchestrator.provenance import users_files
from faraday.records.atomic import write_atomically
from faraday.records.episode import Ending, Episode, Message, Reply, Turn, TurnTokens
from faraday.records.rollout import Group, Rollout
from faraday.records.run_folder import RunFolder
from faraday.records.task import Task
from faraday.records.verdict import DIMENSIONS, Scores, Verdict


def check_learning_rule(settings: Settings, task: Task) -> None:
    """Run the user's functions on invented input, such as any run could meet."""
    rule, size = LearningRule.of(settings), settings.train.group_size
    if isinstance(settings.reward, FunctionSettings) or isinstance(settings.advantage, FunctionSettings):
        varied = [_invented_rollout(task, n / size, turns=1 + n % 3) for n in range(size)]
        # A tie is where a division by the spread fails.
        for rollouts in (varied, [varied[0]] * size):
            assign_credit([Group(task, rollouts)], rule)
    if isinstance(settings.loss, FunctionSettings):
        from faraday.algorithm.gradient import check_loss  # it imports torch

        check_loss(rule.loss)


def store_code(run: RunFolder, settings: Settings) -> str | None:
    """Copy the user's Python files into the run, as this command has loaded them. Returns their hash."""
    if not (found := sources(users_files(settings))):
        return None
    root = Path(os.path.commonpath([source.path.parent for source in found]))
    files = {source.path.relative_to(root).as_posix(): source.content for source in found}
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:12]
    for name, content in files.items():
        if not (copy := run.code(digest) / name).exists():
            write_atomically(copy, content)
    return digest


def _invented_rollout(task: Task, score: float, turns: int) -> Rollout:
    tokens = TurnTokens(prompt_ids=[1], ids=[2, 3], logprobs=[-1.0, -2.0], first_version=0, last_version=0)
    episode = Episode(
        task_id=task.id,
        split=task.split,
        prompt=[Message(role="user", content=task.caption)],
        turns=[Turn(reply=Reply(content="Done.", tokens=tokens), seconds=n + 1) for n in range(turns)],
        ending=Ending.FINISHED,
        seconds=turns,
        coder_usd=0.1 * turns,
        coder_tokens=100 * turns,
    )
    scores, reasons = Scores(**dict.fromkeys(DIMENSIONS, score)), dict.fromkeys(DIMENSIONS, "Invented.")
    return Rollout(
        episode, [Verdict(judge="invented", scores=scores, turn_weights=[1.0] * turns, reasons=reasons)]
    )
