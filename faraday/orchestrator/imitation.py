"""Recorded episodes as supervised examples. Their text is encoded anew, so any model may have made them."""

from collections.abc import Iterable
from pathlib import Path

from faraday.errors import FaradayError
from faraday.records.episode import Ending, Episode
from faraday.records.rollout import RolloutFolder
from faraday.rollout.chat_format import ChatFormat
from faraday.trainer.spec import TokenSequence

_HELD_OUT = {"test", "validation"}


def recorded_episodes(folder: Path, min_reward: float | None) -> list[Episode]:
    """Every finished episode below this folder, but for a run's held-out ones, which must stay held out."""
    paths = sorted(folder.rglob("episode.jsonl"))
    rollouts = [RolloutFolder(path.parent).read() for path in paths if not _is_held_out(path)]
    if min_reward is not None:
        rollouts = [r for r in rollouts if r.reward is not None and r.reward >= min_reward]
    if episodes := [rollout.episode for rollout in rollouts if rollout.episode]:
        return episodes
    wanted = "" if min_reward is None else f" with a reward of {min_reward:g} or more"
    raise FaradayError(f"{folder} holds no finished training episode (episode.jsonl){wanted}.")


def examples(episodes: Iterable[Episode], chat: ChatFormat, context_tokens: int) -> list[TokenSequence]:
    """Turns with a bad call are context and not targets. An episode is cut at the last turn that fits."""
    sequences = []
    for episode in episodes:
        cut_short = episode.ending in (Ending.TURN_TOO_LONG, Ending.CONTEXT_FULL)
        ids: list[int] = []
        targets: list[int] = []
        news = episode.prompt
        for turn in episode.turns:
            prompt = chat.continuation(ids[-1], news) if ids else chat.opening(news)
            reply = chat.encode_reply(turn.reply)
            if len(ids) + len(prompt) + len(reply) > context_tokens or (cut_short and not turn.results):
                break
            ids += prompt
            if not turn.invalid_calls:
                targets += range(len(ids), len(ids) + len(reply))
            ids += reply
            news = turn.results
        if targets:
            sequences.append(TokenSequence(ids, targets))
    if not sequences:
        raise FaradayError("No episode has a well-formed turn within rollout.context_tokens to learn from.")
    return sequences


def _is_held_out(episode: Path) -> bool:
    """A run keeps them in rollouts/SPLIT/STEP/TASK/INDEX/."""
    return episode.parts[-6:-5] == ("rollouts",) and episode.parts[-5] in _HELD_OUT
