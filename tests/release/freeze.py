"""Freezes a release: has its own code write each kind of stored folder, and packs them for the tests.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/freeze.py [PART ...]

It writes `frozen/COMMIT.tar.xz` and `frozen/COMMIT.json` beside itself. Never make a release's files again
with later code. With PARTs, only those are made, in what an earlier try left in /tmp/faraday-release.
"""

import io
import itertools
import json
import re
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from commands import BUILD, CAMPAIGN, EVALUATE_API, MADE_IN, SWEEP, TRAIN, evaluate_checkpoint

from faraday import shipped
from tests.support.command import Command, is_alive
from tests.support.model_server import Hang, ModelServer
from tests.support.scripted_campaign import GOOD, MODEST, TASK, Plan, ScriptedModel, claim, submit
from tests.support.scripted_provider import ROLES, answer, open_provider, turns_in
from tests.taskgen.build.articles import article

FROZEN = Path(__file__).resolve().parent / "frozen"
PATIENCE_SECONDS = 300
CODEX_PROMPTS = re.compile(rb'("base_instructions":\{"text":"|"(?=<permissions instr))(?:[^"\\]|\\.)*"')
PRACTICE = ("momentum-descent", "ucb-bandit", "milstein-growth", "verlet-energy")  # two train, two test


def found(pattern):
    return sorted(MADE_IN.glob(pattern))


def start(argv, *leftovers):
    for folder in (folder for pattern in leftovers for folder in found(pattern)):
        shutil.rmtree(folder)
    return Command(MADE_IN, *argv)


def wait(command, until):
    """Polls far more often than `Command.watch`, since a practice episode lasts about a second."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not until():
        assert command.process.poll() is None and time.monotonic() < deadline, command.log.read_text()
        time.sleep(0.05)


def descendants(command, named=""):
    return [p for p in psutil.Process(command.process.pid).children(recursive=True) if is_alive(p, named)]


@contextmanager
def killed(argv, *leftovers):
    """At the block's end, SIGKILL for all the command's processes at once, as when a machine is lost."""
    command = start(argv, *leftovers)
    try:
        yield command
    finally:
        if command.process.poll() is None:
            processes = [psutil.Process(command.process.pid), *descendants(command)]
            for act, process in itertools.product([psutil.Process.suspend, psutil.Process.kill], processes):
                with suppress(psutil.Error):
                    act(process)
            command.process.wait()


def has_a_turn(snapshot):
    with suppress(FileNotFoundError), zipfile.ZipFile(snapshot) as archive:
        return json.loads(archive.read("bookmark.json"))["turns"]


def inputs(provider):
    from tests.support.chat_models import save_tokenizer
    from tests.support.tiny_models import save_tiny_model

    lines = map(json.loads, (shipped.PRACTICE_TASKS / "tasks.jsonl").read_text().splitlines())
    tasks = [task for task in lines if task["id"] in PRACTICE]
    practice = MADE_IN / "tasks/practice"
    for task in tasks:
        shutil.copytree(shipped.PRACTICE_TASKS / task["id"], practice / task["id"])
    (practice / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    captions = [file.read_text() for file in sorted(shipped.PRACTICE_TASKS.glob("*/caption.md"))]
    vocabulary = len(save_tokenizer(MADE_IN / "tiny", texts=captions))
    shape = {"hidden_size": 64, "max_position_embeddings": 1024, "initializer_range": 0.25}
    save_tiny_model(MADE_IN / "tiny", vocab_size=vocabulary, **shape)
    shutil.copytree(TASK, MADE_IN / "regression", ignore=shutil.ignore_patterns("__pycache__"))


def task_set(provider):
    article(MADE_IN / "papers/a.pdf", 1, plots=(None, None), diagram=True)
    article(MADE_IN / "papers/b.pdf", 2)
    (MADE_IN / "papers/papers.csv").write_text("file,year,domain\na.pdf,2012,ml\nb.pdf,2020,science\n")
    start(BUILD, "tasks/papers").output()


def run(provider):
    """Killed in step 2, with a rollout that is judged, one that is half judged, and one after a turn."""
    scores, late = itertools.cycle([0.1, 0.9, 0.4, 0.6, 0.3]), []

    def judge(request):
        late.extend(found("runs/stage*/metrics.jsonl"))
        return Hang() if len(late) == 4 else answer(turns_in(request), score=next(scores))

    provider.roles["judge"] = judge
    rollouts = "runs/stage*/rollouts/train/step_000002/*/*"
    with killed(TRAIN, "runs/stage*") as command:
        wait(command, lambda: len(late) >= 4 and descendants(command, "coding_agent.py"))
        for sampler in descendants(command, "ray::sampler"):
            sampler.suspend()  # so the episode stays where it is, after the coder's turn
        wait(command, lambda: any(map(has_a_turn, found(f"{rollouts}/snapshot.zip"))))
        wait(command, lambda: found(f"{rollouts}/samples.json") and found(f"{rollouts}/verdicts.json"))


def finished_evaluation(provider):
    scores = itertools.cycle([0.2, 0.7, 0.5])
    provider.roles["judge"] = lambda request: answer(turns_in(request), score=next(scores))
    (folder,) = found("runs/stage*")
    start(evaluate_checkpoint(folder), "evaluations/stage*").output()


def killed_evaluation(provider):
    """With Codex and the rubric judge. One rollout is judged, and the other has had the coder's turn."""
    second_turns = []

    def researcher(request):
        second_turns.extend([request] * (len(request.outputs) == 1))
        return Hang() if any(request is late for late in second_turns[1:]) else ROLES["researcher"](request)

    provider.roles |= ROLES | {"researcher": researcher}
    rollouts = "evaluations/gpt*/rollouts/*/*/*/*"
    with killed(EVALUATE_API, "evaluations/gpt*") as command:
        wait(command, lambda: found(f"{rollouts}/verdicts.json") and len(second_turns) > 1)
        wait(command, lambda: any(map(has_a_turn, found(f"{rollouts}/snapshot.zip"))))


