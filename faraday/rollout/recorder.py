"""Commits an episode's turns with its state, and tells the policy what an interruption cost."""

import asyncio
import errno
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from pydantic import JsonValue

from faraday.clock import Clock
from faraday.coder.inside.steps import CRASHED
from faraday.config.user_code import describe
from faraday.errors import FaradayError
from faraday.gateway.account import Account
from faraday.gateway.experiment import ExperimentModels
from faraday.rollout.episode_dir import EpisodeDir
from faraday.rollout.policy import Policy, Resumable
from faraday.rollout.scenario import SandboxScenario, Scenario
from faraday.sandbox import Sandbox, SandboxError, SandboxKilled, SandboxLost
from faraday.store.episode import (
    Activity,
    Ending,
    Episode,
    EpisodeLog,
    EpisodeState,
    Jobs,
    MalformedCall,
    Sighting,
    ToolCall,
    Turn,
    Visit,
)
from faraday.store.task import resources_of

_FULL_DISK_BYTES, _FULL_DISK_FILES = 16 << 20, 100
_EVERY_SECONDS = 2
_MOST_LOST_SANDBOXES = 2  # at the next, it's taken to be the policy's doing
_MOST_OUTSIDE_KILLS = 5  # at the next, the machine is unfit to play on
_MOST_NAMES = 10
_CALL_CHARS = 300
_SHUTDOWN_SECONDS = 2


