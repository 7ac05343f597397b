"""An evaluation in a folder of its own, from start to end, or from where it was interrupted."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from filelock import FileLock, Timeout

from faraday.config.resolve import to_yaml
from faraday.errors import FaradayError
from faraday.orchestrator.evaluating.arena import conclude, open_arena
from faraday.orchestrator.evaluating.request import Request
from faraday.orchestrator.evaluating.timeline import choose_commits
from faraday.orchestrator.preflight import check_evaluation, rehearsal_notes
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.retention import in_use
from faraday.orchestrator.stored import read_stored
from faraday.records.atomic import write_atomically
from faraday.records.evaluation import Evaluation
from faraday.records.run_folder import RunFolder

_IDENTITY = "evaluation.json"
_WORK = ("desk.json", "snapshot.zip", "workspace.tar.gz", "verdicts.json")


def evaluate(request: Request, progress: Progress) -> Evaluation:
    """Within `claimed`. Only rollouts that lack a verdict are worked on, and with none nothing is started."""
    settings, subject, tasks = request.settings, request.subject, request.tasks
    store = RunFolder(settings.run.folder)
    stored = conclude(settings, subject, tasks, request.name, store)
    if judged := sum(bool(outcome.samples) for outcome in stored.rollouts):
        progress.say(f"{judged} of {len(stored.rollouts)} rollouts have their verdicts already")
    if judged < len(stored.rollouts):
        for note in rehearsal_notes(settings, tasks):
            progress.say(note)
        with open_arena(settings, subject, tasks, progress) as arena:
            stored = arena.play(tasks, request.name)
    if not settings.eval.commits:
        return stored
    if jobs := choose_commits(settings, tasks, subject.agent.step or 0):
        with open_arena(settings, replace(subject, model=None), tasks, progress) as arena:  # no sampler
            arena.judge_commits(jobs)
    return conclude(settings, subject, tasks, request.name, store)


@contextmanager
def claimed(request: Request) -> Iterator[None]:
    """Become the one writer of the request's folder, unless that holds anything but this very evaluation."""
    settings, subject, store = request.settings, request.subject, RunFolder(request.settings.run.folder)
    stamp = store.path / _IDENTITY
    try:
        if not stamp.exists():
            if store.path.exists() and any(not file.name.startswith(".") for file in store.path.iterdir()):
                raise FaradayError(f"{store.path} holds other files. Give out= a new or empty folder.")
            check_evaluation(settings, request.tasks, subject.roles, sampling=subject.seat == "sampler")
        store.path.mkdir(parents=True, exist_ok=True)
        held = FileLock(store.path / ".lock", blocking=False).acquire()
    except Timeout:
        raise FaradayError(f"Another process is working in {store.path}.") from None
    except OSError as error:
        raise FaradayError(f"out={store.path} can't be used: {error.strerror}.") from None
    with held, in_use(subject.agent.checkpoint):
        # Until there are any, nothing depends on the settings. Workspaces may be deleted to make room.
        if any(file.name in _WORK for file in store.path.rglob("*")):
            _check_same(request)
        else:
            shutil.rmtree(store.rubrics, ignore_errors=True)
        write_atomically(stamp, json.dumps({"format": 1, "identity": request.identity}, indent=2) + "\n")
        write_atomically(store.config, to_yaml(settings))
        yield


def _check_same(request: Request) -> None:
    folder, now = request.settings.run.folder, request.identity
    then = read_stored(folder / _IDENTITY, "identity")["identity"]
    # A setting that a later Faraday adds has no bearing on whether this is the same evaluation.
    if changed := [key for key in then if then[key] != now.get(key)]:
        changed = ["agent"] if "agent" in changed else changed
        told = [
            f"another {key}"
            if key in ("checkpoint", "model")
            else "other tasks"
            if key == "tasks"
            else f"{key}={then[key]} (now {now.get(key)})"
            for key in changed
        ]
        raise FaradayError(
            f"The evaluation in {folder} was started with {', '.join(told)}. "
            "Go back to that, or give another out=."
        )
