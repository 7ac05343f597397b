"""The machine's faults are not judged as the policy's doing, and a policy gains nothing by causing any."""

import asyncio
import errno
import os
import shutil
import socket
from contextlib import suppress

import psutil
import pytest

from faraday.coder.agents import AgentCoder
from faraday.coder.inside import places
from faraday.coder.inside.steps import CRASHED
from faraday.envs.replication.judges.evidence.gather import run_experiment
from faraday.envs.replication.practice.coder import PracticeCoder
from faraday.gateway import sandboxes
from faraday.gateway.door import Door
from faraday.rollout import recorder as journal
from faraday.sandbox import Sandbox, SandboxError, ToolError, scratch_folder
from faraday.session.prepare import local_node
from faraday.store.episode import Reply, read_episode, read_so_far
from faraday.store.rollout import RolloutFolder, read_workspace
from tests.support.model_server import Run, Say
from tests.support.scripted_episodes import ScriptedPolicy, shell

FULL = ["rollout.prompt=full"]


class Resumable(ScriptedPolicy):
    def state_dict(self):
        return None

    def load_state_dict(self, turns, state):
        pass


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(journal, "_SHUTDOWN_SECONDS", 0)
    monkeypatch.setattr(sandboxes, "_PROXY_POLL_SECONDS", 0.02)


@pytest.fixture
def disk():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture
def folder(tmp_path):
    return RolloutFolder(tmp_path / "run" / "rollout")


@pytest.fixture
def task(practice):
    return practice["momentum-descent"]


@pytest.fixture
def open_node(laptop, disk):
    return lambda *words: local_node(laptop(*FULL, f"run.scratch={disk}", *words))


def stored_files(submission):
    return {entry.path for entry in read_workspace(submission.workspace)}


def kill_descendants(is_wanted):
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if is_wanted(process):
                process.kill()


async def kill_sandbox():
    kill_descendants(lambda process: process.name() == "bwrap")
    return Reply(calls=[shell("sleep 600")])


async def test_kills_from_outside_never_end_an_episode(harness):
    submission = await harness.play("echo kept > a", *[kill_sandbox] * 3, "cat a", settings=FULL)
    *_, lost, again, _ = submission.episode.turns
    assert "started again" in lost.results[-1].content and again.results[0].content == "kept"
    assert submission.episode.ending == "finished"


async def test_a_machine_that_keeps_killing_gives_nothing_to_judge(harness, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_OUTSIDE_KILLS", 1)
    with pytest.raises(SandboxError, match="killed 2 times"):
        await harness.play("true", kill_sandbox, kill_sandbox)
    assert read_episode(harness.folder.episode) is None


async def test_a_rollout_is_not_blamed_when_the_machine_kills_its_rerun(open_node, task, folder, monkeypatch):
    run = Sandbox.run

    async def killed(sandbox, command, **options):
        if "git clone" in command:
            await kill_sandbox()
            command = "sleep 600"
        return await run(sandbox, command, **options)

    async with open_node("judge.samples=1") as node:
        submission = await node.runner.run(node.env.scenario(task), Resumable([]), folder)
        monkeypatch.setattr(Sandbox, "run", killed)
        rollout = await node.judge(submission, folder)
    assert (rollout.reward, rollout.broke_judge) == (None, False) and "killed from outside" in rollout.failure


async def test_a_rerun_that_a_neighbours_memory_killed_is_not_a_failed_one(open_node, monkeypatch):
    async def killed(_):
        return 5.0

    async with open_node() as node, node.sandboxes.fresh() as sandbox:
        assert (await run_experiment(sandbox, ".")).results is None
        monkeypatch.setattr(Sandbox, "oom_seconds", killed)
        with pytest.raises(SandboxError, match="ran out of memory"):
            await run_experiment(sandbox, ".")


async def test_an_unjudged_home_is_kept_only_while_its_rollout_is(open_node, task, folder, disk):
    async def homes_at_the_next_command():
        async with open_node():
            return list(disk.glob("*/home/data"))

    async with open_node("judge=rubric") as node:
        await node.runner.run(node.env.scenario(task), ScriptedPolicy(["touch ~/data"]), folder)
    assert await homes_at_the_next_command()
    shutil.rmtree(folder.path)
    assert not await homes_at_the_next_command()


async def test_a_policy_that_keeps_wrecking_its_sandbox_is_judged_on_what_it_left(harness, monkeypatch):
    run = Sandbox.run

    async def wreckable(sandbox, command, **options):
        if command == "wreck":
            sandbox._channel.give_up("The sandbox's guest stopped answering.")
        return await run(sandbox, command, **options)

    monkeypatch.setattr(Sandbox, "run", wreckable)
    submission = await harness.play("touch a; kill -9 1 -1", "wreck", "wreck", "wreck", "true", settings=FULL)
    assert (submission.episode.ending, len(submission.episode.turns)) == ("sandbox_lost", 4)
    assert "a" in stored_files(submission)


@pytest.mark.parametrize("is_oom", [True, False], ids=["by the kernel", "by anyone"])
async def test_only_an_out_of_memory_kill_earns_its_time_back(harness, monkeypatch, disk, is_oom):
    (counts := disk / "vmstat").write_text("oom_kill 0\n")
    door = PracticeCoder.door
    monkeypatch.setattr(PracticeCoder, "door", lambda coder: door(coder) | Door({"/proc/vmstat": counts}))

    async def kill_job():
        await asyncio.sleep(1)  # A younger process has no work to lose.
        with counts.open("r+") as file:
            file.write(f"oom_kill {is_oom:d}\n")
        kill_descendants(lambda process: process.cmdline() == ["sleep", "7004"])
        return Reply(content="Waiting.")

    job = [shell("touch begun; exec sleep 7004", background=True), shell("until [ -e begun ]; do :; done")]
    told = "\n".join(await harness.results(job, kill_job, settings=FULL))
    assert "Job 1 ended" in told and ("no fault of yours" in told) == is_oom


@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), ToolError("No memory.")])
async def test_a_machine_that_cannot_read_workspaces_gives_nothing_to_judge(
    open_node, task, folder, monkeypatch, error
):
    async def fail(*_, **__):
        raise error

    async with open_node() as node:
        with monkeypatch.context() as patch, pytest.raises((OSError, SandboxError)):
            patch.setattr(Sandbox, "archive", fail)
            await node.runner.run(node.env.scenario(task), Resumable(["touch work"]), folder)
        assert folder.read_submission(task) is None
        assert "work" in stored_files(await node.runner.run(node.env.scenario(task), Resumable([]), folder))


