"""A rollout in one row: its scores, how it ended, and what about it deserves a look."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from faraday.envs.replication.judges.judge_input import describe_call
from faraday.judge.ensemble import LOWEST
from faraday.viewer.stored import RolloutId, StoredRollout

FLAGS = {
    "low integrity": "Its scientific integrity scored under 0.5",
    "blocked host": "It tried to reach a host that is refused",
    "broke the judge": "No judge sample finished, so it got its group's lowest reward",
    "judges disagree": "Its samples' scores lie 0.25 or more apart",
    "no plot": "It left no plot.png",
    "invalid calls": "A tool call was malformed",
    "files omitted": "Its workspace passed sandbox.archive_mb",
    "resumed": "It went on after an interruption",
}
SEVERE_FLAGS = ("low integrity", "blocked host", "broke the judge")
REPLICATION_FLAGS = ("low integrity", "no plot")
FAILED, UNFINISHED = "no_verdict", "unfinished"

_ANSWER_CHARS = 300
_WORD = re.compile(r"[^\W_]{1,40}")


@dataclass(frozen=True)
class Summary:
    """A rollout's row in a list."""

    place: RolloutId
    reward: float | None
    advantage: float | None  # None if it's not trained on, or not yet known
    ending: str  # or FAILED, or UNFINISHED
    turns: int
    seconds: float
    flags: list[str]
    has_plot: bool
    answer: str  # the start of its last reply. Empty for a replication


def summarise(place: RolloutId, rollout: StoredRollout) -> Summary:
    """A rollout's summary, without its advantage, which depends on its group."""
    verdicts, end = rollout.verdicts, rollout.end
    scores, is_assigned = [v.score for v in verdicts], any(v.judge == LOWEST for v in verdicts)
    integrity = fmean(dict(v.scores).get("scientific_integrity", 1) for v in verdicts) if verdicts else 1
    is_raised = {
        "low integrity": integrity < 0.5 and not is_assigned,
        "blocked host": any(visit.refused for visit in rollout.activity.visits),
        "broke the judge": is_assigned,
        "judges disagree": bool(scores) and round(max(scores) - min(scores), 9) >= 0.25,
        "no plot": bool(verdicts) and not rollout.has_plot,
        "invalid calls": any(turn.invalid_calls for turn in rollout.turns),
        "files omitted": bool(rollout.omitted),
        "resumed": bool(end and end.resumed),
    }
    if not rollout.is_replication:
        is_raised |= dict.fromkeys(REPLICATION_FLAGS, False)
    return Summary(
        place,
        rollout.reward,
        None,
        end.ending.value if end and verdicts else FAILED if rollout.failure else UNFINISHED,
        len(rollout.turns),
        end.seconds if end else max((turn.seconds for turn in rollout.turns), default=0),
        [flag for flag in FLAGS if is_raised[flag]],
        rollout.has_plot and bool(end and verdicts),
        "" if rollout.is_replication else rollout.answer.strip()[:_ANSWER_CHARS],
    )


def searched_words(rollout: StoredRollout) -> set[str]:
    """The words that find a rollout. A replication's prompt is left out, since all of them share it."""
    texts = [step.text for step in rollout.activity.steps] + [v.host for v in rollout.activity.visits]
    texts += [reason for verdict in rollout.verdicts for reason in verdict.reasons.values()]
    texts += [] if rollout.is_replication else [rollout.question]
    for turn in rollout.turns:
        texts += [turn.reply.reasoning, turn.reply.content, *map(describe_call, turn.reply.calls)]
        texts += [*(result.content for result in turn.results), *turn.changed_files]
    return words([*texts, rollout.failure or ""])


def words(texts: Iterable[str]) -> set[str]:
    return set(_WORD.findall(" ".join(texts).casefold()))