@dataclass
class EpisodeRecorder:
    """A turn is committed when the state is saved. After a crash, the episode's file is repaired from it."""

    log: EpisodeLog
    state: EpisodeState
    clock: Clock
    policy: Policy | None
    scenario: Scenario
    save: Callable[[EpisodeState], None]
    notice: str | None = None  # what the policy is told before its next turn

    def add(self, *turns: Turn, ending: Ending | None = None) -> None:
        """Commit these turns: all of them or, after a kill, none."""
        if turns and self.notice:
            turns, self.notice = (turns[0].model_copy(update={"notice": self.notice}), *turns[1:]), None
        state = self.state
        state.scenario = self._scenario_state()
        for turn in turns[:-1]:
            self.log.add(turn)
        state.turns, state.ending = state.turns + len(turns), ending
        state.last = turns[-1] if turns else state.last
        state.policy = self.policy.state_dict() if isinstance(self.policy, Resumable) else None
        self._save(charging=True)
        for turn in turns[-1:]:
            self.log.add(turn)

    def end(self) -> Episode:
        state = self.state
        assert state.ending
        return self.log.end(
            state.ending,
            state.seconds,
            state.resumed,
            state.coder_spent,
            state=state.scenario,
            has_workspace=isinstance(self.scenario, SandboxScenario),
        )

    def _scenario_state(self) -> JsonValue:
        """A copy, as it will be after a resume."""
        try:
            copy: JsonValue = json.loads(json.dumps(self.scenario.state_dict(), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise FaradayError(f"{describe(self.scenario.state_dict)} must return JSON: {error}.") from None
        return copy

    def _save(self, *, charging: bool) -> None:
        """Save the state. With `charging`, the time and money spent so far count against the episode."""
        if charging:
            self.state.seconds, self.state.refunded = self.clock.elapsed, self.clock.refunded
        self.save(self.state)


@dataclass(kw_only=True)
class SandboxRecorder(EpisodeRecorder):
    """For as long as one sandbox lasts. The lists are those that the host's watchers add to."""

    directory: EpisodeDir
    account: Account | None
    experiment: ExperimentModels
    jobs: Jobs
    visits: Sequence[Visit]
    commits: Sequence[Sighting]
    faults: Sequence[Exception]  # the host's, where there is no account to hold them
    try_coder: Callable[[], Awaitable[None]] | None  # raises if it crashes in an untouched sandbox

    def __post_init__(self) -> None:
        self._earlier_visits = self.state.activity.visits
        if not self.state.turns:  # what `setup` left, since a coder that works alone resumes with no turn
            self.state.scenario = self._scenario_state()

    @property
    def activity(self) -> Activity:
        steps = self.account.steps if self.account else []
        return Activity(
            steps=steps,
            visits=[*self._earlier_visits, *self.visits],
            commits=list(self.commits),
            experiment=self.experiment.spent,
        )

    def begin(self, calls: Sequence[ToolCall | MalformedCall]) -> None:
        """If this turn is cut off, its work stays in the files, and the policy has no memory of it."""
        for call in calls:
            if isinstance(call, ToolCall):
                text = f"{call.name} {json.dumps(call.arguments)}"
                self.state.begun.append(text[:_CALL_CHARS] + "…" * (len(text) > _CALL_CHARS))
        del self.state.begun[:-_MOST_NAMES]
        self._save(charging=False)

    def add(self, *turns: Turn, ending: Ending | None = None) -> None:
        """The host's faults are raised first, so that no turn which they spoiled is committed."""
        self.check_host()
        state = self.state
        state.jobs, state.begun, state.lost_files = self.jobs.model_copy(deep=True), [], None
        super().add(*turns, ending=ending)

    def resume(self, *, briefly: bool = False) -> None:
        """Go on in a new sandbox, and tell the policy so before its next turn."""
        self.state.resumed += 1
        self.notice = interruption_notice(self.state, briefly=briefly)
        self.jobs.open.clear()

    async def lost_sandbox(self, loss: SandboxLost, since: float) -> Ending | None:
        """None if the episode may go on in another. The work that was lost began at `since`, on the clock."""
        # A scheduler ends a job by signalling all its processes. Then this one ends now, and logs no turn.
        with self.clock.paused():
            await asyncio.sleep(_SHUTDOWN_SECONDS)
        if resources_of(self.scenario.task).image:  # no other sandbox would have what the policy did
            if isinstance(loss, SandboxKilled):
                raise loss
            return Ending.SANDBOX_LOST
        if isinstance(loss, SandboxKilled):
            self._refund(self.clock.elapsed - since, str(loss))
            return None
        self.state.lost_sandboxes += 1
        return Ending.SANDBOX_LOST if self.state.lost_sandboxes > _MOST_LOST_SANDBOXES else None

    async def refund_oom(self, sandbox: Sandbox) -> str | None:
        """What to tell the policy, if a neighbour's use of memory has killed a process of its own."""
        if not (seconds := min(await sandbox.oom_seconds(), self.clock.elapsed)):
            return None
        self._refund(seconds, "The machine ran out of memory. Lower rollout.slots or sandbox.memory_mb.")
        return (
            "The machine ran out of memory through no fault of yours, and killed one of your processes. "
            f"You have {seconds:.0f} s more to run it again."
        )

    def _refund(self, seconds: float, cause: str) -> None:
        self.state.outside_kills += 1
        if self.state.outside_kills > _MOST_OUTSIDE_KILLS:
            raise SandboxError(f"An episode's work was killed {self.state.outside_kills} times. {cause}")
        self.clock.refunded += seconds

    async def check_coder(self, output: str) -> None:
        """The policy can fake or cause a crash of the coder, so a report only prompts the host's test."""
        if CRASHED in output and self.try_coder:
            await self.try_coder()
            self.try_coder = None  # it's sound, and each test costs a request

    def check_host(self) -> None:
        if self.account and self.account.fault:
            raise self.account.fault
        for fault in self.faults:
            raise fault
        if not self.directory.is_whole:
            raise OSError(errno.ENOENT, "A workspace was removed from run.scratch", str(self.directory.path))
        disk = os.statvfs(self.directory.path)  # When it's full, the policy's writes may have failed.
        if disk.f_bavail * disk.f_frsize < _FULL_DISK_BYTES or disk.f_favail < min(
            disk.f_files, _FULL_DISK_FILES
        ):
            raise OSError(errno.ENOSPC, "run.scratch is full", str(self.directory.path.parent))

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """The files keep what the coder did in a turn that is cut off, so the judge must see that too."""

        async def follow() -> None:
            while True:
                await asyncio.sleep(_EVERY_SECONDS)
                if self.policy is None or self.activity != self.state.activity:
                    with suppress(OSError):
                        # A turn that is lost costs the policy nothing. An agent alone loses none.
                        self._save(charging=self.policy is None)

        self._save(charging=False)
        follower = asyncio.create_task(follow())
        try:
            yield
        finally:
            follower.cancel()
            if self.state.ending is None:
                with suppress(OSError):
                    self._save(charging=self.policy is None)

    def _save(self, *, charging: bool) -> None:
        state = self.state
        state.activity = self.activity
        if self.account:
            state.coder_seen = self.account.log.seen
            state.coder_spent = self.account.spent if charging else state.coder_spent
        super()._save(charging=charging)


def rewound(activity: Activity, seconds: float) -> Activity:
    """The clock goes back to the last whole turn, so nothing may be dated later."""
    return Activity(
        steps=[step.model_copy(update={"seconds": min(step.seconds, seconds)}) for step in activity.steps],
        visits=[seen.model_copy(update={"seconds": min(seen.seconds, seconds)}) for seen in activity.visits],
        commits=[c.model_copy(update={"seconds": min(c.seconds, seconds)}) for c in activity.commits or ()],
        experiment=activity.experiment,
    )


def interruption_notice(state: EpisodeState, *, briefly: bool) -> str | None:
    """`briefly` is for a model that understands only what its warm start has shown it."""
    jobs = [f"Job {job} was lost, and did not finish: {command}" for job, command in state.jobs.open.items()]
    if briefly:
        return "\n".join(jobs) or None
    lines = [
        "Your sandbox was interrupted, and has been started again. Running programs and /tmp are gone. "
        "/workspace and the coding agent's conversations are kept, and may hold work that was begun after "
        "the last result you saw.",
        *(f"You had begun this call, whose result is lost: {call}" for call in state.begun),
        *jobs,
    ]
    if (lost := state.lost_files) is not None:
        lines.append("It was restored from a copy, so packages that you installed are gone too.")
        if lost:
            more = f", and {len(lost) - _MOST_NAMES} more" if len(lost) > _MOST_NAMES else ""
            lines.append(f"These files could not be brought along: {', '.join(lost[:_MOST_NAMES])}{more}")
    return "\n".join(lines)
