"""Train on real papers while the provider and the processes fail, and check that no result shows it.

The run has the real vLLM, trainer, Codex and rubric judge, on a scripted provider. It needs
`scripts/setup --dev`. The same command goes on with an interrupted benchmark. Settings after the options go
to the run.
"""

import argparse
import json
import os
import random
import shlex
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from faults import Trial, all_well, damage

from faraday import cli
from faraday.config.resolve import resolve
from faraday.envs.replication.task_set import load_tasks
from faraday.store.episode import Episode, ToolCall
from faraday.store.ledger import Ledger
from faraday.store.rollout import find_rollouts
from tests.support import scripted_provider
from tests.support.model_server import Fail, Hang, ModelServer, Request, Run

SETTINGS = """
    recipe=stage_iv profile=laptop sampler=vllm coder=codex judge=rubric train.steps=6 eval.rollouts=1
    rollout.slots=8 rollout.context_tokens=640 api.patience_minutes=0.25 run.max_usd=1000
"""
RATE_LIMIT_SECONDS = 10


@dataclass(frozen=True)
class Event:
    """It begins at a request of this role, once this share of the run's episodes have been played."""

    name: str
    role: str
    share: float


# With the usual set, the first 30% of the episodes and the last 30% are held-out ones.
EVENTS = [
    Event("rate_limit", "coder", 0.02),
    Event("revoked_key", "judge", 0.15),
    Event("kill_vllm", "coder", 0.36),
    Event("budget_exceeded", "coder", 0.48),
    Event("kill_driver", "judge", 0.6),
    Event("budget_exceeded", "judge", 0.85),
]
ERRORS = {
    "rate_limit": (429, "rate_limit_exceeded", "Too many requests."),
    "revoked_key": (401, "invalid_api_key", "This key has been revoked."),
    "budget_exceeded": (400, "budget_exceeded", "This key has used its budget."),
}


class Provider:
    """Plays every role, and logs each request in a file, so that its count outlasts this process."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self.armed: Event | None = None  # the next event, when it's due
        self.active: Event | None = None

    def __call__(self, request: Request) -> Any:
        role = scripted_provider.role_of(request)
        if self.armed and self.armed.role == role:
            self.active, self.armed = self.armed, None
        event, score = self.active and self.active.name, round(random.uniform(0.1, 0.9), 9)
        append(self._log, {"role": role, "during": event, "score": score})
        if event in ERRORS:
            status, code, message = ERRORS[event]
            return Fail(status, {"Retry-After": 2}, {"error": {"code": code, "message": message}})
        if event == "kill_driver":
            return Hang()
        if role == "judge":
            return (
                scripted_provider.answer(scripted_provider.turns_in(request), score)
                if request.outputs
                else Run("ls")
            )
        return scripted_provider.ROLES[role](request)


def append(log: Path, line: dict[str, Any]) -> None:
    with log.open("a") as file:
        print(json.dumps(line), file=file)


def lines(log: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, log.read_bytes().splitlines())) if log.exists() else []


def carry_out(event: Event, trial: Trial, provider: Provider, episodes: int) -> bool:
    """Returns whether it happened before the run ended."""
    while len(list(trial.run.path.glob("rollouts/*/*/*/*/workspace.tar.gz"))) < event.share * episodes:
        if not trial.tick():
            return False
    provider.armed = event
    while provider.active is None:
        if not trial.tick():
            return False
    print(f"{event.name}, at a request of the {event.role} after step {len(trial.run.metrics())}", flush=True)
    starts, began = trial.starts, time.monotonic()
    if event.name == "kill_vllm":
        kill_vllm(trial)
    elif event.name == "rate_limit":
        while time.monotonic() < began + RATE_LIMIT_SECONDS and trial.tick():
            pass
    else:  # it lasts until the command has ended
        if event.name == "kill_driver":
            trial.driver.kill()
        while trial.starts == starts and trial.tick():
            pass
    provider.active = None
    return True


def kill_vllm(trial: Trial) -> None:
    killed = 0
    for process in trial.family():
        with suppress(psutil.NoSuchProcess):
            if any(word.startswith(("faraday.sampler.vllm", "VLLM::")) for word in process.cmdline()):
                process.kill()
                killed += 1
    if not killed:
        sys.exit("The run has no vLLM server.")


def failed_coder_calls(episode: Episode) -> int:
    """The scripted coder always finishes, so a well-formed call that didn't has met a fault."""
    failed = 0
    for turn in episode.turns:
        for call, result in zip(turn.reply.calls, turn.results, strict=False):
            with suppress(ValueError):
                words = shlex.split(str(call.arguments.get("command"))) if isinstance(call, ToolCall) else []
                if len(words) == 3 and words[:2] == ["python", "coding_agent.py"] and words[2][:1].isalpha():
                    failed += "] Done." not in result.content
    return failed


