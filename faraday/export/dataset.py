"""A run's judged rollouts as a folder that `datasets` loads and `faraday warm-start` takes."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from faraday.export.rollouts import ExportCounts, ExportedRollout, default_tools
from faraday.store.dataset import Row, chat_messages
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


class DatasetWriter:
    """Writes each rollout as a row of its split's JSON Lines file."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._tools: dict[str, str] = {}  # `Episode.tools` as JSON, by task

    def add(self, folder: Path, rollout: ExportedRollout) -> None:
        row = Row(**rollout.facts, messages=chat_messages(rollout.episode, rollout.credits))
        with (folder / f"{row.split}.jsonl").open("ab") as file:
            file.write(row.model_dump_json().encode() + b"\n")
        self._tools[row.task_id] = sys.intern(json.dumps(rollout.episode.tools))

    def finish(self, folder: Path, counts: ExportCounts) -> tuple[dict[str, Any], str]:
        files = [{"split": split, "path": f"{split}.jsonl"} for split in counts.written]
        header = {
            "configs": [{"config_name": "default", "data_files": files}],
            "dataset_info": {"features": _features(counts.score_names)},
        }
        replies = "A reply has a `weight` of 0 if it made an invalid call, and the `credit` of its turn."
        return header, f"{replies} {_write_tools(self._source, folder, self._tools)}"


def _write_tools(source: Source, folder: Path, recorded: dict[str, str]) -> str:
    """Write the tools that the episodes were offered, and return the card's sentence about them."""
    if source.has_own_harness:
        return ""
    schemas = {text: json.loads(text) for text in set(recorded.values())}
    if "null" in schemas:
        schemas["null"] = default_tools(source)
    if None in schemas.values():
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
