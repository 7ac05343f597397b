"""The host against a guest that misbehaves."""

import errno
import sys
from contextlib import nullcontext

import pytest

from faraday.sandbox import Launch, SandboxError, SandboxKilled, SandboxLost, channel, open_sandbox
from faraday.sandbox.guest.wire import LENGTHS, OVER_MEMORY_SHARE, frame

RUNTIMES = ["bubblewrap"]  # No runtime changes any of this.


class FakeRuntime:
    """A runtime whose guest is the given script."""

    def __init__(self, script):
        self.script = script

    def launch(self, workspace, read_only, limits, home):
        return nullcontext(Launch([sys.executable, "-IS", "-c", self.script], env={}))


def answering(reply, then="while os.read(0, 9999): pass"):
    ready = frame({"id": 0, "value": None})
    return FakeRuntime(
        f"import os, time\nfor r in {[ready, reply]}: os.read(0, 9999); os.write(1, r)\n{then}"
    )


async def test_a_failed_start_gives_the_runtimes_words(workspace):
    with pytest.raises(SandboxError, match="no such image"):
        async with open_sandbox(FakeRuntime("raise SystemExit('no such image')"), workspace):
            pass


@pytest.mark.parametrize(
    "reply",
    [
        LENGTHS.pack(2**60, 0),
        LENGTHS.pack(2, 2**60),
        LENGTHS.pack(3, 0) + b"\xff{{",
        LENGTHS.pack(2, 0) + b"[]",
        frame({"id": []}),
        frame({"id": 1, "value": {"output": 5}}),
    ],
)
async def test_a_malformed_reply_loses_the_sandbox(workspace, reply):
    async with open_sandbox(answering(reply), workspace) as sandbox:
        for _ in range(2):
            with pytest.raises(SandboxLost, match="malformed"):
                await sandbox.run("true", timeout=30)


@pytest.mark.parametrize(
    ("end", "is_excused"),
    [
        ("os.kill(os.getpid(), 9)", True),
        (f"os.write(2, {OVER_MEMORY_SHARE.encode()}); os.kill(os.getpid(), 9)", False),
        ("os._exit(1)", False),
    ],
    ids=["killed", "killed when greedy", "crashed"],
)
async def test_only_a_kill_that_the_sandbox_did_not_provoke_is_the_machines(workspace, end, is_excused):
    async with open_sandbox(answering(b"", then=end), workspace) as sandbox:
        with pytest.raises(SandboxLost) as loss:
            await sandbox.run("true", timeout=30)
    assert isinstance(loss.value, SandboxKilled) == is_excused


async def test_a_failing_disk_is_not_reported_as_a_tools_error(workspace):
    reply = frame({"id": 1, "error": "Input/output error", "errno": errno.EIO})
    async with open_sandbox(answering(reply), workspace) as sandbox:
        with pytest.raises(OSError, match="can't be read"):
            await sandbox.archive(limit=1000)


async def test_a_silent_guest_is_given_up_and_killed(workspace, monkeypatch):
    async with open_sandbox(answering(b"", then="time.sleep(1000)"), workspace) as sandbox:
        monkeypatch.setattr(channel, "TIMEOUT_SECONDS", 0.5)
        with pytest.raises(SandboxLost, match="stopped answering"):
            await sandbox.wait_job(1)


async def test_a_quiet_job_is_not_taken_for_a_silent_guest(sandbox, monkeypatch):
    monkeypatch.setattr(channel, "TIMEOUT_SECONDS", 2)
    assert (await sandbox.wait_job(await sandbox.start_job("sleep 3.5"))).exit_code == 0
