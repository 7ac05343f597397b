"""One episode from start to end: lay out its workspace, play it, and freeze what it leaves."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from faraday.clock import Clock
from faraday.coder.agent import coder_trial
from faraday.coder.protocol import Coder
from faraday.config.endpoints import endpoint_for
from faraday.config.settings import Settings
from faraday.gateway.account import Account
from faraday.gateway.door import Door
from faraday.gateway.sandboxes import Sandboxes
from faraday.gateway.server import Gateway
from faraday.records.activity import Visit
from faraday.records.bookmark import Bookmark
from faraday.records.episode import Episode, EpisodeLog, Message
from faraday.records.rollout import PLOT_BYTES, RolloutFolder, Submission
from faraday.records.task import Task
from faraday.rollout.alone import work_alone
from faraday.rollout.commits import watching_commits
from faraday.rollout.desk import Desk, open_desk
from faraday.rollout.harness import take_turns
from faraday.rollout.journal import Journal, rewound
from faraday.rollout.policy import Policy, Resumable
from faraday.rollout.prompts import task_prompt
from faraday.rollout.snapshot import PAPER, UNREADABLE, Snapshot, read_finished, settle, taking_snapshots
from faraday.rollout.tool_schemas import toolbox
from faraday.rollout.tools import Tools
from faraday.sandbox import Gpu, Sandbox, SandboxError, SandboxLost, ToolError
from faraday.sandbox.closing import finish
from faraday.tasks.paper import paper_files

_JUDGES_WITHOUT_HOME = ("evidence", "single")  # they never ask for the copy of a workspace that has it
_CHECK_TIME = b"""#!/bin/sh
left=$(($(cat /workspace/logs/deadline) - $(date +%s)))
echo "$((left / 60)) min $((left % 60)) s left"
"""


@dataclass(frozen=True)
class _Seat:
    """What stays the same through all of an episode's sandboxes."""

    task: Task
    policy: Policy | None
    folder: RolloutFolder
    clock: Clock
    desk: Desk
    gpu: Gpu | None
    is_lasting: bool


