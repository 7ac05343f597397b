"""A task's own time, hardware and packages, and the run's packages."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from faraday import shipped
from faraday.cli.replicate import replication_settings
from faraday.cluster.node import RolloutRequest
from faraday.cluster.placement import Machine, place, resource_problem
from faraday.cluster.worker import RolloutWorker
from faraday.config.resolve import resolve
from faraday.envs.replication.task_set import load_tasks
from faraday.sandbox.gpus import Card, Gpu
from faraday.session.plan.cost import rollouts_estimate
from faraday.session.plan.forecast import make_plan
from faraday.session.results import protocol
from faraday.store.episode import Ending
from faraday.store.rollout import RolloutFolder
from tests.sandbox.package_index import offer_wheels, wheel
from tests.support.model_server import Run, Say
from tests.support.scripted_provider import answer, turns_in


@pytest.fixture
def make_task(tmp_path, practice):
    def make(requirements=None, **fields):
        folder = tmp_path / "set/double-q"
        shutil.copytree(shipped.PRACTICE_TASKS / "double-q", folder, dirs_exist_ok=True)
        (folder.parent / "tasks.jsonl").write_text(json.dumps(practice["double-q"].model_dump() | fields))
        if requirements:
            (folder / "requirements.txt").write_text(requirements)
        return load_tasks(folder.parent)[0]

    return make


@pytest.mark.agents
async def test_the_episode_and_the_judges_rerun_get_what_the_task_asks_for(
    provider, laptop, make_task, tmp_path, monkeypatch
):
    offer_wheels(monkeypatch, tmp_path, wheel(), wheel("other", says="too"))
    (tmp_path / "run.txt").write_text("other")
    task = make_task("greeting", minutes=480, gpus=2, cpus=2, memory_mb=3000)
    look = "greet; other; echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS; df -m --output=size /tmp"
    provider.roles["researcher"] = lambda r: Say("Done.") if r.outputs else Run(f"{look}; ./check_time.sh")
    rerun = Run(f"python /evidence/rerun.py '{look}'")
    provider.roles["judge"] = lambda request: answer(turns_in(request)) if request.outputs else rerun
    words = "judge=baseline", "judge.samples=1", "rollout.prompt=full", "rollout.context_tokens=8000"
    settings = laptop(*words, "rollout.output_chars=2000", f"sandbox.packages={tmp_path}/run.txt")
    cards = [Gpu(f"GPU-{n}", "a share", (), "NVIDIA H200") for n in range(3)]
    worker = RolloutWorker(settings, None, None, cards * 2)
    await worker.start()
    try:
        job = RolloutRequest(task, RolloutFolder(tmp_path / "run/0"), "0", policy_kind="api")
        assert (await worker.roll_out(job, None)).reward == 0.5
        asked, told = provider.requests("researcher")
        provider.roles["researcher"] = lambda request: Run("sleep 60")
        brief = replace(job, task=make_task(minutes=0.02), folder=RolloutFolder(tmp_path / "run/1"))
        provider.roles["judge"] = lambda request: answer(turns_in(request))
        episode = (await worker.roll_out(brief, None)).episode
    finally:
        await worker.close()

    assert "- 480 minutes." in asked.text and "and also greeting and other." in asked.text
    assert "2 CPU cores, 3,000 MB of memory and 2 GPUs, each an NVIDIA H200." in asked.text
    assert "479 min" in told.last or "480 min" in told.last
    for seen in (told.last, provider.requests("judge")[1].last):
        assert all(text in seen for text in ("hello\n", "too\n", "GPU-0,GPU-1 2\n", " 750\n"))
    assert episode.ending == Ending.OUT_OF_TIME and episode.seconds < 10


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gpus": 8}, "The task double-q asks for gpus=8, and a sandbox can have 0."),
        ({"cpus": 10_000}, "The task double-q asks for cpus=10000"),
        ({"memory_mb": 10**9}, "The task double-q asks for memory_mb=1000000000"),
        ({"requirements": "-e ."}, "double-q/requirements.txt, line 1"),
        ({"requirements": "absent"}, "No matching distribution found for absent"),
    ],
)
def test_what_a_task_cannot_have_is_refused_before_any_request(
    provider, faraday, make_task, tmp_path, monkeypatch, fields, message
):
    offer_wheels(monkeypatch, tmp_path)
    assert message in faraday("replicate", make_task(**fields).folder, code=1)
    assert not provider.server.requests


@pytest.mark.parametrize("command", [["train"], ["evaluate", "agent=api", "split=train"]])
def test_training_and_evaluation_refuse_it_too(provider, faraday, make_task, command):
    make_task(gpus=1, split="train")
    printed = faraday(*command, "recipe=stage_iv", "profile=laptop", "tasks.path=set", code=1)
    assert "The task double-q asks for gpus=1" in printed and not Path("runs").exists()


def test_resources_and_packages_are_hashed_only_where_there_are_some(laptop, make_task, practice, tmp_path):
    assert make_task(minutes="").fingerprint() == practice["double-q"].fingerprint()
    fields = [{}, {"gpus": 0}, {"minutes": 5}, {"requirements": "a"}, {"requirements": "b"}]
    assert len({make_task(**each).fingerprint() for each in fields}) == len(fields)
    protocols = []
    for text in "ab":
        (tmp_path / "pip.txt").write_text(text)
        protocols.append(protocol(laptop(f"sandbox.packages={tmp_path}/pip.txt")))
    assert protocols[0] != protocols[1] and "sandbox.packages" not in protocol(laptop())


def test_the_part_of_a_card_that_the_models_lend_is_no_whole_gpu(make_task):
    lending = "sampler=vllm", "sampler.colocate=true", "sandbox.gpu=shared", "sandbox.shared_gb=10"
    machine = Machine(8, (Card("GPU-0", "NVIDIA H100", 80, "", True, False, ()),))
    workers = place(resolve(["recipe=stage_iv", "profile=one_gpu", *lending]), [machine]).workers
    assert workers[0].gpu_slots and "a sandbox can have 0" in resource_problem([make_task(gpus=1)], workers)


def test_estimates_go_by_a_tasks_own_minutes(make_task, tmp_path):
    def usd(task, *words):
        settings = replication_settings([f"tasks.path={tmp_path}/set", f"run.dir={tmp_path}/run", *words])
        return rollouts_estimate(settings, ["coder"], 1, [task]).total

    assert usd(make_task(minutes=5)) == usd(make_task(), "rollout.minutes=5") < usd(make_task())
    make_task(minutes=90, split="train")
    inputs = make_plan(resolve(["recipe=stage_iv", "profile=laptop", f"tasks.path={tmp_path}/set"])).inputs
    assert inputs.episode_minutes == inputs.slowest_minutes == 90