def sweep(provider):
    """One point is finished, and the other has not begun."""
    with killed(SWEEP, "runs/sweep*") as command:
        wait(command, lambda: "seed_1: train" in command.log.read_text())
    assert not found("runs/sweep*/logs/*.failure"), command.log.read_text()


def campaign(provider):
    """Killed in its second cycle, with a candidate evaluated."""
    scripted_model = ScriptedModel()
    scripted_model.plans = [Plan("Model each region", [submit(MODEST) + claim()])]
    scripted_model.plans.append(Plan("Add odd powers", [submit(GOOD), Hang()]))
    with ModelServer(scripted_model) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", server.url)
        with killed(CAMPAIGN, "campaigns") as command:
            wait(
                command,
                lambda: any("reopened" in s and "odd powers" in s for s in scripted_model.heard("execution")),
            )


def own_words(conversation):
    """An archive of Codex's sessions, without its built-in prompts and databases, which aren't ours."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(conversation)) as old, tarfile.open(None, "w:gz", packed) as new:
        for member in (member for member in old if member.name.endswith((".jsonl", ".txt"))):
            content = CODEX_PROMPTS.sub(rb'\1Left out."', old.extractfile(member).read())
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def scrub():
    """Take out what names this machine, or was written by others."""
    for runner in found("runs/sweep*/.runner.json"):
        runner.unlink()
    for desk in found("**/desk.json"):  # as on another machine, it names a folder that isn't there
        desk.write_text(json.dumps(json.loads(desk.read_bytes()) | {"path": f"{MADE_IN}/lost"}))
    for conversation in found("campaigns/**/conversation.tar.gz"):
        conversation.write_bytes(own_words(conversation.read_bytes()))
    for snapshot in found("evaluations/**/snapshot.zip"):
        with zipfile.ZipFile(snapshot) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(snapshot, "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, own_words(content) if name == "conversations.tar.gz" else content)


def pack(provider):
    from pins import pins

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    commit = subprocess.check_output(["git", "-C", shipped.ROOT, "rev-parse", "HEAD"], text=True)[:7]
    FROZEN.mkdir(exist_ok=True)
    scrub()
    shutil.copytree(shipped.JUDGE_PROMPTS, MADE_IN / "judge_prompts", dirs_exist_ok=True)
    with tarfile.open(FROZEN / f"{commit}.tar.xz", "w:xz", preset=9) as archive:
        for folder in found("*/"):
            if folder.name != "cache":
                archive.add(folder, folder.name, filter=anonymous)
    (FROZEN / f"{commit}.json").write_text(json.dumps(pins(), indent=1) + "\n")


PARTS = [inputs, task_set, run, finished_evaluation, killed_evaluation, sweep, campaign, pack]

if __name__ == "__main__":
    print(f"Freezing the code in {shipped.ROOT}")
    MADE_IN.mkdir(exist_ok=len(sys.argv) > 1)
    for part in PARTS:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(part.__name__, flush=True)
            (MADE_IN / "cache/faraday/programs").unlink(missing_ok=True)
            with pytest.MonkeyPatch.context() as patch, open_provider(patch, MADE_IN / "cache") as provider:
                part(provider)