@dataclass(frozen=True)
class Player:
    settings: Settings
    sandboxes: Sandboxes
    gateway: Gateway
    coder: Coder

    async def play(
        self, task: Task, policy: Policy | None, folder: RolloutFolder, clock: Clock | None = None
    ) -> Submission:
        """Play one episode, or the rest of the one in `folder`, and store it with the workspace as it ended.

        With no policy, the coder is the researcher, and works alone.
        """
        clock = clock or Clock(60 * self.settings.rollout.minutes)
        is_lasting = policy is None or isinstance(policy, Resumable)
        keep_home = self.settings.judge.name not in _JUDGES_WITHOUT_HOME
        async with open_desk(self.sandboxes.disk, folder, lasting=is_lasting, keep_home=keep_home) as desk:
            async with self.sandboxes.seat() as gpu:
                seat, submission = _Seat(task, policy, folder, clock, desk, gpu, is_lasting), None
                while submission is None:
                    submission = await self._stretch(seat)
            await finish(asyncio.to_thread(folder.save_workspace, submission))
        return submission

    async def _stretch(self, seat: _Seat) -> Submission | None:
        """As far as one sandbox lasts. None if the episode is to go on in another."""
        desk, clock, policy, limits = seat.desk, seat.clock, seat.policy, self.settings.rollout
        faults: list[Exception] = []
        async with (
            self._doors(seat, faults) as (door, visits, account),
            self.sandboxes.open(desk.workspace, door, seat.gpu, home=desk.home) as sandbox,
            AsyncExitStack() as watchers,
        ):
            log, bookmark = await self._set_up(seat, sandbox)
            jobs = bookmark.jobs.model_copy(update={"open": {}})
            commits = await watchers.enter_async_context(
                watching_commits(sandbox, clock, bookmark.activity.commits or ())
            )
            journal = Journal(desk, log, bookmark, clock, policy, account, jobs, visits, commits.sightings)
            journal.faults = faults
            journal.try_coder = coder_trial(self.coder, self.sandboxes, self.gateway, account)
            if account:
                account.resume(bookmark.coder_spent, bookmark.activity.steps, bookmark.coder_seen)
            if bookmark.ending is None:
                if bookmark.holds_work:
                    journal.resume(briefly=limits.prompt == "short" and policy is not None)
                await watchers.enter_async_context(_running(clock, bookmark.seconds, desk.logs))
                await watchers.enter_async_context(journal.following())
                if seat.is_lasting:
                    await watchers.enter_async_context(
                        taking_snapshots(sandbox, desk, seat.folder, self.settings.run)
                    )
                if policy is None:
                    assert account, "only a coder with a model can work alone"
                    await work_alone(self.settings.coder.name, sandbox, account, clock, journal)
                else:
                    tools = Tools(sandbox, clock, desk.logs, limits.output_chars, toolbox(limits.tools), jobs)
                    await take_turns(policy, sandbox, tools, clock, journal, commits)
            await watchers.aclose()
            if bookmark.ending is None:
                return None
            episode = journal.end()
            freeze, submission = partial(self._freeze, seat.task, episode), None
            with suppress(SandboxLost, ToolError):
                await settle(sandbox)
                submission = await freeze(sandbox)
        journal.check_host()
        submission = submission or await read_finished(self.sandboxes, desk, freeze)
        # An agent's steps, when it works alone, are its turns.
        activity = journal.activity.model_copy(update={"steps": []} if policy is None else {})
        return replace(
            submission or Submission(seat.task, episode, b"", None, [UNREADABLE]), activity=activity
        )

    async def _set_up(self, seat: _Seat, sandbox: Sandbox) -> tuple[EpisodeLog, Bookmark]:
        """From the desk as it is, or else from the snapshot, or else from the start."""
        task, folder, policy = seat.task, seat.folder, seat.policy
        bookmark = await asyncio.to_thread(seat.desk.bookmark)
        if not bookmark and seat.is_lasting and (snapshot := await asyncio.to_thread(Snapshot.read, folder)):
            await sandbox.write_files(await paper_files(task.paper))
            await snapshot.restore(sandbox, seat.desk)
            bookmark = snapshot.bookmark
        if not bookmark:
            software = self.sandboxes.runtime.software()
            prompt = task_prompt(
                self.settings, task.caption, software=software, gpu=seat.gpu, alone=policy is None
            )
            materials = self._materials(task, prompt, with_coder=policy is not None)
            await _furnish(sandbox, await paper_files(task.paper) | materials)
            folder.snapshot.unlink(missing_ok=True)
            return EpisodeLog(folder.episode, task.id, prompt, task.split), Bookmark()
        with suppress(ToolError):
            # A killed git leaves them. With -p, this runs no program that the policy has put on its PATH.
            await sandbox.run("command -p find .git -name '*.lock' -delete", timeout=60)
            await sandbox.changed_files()
        reopening = asyncio.ensure_future(
            asyncio.to_thread(EpisodeLog.reopen, folder.episode, bookmark.turns, bookmark.last)
        )
        await finish(reopening)
        log = reopening.result()
        if isinstance(policy, Resumable):
            policy.recall(log.turns, bookmark.policy)
        bookmark.activity = rewound(bookmark.activity, bookmark.seconds)
        seat.clock.restart(bookmark.seconds)
        seat.clock.refunded = bookmark.refunded
        return log, bookmark

    @asynccontextmanager
    async def _doors(
        self, seat: _Seat, faults: list[Exception]
    ) -> AsyncIterator[tuple[Door, list[Visit], Account | None]]:
        """The ways out of the sandbox, and the records of what passes through them."""
        account, purpose = None, seat.folder.purpose(self.settings.run.folder)
        async with AsyncExitStack() as stack:
            if provider := self.coder.provider:
                endpoint = endpoint_for(self.settings, "coder", provider)
                account = self.gateway.account(endpoint, purpose, seat.clock)
                await stack.enter_async_context(account.guard())  # a provider's failure is never judged
            conversation = self.coder.conversation(seat.task)
            door = stack.enter_context(self.gateway.admit(conversation, account=account))
            on_fault = account.fail if account else faults.append
            internet, visits = await stack.enter_async_context(self.sandboxes.internet(seat.clock, on_fault))
            logs = Door({"/workspace/logs": seat.desk.logs})
            yield door | internet | self.coder.door() | logs, visits, account

    def _materials(self, task: Task, prompt: list[Message], *, with_coder: bool) -> dict[str, bytes]:
        return {
            "caption.md": f"{task.caption}\n".encode(),
            "prompt.md": f"{prompt[-1].content}\n".encode(),
            "check_time.sh": _CHECK_TIME,
            **({"coding_agent.py": program} if with_coder and (program := self.coder.program()) else {}),
        }

    async def _freeze(self, task: Task, episode: Episode, sandbox: Sandbox) -> Submission:
        plot = await sandbox.read_bytes("plot.png", limit=PLOT_BYTES, links_within=".")
        archive = await sandbox.archive(limit=self.settings.sandbox.archive_mb << 20, exclude=PAPER)
        return Submission(task, episode, archive.data, plot, archive.omitted)


async def _furnish(sandbox: Sandbox, materials: dict[str, bytes]) -> None:
    """Lay out the materials, and start a repository that ignores them."""
    ignored = "".join(f"{name}\n" for name in [*(f"/{name}" for name in materials), "/logs/", "__pycache__/"])
    await sandbox.write_files(
        {**materials, ".git/info/exclude": ignored.encode()}, executable=["check_time.sh"]
    )
    started = await sandbox.run("git init --quiet --template=", timeout=60)
    if started.exit_code != 0:
        raise SandboxError(f"git doesn't work in the sandbox: {started.output}")
    await sandbox.changed_files()  # the first turn's changes are counted from here


@asynccontextmanager
async def _running(clock: Clock, seconds: float, logs: Path) -> AsyncIterator[None]:
    """Start the clock, and keep the deadline in `logs` true: it moves whenever the clock stands still."""

    def post() -> float:
        (logs / ".deadline").write_text(f"{(deadline := time.time() + clock.left):.0f}\n")
        (logs / ".deadline").replace(logs / "deadline")
        return deadline

    async def follow(posted: float) -> None:
        while True:
            await asyncio.sleep(1)
            if clock.left and time.time() + clock.left > posted + 1:
                posted = post()

    clock.restart(seconds)
    follower = asyncio.create_task(follow(post()))
    try:
        yield
    finally:
        follower.cancel()
