"""The agent loop: the policy replies and the tools answer, until the end. Or the coder works alone."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from faraday.clock import Clock
from faraday.coder.agents import run_agent
from faraday.gateway.account import Account
from faraday.rollout.commits import CommitWatch
from faraday.rollout.policy import CutShort, Policy
from faraday.rollout.recorder import EpisodeRecorder, SandboxRecorder
from faraday.rollout.scenario import Scenario, as_messages
from faraday.rollout.tools import Outcome, SandboxToolRunner, ToolRunner
from faraday.sandbox import Sandbox, SandboxError, SandboxLost, ToolError
from faraday.store.episode import AgentStep, Ending, Message, Reply, ToolCall, Turn


@dataclass
class Step:
    """What came of one reply."""

    outcome: Outcome = field(default_factory=lambda: Outcome([], 0))
    ending: Ending | None = None
    changed_files: list[str] = field(default_factory=list)
    seconds: float | None = None  # on the episode's clock, if the turn was over before the step returned
    lost_sandbox: bool = False


async def agent_loop(
    policy: Policy, step: Callable[[Reply], Awaitable[Step]], recorder: EpisodeRecorder
) -> None:
    """Play until the recorder has an ending, or the sandbox is lost. History only ever grows."""
    clock, observations = recorder.clock, recorder.log.observations(recorder.notice)
    while clock.left:
        try:
            async with clock.timeout() as timer:
                reply = await policy.reply(observations)
        except TimeoutError:
            if timer.expired():
                break
            raise
        except CutShort as cut:
            turns = [Turn(reply=cut.reply, seconds=clock.elapsed)] if cut.reply is not None else []
            recorder.add(*turns, ending=cut.ending)
            return

        result = await step(reply)
        observations, ending = result.outcome.results, result.ending
        max_turns = recorder.scenario.max_turns  # the scenario may lower it as it goes
        if ending is None and max_turns is not None and len(recorder.log.turns) + 1 >= max_turns:
            ending = Ending.TURN_LIMIT
        turn = Turn(
            reply=reply,
            results=observations,
            invalid_calls=result.outcome.invalid_calls,
            changed_files=result.changed_files,
            seconds=clock.elapsed if result.seconds is None else result.seconds,
        )
        recorder.add(turn, ending=ending)
        if ending is not None or result.lost_sandbox:
            return
        if not observations:  # it was waiting for a job when the time ran out
            break
    recorder.add(ending=Ending.OUT_OF_TIME)


async def take_step(scenario: Scenario, tools: ToolRunner, clock: Clock, reply: Reply) -> Step:
    """Run the reply's calls or, if it has none, ask the scenario for its answer."""
    if reply.calls:
        outcome = await tools.carry_out(reply.calls, lambda: scenario.done)
    else:
        try:
            # Otherwise a reply that made it hang would go unscored, which beats a low score.
            async with clock.timeout() as timer:
                answer = await asked if inspect.isawaitable(asked := scenario.respond(reply)) else asked
        except TimeoutError:
            if timer.expired():
                return Step(ending=Ending.OUT_OF_TIME)
            raise
        outcome = Outcome(as_messages(answer, scenario.respond) if answer else [], 0)
    return Step(outcome, Ending.FINISHED if scenario.done or not outcome.results else None)


class SandboxSteps:
    """`take_step` in a sandbox, with background jobs, changed files, and the faults that it may meet."""

    def __init__(
        self, sandbox: Sandbox, tools: SandboxToolRunner, recorder: SandboxRecorder, commits: CommitWatch
    ) -> None:
        self._sandbox, self._tools, self._recorder, self._commits = sandbox, tools, recorder, commits
        self._busy_since = recorder.clock.elapsed  # when the work began that a lost sandbox would destroy

    async def __call__(self, reply: Reply) -> Step:
        tools, recorder, step = self._tools, self._recorder, Step()
        try:
            if reply.calls:
                recorder.begin(reply.calls)
            if tools.open_jobs and not reply.calls:
                step = Step(await tools.wait_for_a_job())
            else:
                step = await take_step(recorder.scenario, tools, recorder.clock, reply)
            step.changed_files = await tools.changed_files()
            if step.ending is None and (notice := await recorder.refund_oom(self._sandbox)):
                step.outcome.results.append(Message(role="user", content=notice))
        except SandboxLost as loss:
            step.ending = step.ending or await recorder.lost_sandbox(loss, self._busy_since)
            step.lost_sandbox = True
        await recorder.check_coder("\n".join(result.content for result in step.outcome.results))
        step.seconds = recorder.clock.elapsed
        await self._commits.look()  # after the time is taken, so that a rewind to its commit keeps the turn
        if not tools.open_jobs:
            self._busy_since = recorder.clock.elapsed
        return step


async def work_alone(
    program: str, sandbox: Sandbox, account: Account, clock: Clock, recorder: SandboxRecorder
) -> None:
    """Play until the recorder has an ending, or the sandbox is lost."""
    *system, task = (message.content for message in recorder.log.observations(None))
    notice, recorder.notice = recorder.notice, None
    changed: list[str] = []
    try:
        while True:
            # With the task, in case its conversation was too large to be kept.
            prompt = f"{notice}\n\nGo on with your task, which was:\n\n{task}" if notice else task
            result = await run_agent(sandbox, program, "\n\n".join(system), prompt, clock)
            if result.exit_code == 0 or not (notice := await recorder.refund_oom(sandbox)):
                break
        await recorder.check_coder(result.output)
        with suppress(ToolError):
            changed = await sandbox.changed_files()
    except SandboxLost as loss:
        if not account.steps:
            raise
        if (ending := await recorder.lost_sandbox(loss, account.steps[-1].seconds)) is None:
            return
        trouble = "its sandbox was lost"
    else:
        trouble = result.output.strip()[-1000:] or "its time ran out"
        if result.timed_out:
            ending = Ending.OUT_OF_TIME
        elif result.exit_code == 0:
            ending = Ending.FINISHED
        else:
            ending = Ending.OUT_OF_BUDGET if account.over_budget else Ending.AGENT_FAILED
    if not (turns := turns_of(account.steps)):  # then it never started, which is not its doing
        raise SandboxError(f"{program} got no answer from its model: {trouble}")
    turns[-1] = turns[-1].model_copy(update={"changed_files": changed})
    recorder.add(*turns, ending=ending)


def turns_of(steps: Sequence[AgentStep]) -> list[Turn]:
    """A turn is what the model said and called, and then what it heard."""
    groups: list[list[AgentStep]] = []
    for step in steps:
        is_the_models = step.kind in ("message", "call")
        if is_the_models and (not groups or groups[-1][-1].kind not in ("message", "call")):
            groups.append([])
        if groups:  # what comes before is the prompt
            groups[-1].append(step)
    return list(map(_turn, groups))


def _turn(steps: list[AgentStep]) -> Turn:
    calls = [step.text.partition(" ") for step in steps if step.kind == "call"]
    reply = Reply(
        content="\n\n".join(step.text for step in steps if step.kind == "message"),
        calls=[ToolCall(name=name, arguments={"input": text}) for name, _, text in calls],
    )
    heard = [
        Message(role="tool" if step.kind == "output" else "user", content=step.text)
        for step in steps
        if step.kind in ("output", "instruction")
    ]
    return Turn(reply=reply, results=heard, seconds=steps[-1].seconds)