def findings(trial: Trial, requests: list[dict[str, Any]], held_out: set[str]) -> dict[str, object]:
    """Each is true or empty if all is well."""
    rollouts = [folder.read() for folder in find_rollouts(trial.run.path)]
    episodes = [rollout.episode for rollout in rollouts if rollout.episode]
    given = Counter(line["score"] for line in requests if line["role"] == "judge")
    stored = Counter(verdict.scores.visual_fidelity for each in rollouts for verdict in each.verdicts)
    in_ledger = {role: spent.requests for role, spent in Ledger(trial.run.ledger).by_role().items()}
    scores = trial.run.held_out().values()
    return damage(trial) | {
        "rollouts_without_three_verdicts": sum(len(rollout.verdicts) != 3 for rollout in rollouts),
        "verdicts_not_from_the_judge": (stored - given).total(),
        "episodes_with_a_failed_coder": sum(bool(failed_coder_calls(episode)) for episode in episodes),
        "episodes_out_of_time": sum(episode.ending == "out_of_time" for episode in episodes),
        "requests_not_in_the_ledger": Counter(line["role"] for line in requests) - Counter(in_ledger),
        "both_scores_cover_every_task": len(scores) == 2
        and all(set(score.by_task) == held_out and not score.failed for score in scores),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papers", type=Path, help="a folder of PDFs, of which some are held out")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-bad-day"))
    args = parser.parse_intermixed_args()
    out = args.out.absolute()
    tasks, request_log, event_log = out / "tasks", out / "requests.jsonl", out / "events.jsonl"
    if any(out.glob("*")) and not event_log.exists():
        parser.error(f"{out} holds other files. Give --out a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    event_log.touch()
    if not (out / "run").exists() and cli.main(["tasks", "build", str(args.papers), "--out", str(tasks)]):
        return 1
    words = [*SETTINGS.split(), f"tasks.path={tasks}", *args.settings]
    train, rollouts = (settings := resolve(words)).train, settings.eval.rollouts
    held_out = {task.id for task in load_tasks(tasks) if task.split == "test"}
    episodes = train.steps * train.tasks_per_step * train.group_size + 2 * rollouts * len(held_out)

    began, provider = time.monotonic(), Provider(request_log)
    with ModelServer(provider) as server:
        os.environ |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": scripted_provider.KEY}
        trial = Trial(out, words)
        try:
            for event in EVENTS[len(lines(event_log)) :]:
                if carry_out(event, trial, provider, episodes):
                    append(event_log, {"name": event.name, "step": len(trial.run.metrics())})
            while trial.tick():
                pass
        finally:
            trial.driver.kill()

    requests, ledger = lines(request_log), Ledger(trial.run.ledger).total()
    found = findings(trial, requests, held_out) | {"every_event": len(lines(event_log)) == len(EVENTS)}
    counts = {
        "rollouts": len(find_rollouts(trial.run.path)),
        "held_out_tasks": len(held_out),
        "requests": len(requests),
        "ledger_requests": ledger.requests,
        "requests_during": Counter(f"{line['during']}/{line['role']}" for line in requests if line["during"]),
        "starts": trial.starts,
        "minutes": round((time.monotonic() - began) / 60, 1),
    }
    print(json.dumps(counts | found | {"passed": all_well(found)}))
    return not all_well(found)


if __name__ == "__main__":
    sys.exit(main())
