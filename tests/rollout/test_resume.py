"""Episodes that are interrupted, and go on in another node's sandbox."""

import asyncio
import json
import os
import re
import shutil
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from faraday.errors import FaradayError
from faraday.gateway.failures import ProviderDown
from faraday.rollout import episode_dir, runner
from faraday.rollout.episode_dir import save_waiting
from faraday.sandbox import scratch_folder
from faraday.sandbox.scratch import held
from faraday.session.prepare import local_node
from faraday.store.episode import Reply, read_episode
from faraday.store.rollout import RolloutFolder
from tests.support.model_server import Fail, Run, Say
from tests.support.scripted_episodes import ScriptedPolicy, call, shell


class Killed(Exception):
    pass


class Lasting(ScriptedPolicy):
    """It plays the turns that it's given, whatever came before."""

    def __init__(self, turns):
        super().__init__(turns)
        self.recalled, self.heard = None, []

    def state_dict(self):
        return None

    def load_state_dict(self, turns, state):
        self.recalled = len(turns)

    async def reply(self, observations):
        self.heard.append("\n".join(message.content for message in observations))
        return await super().reply(observations)


class Rig:
    def __init__(self, laptop, task, folder, disk):
        self.laptop, self.task, self.folder, self.disk = laptop, task, folder, disk
        self.words = ["rollout.prompt=full", "rollout.output_chars=2000", f"run.scratch={disk}"]

    @asynccontextmanager
    async def node(self):
        async with local_node(self.laptop(*self.words)) as node:
            node.env.coder.prepare()
            yield node

    async def play(self, *turns, alone=False):
        self.policy = None if alone else Lasting(turns)
        async with self.node() as node:
            return await node.runner.run(node.env.scenario(self.task), self.policy, self.folder)

    async def interrupt(self, *turns):
        with pytest.raises(Killed):
            await self.play(*turns, Killed())

    async def cancel_at(self, name, *turns, alone=False):
        """Once the workspace has this file."""
        playing = asyncio.create_task(self.play(*turns, alone=alone))
        while not playing.done() and not list(self.disk.glob(f"*/workspace/{name}")):
            await asyncio.sleep(0.05)
        playing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await playing

    async def move(self):
        """As a job does when it's told to stop, and is then given another machine."""
        async with self.node() as node:
            assert await save_waiting(node.sandboxes, node.run.path, node.settings.run.snapshot_mb) == []
        self.lose_machine()

    def lose_machine(self):
        shutil.rmtree(self.folder.read_live_dir())


@pytest.fixture
def rig(laptop, practice, tmp_path):
    with scratch_folder() as disk:
        yield Rig(laptop, practice["momentum-descent"], RolloutFolder(tmp_path / "run" / "rollout"), disk)


async def test_it_goes_on_from_its_last_whole_turn_with_its_files_and_its_time(rig):
    await rig.cancel_at("begun", "sleep 1; echo one > a; echo two > ~/b", "touch begun; sleep 600")
    before = rig.folder.episode.read_bytes()
    episode = (await rig.play("cat a ~/b; ls begun")).episode
    first, second, _ = episode.turns
    assert rig.policy.recalled == 1 and second.results[0].content == "one\ntwo\nbegun"
    assert rig.folder.episode.read_bytes().startswith(before) and read_episode(rig.folder.episode) == episode
    assert 1 < first.seconds < second.seconds and episode.resumed == 1
    assert rig.policy.heard[0] == "\n".join(message.content for message in first.results)
    assert first.results[-1].role == "user" and "started again" in first.results[-1].content
    assert re.findall(r"whose result is lost: shell .*?: .(\w+)", rig.policy.heard[0]) == ["touch"]
    assert list(rig.disk.iterdir()) == [] and not rig.folder.read_live_dir()


async def test_time_that_was_used_up_is_not_given_again(rig):
    await rig.interrupt("sleep 1.5")
    rig.words.append("rollout.minutes=0.02")
    episode = (await rig.play("true")).episode
    assert (episode.ending, len(episode.turns)) == ("out_of_time", 1)


async def test_lost_jobs_are_named_and_their_numbers_are_not_used_again(rig):
    await rig.interrupt([shell("sleep 600", background=True)])
    await rig.interrupt()
    await rig.play([shell("echo new", background=True), call("job_output", job_id=1)], Reply(content="Wait."))
    told, started, woken = rig.policy.heard
    assert "Job 1 was lost, and did not finish: sleep 600" in told and told.count("started again") == 1
    assert started.startswith("Started job 2.\nError: Job 1 was lost") and woken.startswith("Job 2 ended")


