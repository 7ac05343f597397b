"""An exported task's `task.toml`: its limits, its network rules, and what its verifier is given."""

import json
import re
from collections.abc import Mapping
from typing import Any

from faraday.config.endpoints import endpoint_for
from faraday.config.settings import Settings
from faraday.envs.replication.harbor_export.network import agent_network, verifier_network
from faraday.envs.replication.harbor_export.verifier_config import TRAJECTORY
from faraday.envs.replication.task import FigureTask
from faraday.sandbox.guest.wire import WORKSPACE

_BUILD_SECONDS = 3600  # the research image has torch and TeX
_SPARE_SECONDS = 600
_TRIES = 3  # of a judge's sample, at most
_JUDGE_MEMORY_MB = 2048
_METADATA = {"split", "paper_id", "year", "domain", "topic", "label"}


def task_toml(settings: Settings, task: FigureTask) -> str:
    sandbox, judge = settings.sandbox, settings.judge
    memory_mb = task.memory_mb or sandbox.memory_mb
    hardware = {"cpus": task.cpus or sandbox.cpus, "memory_mb": memory_mb, "gpus": gpus_of(settings, task)}
    if judge.name == "evidence":
        key_env, judge_minutes = None, judge.samples * judge.minutes
        judge_hardware = hardware | {"memory_mb": max(memory_mb, _JUDGE_MEMORY_MB)}
    else:
        key_env = endpoint_for(settings, "judge").key_env
        judge_minutes = judge.minutes + settings.api.patience_minutes
        judge_hardware = {"cpus": 1, "memory_mb": _JUDGE_MEMORY_MB}
    built = {"build_timeout_sec": _BUILD_SECONDS}
    tables: dict[str, dict[str, Any]] = {
        "": {"schema_version": "1.4", "artifacts": [WORKSPACE, str(TRAJECTORY)]},
        "task": {
            "name": f"faraday/{re.sub(r'[.]+', '.', task.id)}",  # Harbor refuses two dots in a row
            "description": f"Reproduce {task.label} of the paper {task.paper_id}.",
        },
        "metadata": task.model_dump(include=_METADATA, exclude_none=True) | {"judge": judge.name},
        "agent": {"timeout_sec": 60 * minutes_of(settings, task)},
        "environment": built | hardware | {"storage_mb": sandbox.disk_mb} | agent_network(sandbox),
        "verifier": {
            "environment_mode": "separate",
            "user": "root",
            "timeout_sec": 60 * _TRIES * judge_minutes + _SPARE_SECONDS,
        },
        "verifier.env": {key_env: f"${{{key_env}}}"} if key_env else {},
        "verifier.environment": built | judge_hardware | verifier_network(settings),
    }
    return "\n".join(_table(name, fields) for name, fields in tables.items() if fields)


def minutes_of(settings: Settings, task: FigureTask) -> float:
    return task.minutes or settings.rollout.minutes


def gpus_of(settings: Settings, task: FigureTask) -> int:
    """Harbor gives only whole cards, so a share of one becomes one."""
    return int(settings.sandbox.gpu != "none") if task.gpus is None else task.gpus


def _table(name: str, fields: Mapping[str, Any]) -> str:
    # For texts, numbers and lists of them, JSON is TOML, except that TOML wants DEL escaped.
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items()]
    return f"[{name}]\n" * bool(name) + "".join(lines).replace("\x7f", "\\u007f")
