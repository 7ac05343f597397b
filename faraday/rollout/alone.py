"""Codex or Claude Code as the researcher, with its own tools. The gateway's record gives its turns."""

from collections.abc import Sequence
from contextlib import suppress

from faraday.clock import Clock
from faraday.coder.agent import run_agent
from faraday.gateway.account import Account
from faraday.records.activity import AgentStep
from faraday.records.episode import Ending, Message, Reply, ToolCall, Turn
from faraday.rollout.journal import SandboxRecorder
from faraday.sandbox import Sandbox, SandboxError, SandboxLost, ToolError


async def work_alone(
    program: str, sandbox: Sandbox, account: Account, clock: Clock, recorder: SandboxRecorder
) -> None:
    """Play until the recorder has an ending, or the sandbox is lost."""
    *system, task = (message.content for message in recorder.log.news(None))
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