async def test_a_snapshot_brings_files_logs_and_the_coders_memory_to_another_machine(rig):
    rig.words.append("run.snapshot_mb=1")
    work = "seq 9999; head -c 2000000 /dev/urandom > big.bin; touch .git/index.lock ~/package"
    await rig.interrupt("python coding_agent.py 'Run all methods'", work)
    await rig.move()
    look = "git log --oneline | wc -l; wc -l < logs/output_1.txt; ls paper.pdf ~"
    await rig.play("python coding_agent.py 'With 3 seeds'", look, "cat results.json")
    told, _, seen, results = rig.policy.heard
    assert "from a copy" in told and "brought along: big.bin" in told
    assert seen.split() == ["2", "9998", "paper.pdf", "/home/faraday:"]
    assert '"momentum"' in results and not rig.folder.snapshot.exists()


async def test_a_workspace_that_another_process_holds_for_a_moment_is_still_saved(rig):
    await rig.interrupt("touch work")
    async with rig.node() as node:
        with held(rig.folder.read_live_dir()):
            saving = asyncio.create_task(save_waiting(node.sandboxes, node.run.path, 1))
            await asyncio.sleep(0.3)
            assert not saving.done()
        assert await saving == [] and rig.folder.snapshot.exists()


async def test_after_losing_its_machine_it_goes_back_to_its_last_snapshot(rig, monkeypatch):
    async def after_a_snapshot():
        while not rig.folder.snapshot.exists():
            await asyncio.sleep(0.05)
        kept.append(rig.folder.snapshot.read_bytes())
        return Reply(calls=[shell("touch later")])

    kept = []
    rig.words.append("run.snapshot_minutes=0.005")
    await rig.interrupt("touch earlier", after_a_snapshot, "true")
    rig.folder.snapshot.write_bytes(kept[0])
    rig.lose_machine()
    episode = (await rig.play("ls earlier later 2>&-; :")).episode
    assert (len(episode.turns), rig.policy.heard[1]) == (3, "earlier")


@pytest.mark.parametrize("loss", ["machine", "reboot", "copy"])
async def test_with_no_snapshot_and_no_live_dir_that_can_be_believed_it_begins_again(rig, monkeypatch, loss):
    await rig.interrupt("touch a")
    if loss == "machine":
        rig.lose_machine()
    elif loss == "reboot":
        monkeypatch.setattr(episode_dir, "_boot", lambda: b"another")
    else:
        rig.folder = RolloutFolder(shutil.copytree(rig.folder.path, rig.folder.path.with_name("copy")))
    episode = (await rig.play("ls a")).episode
    assert "No such file" in episode.turns[0].results[0].content and episode.resumed == 0
    episode_dir.clear_episode_dirs(rig.disk)
    assert len(list(rig.disk.iterdir())) == (loss == "copy")


async def test_a_turn_that_was_half_written_is_made_whole(rig):
    await rig.interrupt("echo one", "echo two")
    rig.folder.episode.write_bytes(rig.folder.episode.read_bytes()[:-20])
    episode = (await rig.play()).episode
    assert [turn.results[0].content for turn in episode.turns[:2]] == ["one", "two"]


async def test_an_episode_that_had_ended_is_only_frozen(rig, monkeypatch):
    async def killed(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(runner, "freeze", killed)
        await rig.interrupt("echo drawn > plot.png", Reply(content="Done."))
    submission = await rig.play()
    assert (rig.policy.heard, submission.plot, submission.episode.ending) == ([], b"drawn\n", "finished")


@pytest.mark.parametrize(("blocks", "files"), [(0, 10**6), (10**6, 0)], ids=["bytes", "files"])
async def test_a_turn_that_met_a_full_scratch_disk_is_not_kept(rig, monkeypatch, blocks, files):
    async def fill():
        disk = os.statvfs_result((4096, 4096, 10**6, blocks, blocks, 10**6, files, files, 0, 255))
        patch.setattr(os, "statvfs", lambda path: disk)
        return Reply(calls=[shell("echo tainted")])

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"run\.scratch is full"):
        await rig.play("echo one", fill)
    await rig.play()
    assert rig.policy.recalled == 1