async def test_files_that_a_policy_locks_are_still_judged(harness):
    submission = await harness.play("mkdir src; touch src/run.py; chmod 000 src/run.py src ~ .")
    assert "src/run.py" in stored_files(submission) and submission.omitted == []


async def test_a_turn_that_met_a_dead_proxy_is_played_again_when_it_is_back(
    open_node, task, folder, monkeypatch
):
    async def answer(reader, writer):
        with suppress(asyncio.IncompleteReadError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndata")
        writer.close()

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # It refuses connections until it listens.
        port = proxy.getsockname()[1]
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        fetch = f"curl -s --noproxy '' http://127.0.0.1:{port}/"
        async with open_node("sandbox.internet=true", f"sandbox.allowed_hosts=[127.0.0.1:{port}]") as node:
            with pytest.raises(SandboxError, match="could not reach the site's proxy"):
                await node.runner.run(node.env.scenario(task), Resumable(["echo one", fetch]), folder)
            assert len(read_so_far(folder.episode)[1]) == 1
            again = asyncio.create_task(node.runner.run(node.env.scenario(task), Resumable([fetch]), folder))
            assert not (await asyncio.wait([again], timeout=0.5))[0]
            async with await asyncio.start_server(answer, sock=proxy):
                turns = (await again).episode.turns
    assert [turn.results[0].content for turn in turns[:2]] == ["one", "data"]


@pytest.mark.agents
async def test_a_coder_that_crashes_goes_on_with_its_instruction(open_node, task, folder, provider):
    def coder(request):
        if "You crashed" in request.text:
            return Say("Finished after all.")
        kill_descendants(lambda process: process.name() == "codex")
        return Run("true")

    provider.roles["coder"] = coder
    async with open_node("coder=codex", "rollout.output_chars=2000") as node:
        node.env.coder.prepare()
        submission = await node.runner.run(
            node.env.scenario(task), Resumable(["python coding_agent.py Go"]), folder
        )
    assert "Finished after all." in submission.episode.turns[0].results[0].content


@pytest.mark.agents
@pytest.mark.parametrize("is_alone", [False, True], ids=["directed", "alone"])
async def test_a_coder_that_is_broken_on_this_machine_gives_nothing_to_judge(
    open_node, task, folder, provider, monkeypatch, disk, is_alone
):
    (broken := disk / "codex").write_text("#!/bin/sh\nkill -SEGV $$\n")
    broken.chmod(0o755)
    door = AgentCoder.door
    monkeypatch.setattr(
        AgentCoder, "door", lambda coder: door(coder) | Door({places.binary("codex"): broken})
    )
    policy = None if is_alone else Resumable(["python coding_agent.py Go"])
    async with open_node("coder=codex", "rollout.output_chars=2000") as node:
        node.env.coder.prepare()
        with pytest.raises(SandboxError, match="codex doesn't work on this machine"):
            await node.runner.run(node.env.scenario(task), policy, folder)
    assert read_so_far(folder.episode)[1] == []


@pytest.mark.agents
async def test_a_policy_that_fakes_the_coders_crash_is_judged(open_node, task, folder, provider):
    provider.roles["coder"] = lambda request: Say("OK")
    async with open_node("coder=codex") as node:
        node.env.coder.prepare()
        submission = await node.runner.run(
            node.env.scenario(task), Resumable([f"echo {CRASHED}"] * 2), folder
        )
    assert (submission.episode.ending, submission.episode.resumed) == ("finished", 0)
    assert len(provider.requests("coder")) == 1 and submission.activity.steps == []
