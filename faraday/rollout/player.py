"""One episode from start to end: lay out its workspace, play it, and freeze what it leaves."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from faraday.clock import Clock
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
from faraday.rollout.journal import Journal, interruption_notice, rewound
from faraday.rollout.policy import Policy, Resumable
from faraday.rollout.prompts import task_prompt
from faraday.rollout.snapshot import PAPER, Snapshot, taking_snapshots
from faraday.rollout.tool_schemas import toolbox
from faraday.rollout.tools import Tools
from faraday.sandbox import Gpu, Sandbox, SandboxError, SandboxLost, ToolError
from faraday.tasks.paper import paper_text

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
        async with open_desk(self.sandboxes.disk, folder, lasting=is_lasting) as desk:
            async with self.sandboxes.seat() as gpu:
                seat, submission = _Seat(task, policy, folder, clock, desk, gpu, is_lasting), None
                while submission is None:
                    submission = await self._stretch(seat)
            folder.save_workspace(submission)
        return submission

    async def _stretch(self, seat: _Seat) -> Submission | None:
        """As far as one sandbox lasts. None if the episode is to go on in another."""
        desk, clock, policy, limits = seat.desk, seat.clock, seat.policy, self.settings.rollout
        async with (
            self._doors(seat) as (door, visits, account),
            self.sandboxes.open(desk.workspace, door, seat.gpu, home=desk.home) as sandbox,
            AsyncExitStack() as watchers,
        ):
            log, bookmark = await self._set_up(seat, sandbox)
            jobs = bookmark.jobs.model_copy(update={"open": {}})
            commits = await watchers.enter_async_context(
                watching_commits(sandbox, clock, bookmark.activity.commits or ())
            )
            journal = Journal(desk, log, bookmark, clock, policy, account, jobs, visits, commits.sightings)
            if account:
                account.resume(bookmark.coder_spent, bookmark.activity.steps, bookmark.coder_seen)
            if bookmark.ending is None:
                if bookmark.holds_work:
                    bookmark.resumed += 1
                    is_taught = limits.prompt == "short" and policy is not None
                    journal.notice = interruption_notice(bookmark, briefly=is_taught)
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
                    await take_turns(policy, log.news(journal.notice), tools, clock, journal, commits)
            await watchers.aclose()
            if bookmark.ending is None:
                return None
            episode = journal.end()
            submission = await self._freeze(sandbox, seat.task, episode)
        journal.check_host()
        if submission is None:
            async with self.sandboxes.open(desk.workspace) as sandbox:
                submission = await self._freeze(sandbox, seat.task, episode)
        # An agent's steps, when it works alone, are its turns.
        activity = journal.activity.model_copy(update={"steps": []} if policy is None else {})
        # A workspace that can't be read is the policy's doing, so it's judged as an empty one.
        return replace(submission or Submission(seat.task, episode, b"", None), activity=activity)

    async def _set_up(self, seat: _Seat, sandbox: Sandbox) -> tuple[EpisodeLog, Bookmark]:
        """From the desk as it is, or else from the snapshot, or else from the start."""
        task, folder, policy = seat.task, seat.folder, seat.policy
        bookmark = seat.desk.bookmark()
        if not bookmark and seat.is_lasting and (snapshot := await asyncio.to_thread(Snapshot.read, folder)):
            await sandbox.write_files(_paper(task))
            await snapshot.restore(sandbox, seat.desk)
            bookmark = snapshot.bookmark
        if not bookmark:
            software = self.sandboxes.runtime.software()
            prompt = task_prompt(
                self.settings, task.caption, software=software, gpu=seat.gpu, alone=policy is None
            )
            await _furnish(sandbox, self._materials(task, prompt, with_coder=policy is not None))
            folder.snapshot.unlink(missing_ok=True)
            return EpisodeLog(folder.episode, task.id, prompt, task.split), Bookmark()
        with suppress(ToolError):
            # A killed git leaves them. With -p, this runs no program that the policy has put on its PATH.
            await sandbox.run("command -p find .git -name '*.lock' -delete", timeout=60)
            await sandbox.changed_files()
        log = EpisodeLog.reopen(folder.episode, bookmark.turns, bookmark.last)
        if isinstance(policy, Resumable):
            policy.recall(log.turns, bookmark.policy)
        bookmark.activity = rewound(bookmark.activity, bookmark.seconds)
        seat.clock.restart(bookmark.seconds)
        return log, bookmark

    @asynccontextmanager
    async def _doors(self, seat: _Seat) -> AsyncIterator[tuple[Door, list[Visit], Account | None]]:
        """The ways out of the sandbox, and the records of what passes through them."""
        account, purpose = None, seat.folder.purpose(self.settings.run.folder)
        async with AsyncExitStack() as stack:
            if provider := self.coder.provider:
                endpoint = endpoint_for(self.settings, "coder", provider)
                account = self.gateway.account(endpoint, purpose, seat.clock)
                await stack.enter_async_context(account.guard())  # a provider's failure is never judged
            conversation = self.coder.conversation(seat.task)
            door = stack.enter_context(self.gateway.admit(conversation, account=account))
            internet, visits = await stack.enter_async_context(self.sandboxes.internet(seat.clock))
            logs = Door({"/workspace/logs": seat.desk.logs})
            yield door | internet | self.coder.door() | logs, visits, account

    def _materials(self, task: Task, prompt: list[Message], *, with_coder: bool) -> dict[str, bytes]:
        return {
            **_paper(task),
            "caption.md": f"{task.caption}\n".encode(),
            "prompt.md": f"{prompt[-1].content}\n".encode(),
            "check_time.sh": _CHECK_TIME,
            **({"coding_agent.py": program} if with_coder and (program := self.coder.program()) else {}),
        }

    async def _freeze(self, sandbox: Sandbox, task: Task, episode: Episode) -> Submission | None:
        with suppress(SandboxLost, ToolError):
            await sandbox.stop_processes()
            plot = await sandbox.read_bytes("plot.png", limit=PLOT_BYTES)
            limit = self.settings.sandbox.archive_mb << 20
            archive = await sandbox.archive(limit=limit, exclude=PAPER)
            return Submission(task, episode, archive.data, plot, archive.omitted)
        return None


def _paper(task: Task) -> dict[str, bytes]:
    return dict(zip(PAPER, [task.paper.read_bytes(), paper_text(task.paper).encode()], strict=True))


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