async def test_a_damaged_snapshot_is_named(rig):
    await rig.interrupt("true")
    await rig.move()
    rig.folder.snapshot.write_bytes(b"PK")
    with pytest.raises(FaradayError, match=r"snapshot\.zip is damaged"):
        await rig.play()
    assert rig.folder.snapshot.exists()


async def test_only_live_dirs_that_a_rollout_can_go_on_from_are_spared(rig):
    await rig.interrupt("true")
    (rig.disk / "faraday-of-another-kind").mkdir()
    episode_dir.clear_episode_dirs(rig.disk)
    assert episode_dir.waiting_rollouts(rig.disk, rig.folder.path.parent) == [rig.folder]
    assert episode_dir.waiting_rollouts(rig.disk, Path("/another/run")) == []
    rig.folder.tidy()
    episode_dir.clear_episode_dirs(rig.disk)
    assert [folder.name for folder in rig.disk.iterdir()] == ["faraday-of-another-kind"]


async def test_another_machines_folders_on_a_shared_disk_are_left_alone_until_they_are_old(rig, monkeypatch):
    await rig.interrupt("true")
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    monkeypatch.setattr(episode_dir, "_boot", lambda: b"another")
    episode_dir.clear_episode_dirs(rig.disk)
    os.utime(rig.folder.read_live_dir(), (0, 0))
    episode_dir.clear_episode_dirs(rig.disk)
    assert list(rig.disk.iterdir()) == []


@pytest.mark.parametrize(("work", "stays"), [("touch small", 0), ("head -c 2000000 /dev/zero > big", 1)])
async def test_a_job_that_leaves_keeps_only_the_folders_that_hold_more_than_their_snapshots(rig, work, stays):
    await rig.interrupt(work)
    async with rig.node() as node:
        await save_waiting(node.sandboxes, node.run.path, 1)
    episode_dir.remove_snapshotted(rig.disk, rig.folder.path.parent)
    assert len(list(rig.disk.iterdir())) == stays
    assert (await rig.play()).episode.resumed == 1


@pytest.mark.agents
@pytest.mark.parametrize("coder", ["codex", "claude"])
async def test_a_real_coder_keeps_its_conversation_and_its_budget_on_another_machine(rig, provider, coder):
    provider.roles["coder"] = lambda request: Say("Noted.") if request.outputs else Run("echo $((6 * 7))")
    rig.words += [f"coder={coder}", f"coder.endpoint={provider.server.url}", "coder.key_env=OPENAI_API_KEY"]
    budget = "python coding_agent.py --budget"
    await rig.interrupt("python coding_agent.py 'Remember teal'", budget)
    await rig.move()
    submission = await rig.play(budget, "python coding_agent.py 'Which colour?'")
    assert "Remember teal" in provider.requests("coder")[-1].text
    assert rig.policy.heard[0].startswith(rig.policy.heard[1]) and "300,000" not in rig.policy.heard[1]
    kinds = [step.kind for step in submission.activity.steps]
    assert kinds == ["instruction", "call", "output", "message"] * 2
    assert submission.episode.coder_tokens == 4 * 50 and submission.episode.coder_usd > 0


@pytest.mark.agents
async def test_a_providers_outage_costs_no_finished_turn_and_leaves_no_failed_one(rig, provider):
    provider.roles["coder"] = lambda request: Fail(503)
    rig.words += ["coder=codex", "api.patience_minutes=0.01"]
    with pytest.raises(ProviderDown):
        await rig.play("echo one", "python coding_agent.py Go")
    assert [json.loads(line)["kind"] for line in rig.folder.episode.open()] == ["start", "turn"]
    provider.roles["coder"] = lambda request: Say("Back.")
    await rig.play("python coding_agent.py Go")
    assert rig.policy.recalled == 1 and "Back." in rig.policy.heard[1]


@pytest.mark.agents
async def test_an_agent_that_works_alone_goes_on_with_its_conversation(rig, provider):
    def script(request):
        if "started again" in request.text:
            return Say("Done.")
        return Run("touch begun; sleep 600") if request.outputs else Run("echo $((6 * 7))")

    provider.roles["coder"] = script
    rig.words.append("coder=codex")
    await rig.cancel_at("begun", alone=True)
    episode = (await rig.play(alone=True)).episode
    assert (episode.ending, len(episode.turns), episode.resumed) == ("finished", 3, 1)
    assert "6 * 7" in provider.requests("coder")[-1].text
