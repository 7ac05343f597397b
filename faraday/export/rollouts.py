"""Which of a run's rollouts an export takes, and what its folder holds in every format."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from faraday.errors import FaradayError
from faraday.export.cards import code, public_name, table, write_card
from faraday.rollout.tools import tool_schemas
from faraday.session.lineage import (
    RECORD,
    Lineage,
    TaskCluster,
    TrainingData,
    run_lineage,
    training_data_of_episodes,
)
from faraday.store.episode import Episode, ToolSchema, assemble, read_start
from faraday.store.files import atomic_folder
from faraday.store.verdict import is_convicted, mean_scores, reaches
from faraday.viewer.credit import credits
from faraday.viewer.rollouts import StoredRollout, Summary, read_group, rollout_folder
from faraday.viewer.sources import Source


@dataclass(frozen=True)
class ExportedRollout:
    """A judged rollout that an export takes."""

    summary: Summary
    stored: StoredRollout
    episode: Episode
    credits: list[float]  # by turn

    @property
    def scores(self) -> dict[str, float]:
        return mean_scores(verdict.scores for verdict in self.stored.verdicts)

    @property
    def facts(self) -> dict[str, Any]:
        """Which rollout it is and how it did, under the names that every format uses."""
        place = self.summary.place
        return {
            "task_id": place.task,
            "split": place.step.split,
            "step": place.step.number,
            "index": place.number,
            "reward": self.summary.reward,
            "advantage": self.summary.advantage,
            "scores": self.scores,
            "ending": self.episode.ending,
            "seconds": self.episode.seconds,
            "flags": self.summary.flags,
        }


@dataclass
class ExportCounts:
    """What an export wrote and what it left out."""

    written: Counter[str] = field(default_factory=Counter)  # by split
    unjudged: int = 0
    below: int = 0
    held_out: Counter[str] = field(default_factory=Counter)  # by split, of those that weren't asked for
    score_names: dict[str, None] = field(default_factory=dict)  # in order of appearance

    @property
    def held_out_note(self) -> str:
        listed = ", ".join(f"{count:,} {split}" for split, count in self.held_out.items())
        options = " ".join(f"--split {split}" for split in [*self.written, *self.held_out])
        return (
            f"Held-out rollouts left out: {listed}. Once published, they may be trained on, which spoils "
            f"scores on their tasks. To include them: {options}"
        )


class RolloutWriter(Protocol):
    """Writes rollouts in one format."""

    def add(self, folder: Path, rollout: ExportedRollout) -> None: ...

    def finish(self, folder: Path, counts: ExportCounts) -> tuple[dict[str, Any], str]:
        """Write what is left. Returns the format's part of the card's header, and its paragraph."""


def export_rollouts(
    source: Source, out: Path, splits: Collection[str], min_reward: float | None, writer: RolloutWriter
) -> ExportCounts:
    """Write the judged rollouts of these splits to the new folder `out`, with a card."""
    counts, trained, rule = ExportCounts(), set(), source.settings.advantage
    for step in (step for step in source.steps() if step.split not in ("train", *splits)):
        counts.held_out += Counter(
            {step.split: sum(len(source.indexes(step, task)) for task in source.tasks(step))}
        )
    with atomic_folder(out) as draft:
        for split in splits:
            for summary, rollout in _rollouts(source, split):
                if summary.reward is None:
                    counts.unjudged += 1
                elif not reaches(
                    0 if is_convicted(rollout.verdicts, rollout.audits) else summary.reward, min_reward
                ):
                    counts.below += 1
                else:
                    start = read_start(rollout_folder(source, summary.place).episode)
                    assert start and rollout.end, "it has verdicts"
                    episode = assemble(start, rollout.turns, rollout.end)
                    exported = ExportedRollout(summary, rollout, episode, credits(rollout, rule))
                    writer.add(draft, exported)
                    counts.score_names |= dict.fromkeys(exported.scores)
                    counts.written[split] += 1
                    trained |= {summary.place.task} if split == "train" else set()
        if not counts.written:
            wanted = "" if min_reward is None else f" with a reward of {min_reward:g} or more"
            note = f"\n{counts.held_out_note}" if counts.held_out else ""
            raise FaradayError(f"{source.path} has no judged {' or '.join(splits)} rollout{wanted}.{note}")
        Lineage(adapter=_training_data(source, trained)).save(draft)
        _describe(source, draft, counts, min_reward, *writer.finish(draft, counts))
    return counts


def default_tools(source: Source) -> list[ToolSchema] | None:
    """The tools of an episode that doesn't record its own, or None if they are unknown.

    They are a sandbox's own and, in a run from before they were recorded, `rollout.tools`.
    """
    try:
        return None if source.has_own_harness else list(tool_schemas(source.settings.rollout.tools))
    except FaradayError:  # a tool of the user's own has moved
        return None


def _rollouts(source: Source, split: str) -> Iterator[tuple[Summary, StoredRollout]]:
    trained = len(source.history())
    for step in sorted(step for step in source.steps() if step.split == split):
        for task in source.tasks(step):
            for summary, rollout in read_group(source, step, task):
                yield summary if step.number <= trained else replace(summary, advantage=None), rollout


def _training_data(source: Source, tasks: set[str]) -> TrainingData:
    """What a model would learn from these tasks' rows. A user's environment is never loaded to find out."""
    if source.is_replication:
        return training_data_of_episodes(tasks, source.path, source.settings)
    recorded = run_lineage(source.run).adapter.papers if (source.path / RECORD).is_file() else []
    known = [cluster for cluster in recorded if tasks.intersection(cluster.tasks)]
    if unknown := sorted(tasks.difference(*(cluster.tasks for cluster in known))):
        gap = f"{len(unknown)} tasks that it learned from, such as {unknown[0]}, are known only by their ids"
        return TrainingData(papers=[*known, TaskCluster(tasks=unknown)], gaps=[gap])
    return TrainingData(papers=known)


def _describe(
    source: Source,
    folder: Path,
    counts: ExportCounts,
    min_reward: float | None,
    header: dict[str, Any],
    layout: str,
) -> None:
    settings = source.settings
    if source.is_replication:
        about = (
            "In each rollout an agent tries to reproduce one figure of a paper, "
            "and a judge scores it from 0 to 1."
        )
        origin = "The transcripts were written by models, and quote the papers, whose licences apply."
        rows = {
            "Tasks": code(public_name(settings.task_source)),
            "Judge": code(public_name(settings.judge.name)),
        }
    else:
        about = "Each rollout is one episode on a task of the environment below, with its scores from 0 to 1."
        origin = "The replies were written by a model. The licences of that model and of the tasks apply."
        rows = {
            "Environment": code(public_name(settings.env.name)),
            "Scores": ", ".join(map(code, counts.score_names)),
        }
    rows |= {
        "Rollouts": ", ".join(f"{count:,} {split}" for split, count in counts.written.items()),
        "Least reward": "any" if min_reward is None else f"{min_reward:g}",
    }
    write_card(
        folder,
        {"tags": ["faraday"]} | header,
        f"# Rollouts of {code(source.name)}",
        about,
        table(dict(rows)),
        layout,
        "It includes held-out tasks. Don't train on those rollouts."
        * bool(counts.written.keys() - {"train"}),
        origin,
    )
