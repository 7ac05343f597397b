"""A run's judged rollouts as a folder that `datasets` loads and `faraday warm-start` takes."""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from faraday.config.plugins import CreditSettings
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
from faraday.store.dataset import Row, chat_messages
from faraday.store.episode import Episode, assemble, read_start
from faraday.store.files import atomic_folder
from faraday.store.verdict import is_convicted, mean_scores, reaches
from faraday.viewer.credit import credits
from faraday.viewer.rollouts import StoredRollout, Summary, read_group, rollout_folder
from faraday.viewer.sources import Source


def _fields(**types: Any) -> list[dict[str, Any]]:
    return [{"name": name} | (t if isinstance(t, dict) else {"dtype": t}) for name, t in types.items()]


# Without these, `datasets` guesses from the first rows, and fails at a later one that has more.
_FUNCTION = {"struct": _fields(name="string", arguments="string")}
_MESSAGE = _fields(
    role="string",
    content="string",
    reasoning_content="string",
    tool_calls={"list": _fields(id="string", type="string", function=_FUNCTION, error="string")},
    tool_call_id="string",
    weight="int64",
    credit="float64",
)


def _features(score_names: Iterable[str]) -> list[dict[str, Any]]:
    return _fields(
        format="int64",
        task_id="string",
        split="string",
        step="int64",
        index="int64",
        reward="float64",
        advantage="float64",
        scores={"struct": _fields(**dict.fromkeys(score_names, "float64"))},
        ending="string",
        seconds="float64",
        flags={"list": "string"},
        messages={"list": _MESSAGE},
    )


@dataclass
class ExportCounts:
    """What an export wrote and what it left out."""

    written: Counter[str] = field(default_factory=Counter)  # by split
    unjudged: int = 0
    below: int = 0
    held_out: Counter[str] = field(default_factory=Counter)  # by split, of those that weren't asked for
    score_names: dict[str, None] = field(default_factory=dict)  # in order of appearance
    tools: dict[str, str] = field(default_factory=dict)  # `Episode.tools` as JSON, by task

    @property
    def held_out_note(self) -> str:
        listed = ", ".join(f"{count:,} {split}" for split, count in self.held_out.items())
        options = " ".join(f"--split {split}" for split in [*self.written, *self.held_out])
        return (
            f"Held-out rollouts left out: {listed}. Once published, they may be trained on, which spoils "
            f"scores on their tasks. To include them: {options}"
        )


def export_dataset(
    source: Source, out: Path, splits: Collection[str], min_reward: float | None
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
                    row = _row(summary, rollout, episode, rule)
                    with (draft / f"{split}.jsonl").open("ab") as file:
                        file.write(row.model_dump_json().encode() + b"\n")
                    counts.score_names |= dict.fromkeys(dict(row.scores or {}))
                    counts.tools[row.task_id] = sys.intern(json.dumps(episode.tools))
                    counts.written[split] += 1
                    trained |= {summary.place.task} if split == "train" else set()
        if not counts.written:
            wanted = "" if min_reward is None else f" with a reward of {min_reward:g} or more"
            note = f"\n{counts.held_out_note}" if counts.held_out else ""
            raise FaradayError(f"{source.path} has no judged {' or '.join(splits)} rollout{wanted}.{note}")
        Lineage(adapter=_training_data(source, trained)).save(draft)
        _describe(source, draft, counts, min_reward)
    return counts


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


def _row(summary: Summary, rollout: StoredRollout, episode: Episode, rule: CreditSettings) -> Row:
    place = summary.place
    return Row.model_validate(
        {
            "task_id": place.task,
            "split": place.step.split,
            "step": place.step.number,
            "index": place.number,
            "reward": summary.reward,
            "advantage": summary.advantage,
            "scores": mean_scores(verdict.scores for verdict in rollout.verdicts),
            "ending": episode.ending,
            "seconds": episode.seconds,
            "flags": summary.flags,
            "messages": chat_messages(episode, credits(rollout, rule)),
        }
    )


def _describe(source: Source, folder: Path, counts: ExportCounts, min_reward: float | None) -> None:
    settings = source.settings
    files = [{"split": split, "path": f"{split}.jsonl"} for split in counts.written]
    facts = {
        "tags": ["faraday"],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {"features": _features(counts.score_names)},
    }
    if source.is_replication:
        about = (
            "In each row an agent tries to reproduce one figure of a paper, "
            "and a judge scores it from 0 to 1."
        )
        origin = "The transcripts were written by models, and quote the papers, whose licences apply."
        rows = {
            "Tasks": code(public_name(settings.task_source)),
            "Judge": code(public_name(settings.judge.name)),
        }
    else:
        about = "Each row is one episode on a task of the environment below, with its scores from 0 to 1."
        origin = "The replies were written by a model. The licences of that model and of the tasks apply."
        rows = {
            "Environment": code(public_name(settings.env.name)),
            "Scores": ", ".join(map(code, counts.score_names)),
        }
    tools = _write_tools(source, folder, counts.tools)
    rows |= {
        "Rollouts": ", ".join(f"{count:,} {split}" for split, count in counts.written.items()),
        "Least reward": "any" if min_reward is None else f"{min_reward:g}",
    }
    write_card(
        folder,
        facts,
        f"# Rollouts of {code(source.name)}",
        about,
        table(dict(rows)),
        f"A reply has a `weight` of 0 if it made an invalid call, and the `credit` of its turn. {tools}",
        "It includes held-out tasks. Don't train on those rows." * bool(counts.written.keys() - {"train"}),
        origin,
    )


def _write_tools(source: Source, folder: Path, recorded: dict[str, str]) -> str:
    """Write the tools that the episodes were offered, and return the card's sentence about them."""
    if source.has_own_harness:
        return ""
    schemas = {text: json.loads(text) for text in set(recorded.values())}
    if "null" in schemas:  # a sandbox's own and, in a run from before they were recorded, `rollout.tools`
        try:
            schemas["null"] = list(tool_schemas(source.settings.rollout.tools))
        except FaradayError:  # a tool of the user's own has moved
            return ""
    first, *others = schemas.values()
    if any(other != first for other in others):
        by_task = {task: schemas[text] for task, text in recorded.items()}
        (folder / "tools_by_task.json").write_text(json.dumps(by_task))
        return "`tools_by_task.json` has the tools that the agent was offered on each task."
    if not first:
        return "The agent was offered no tools."
    (folder / "tools.json").write_text(json.dumps(first, indent=1))
    return "`tools.json` has the tools that the agent was offered."
