"""Codex or Claude Code as the researcher, with its own tools. The gateway's record gives its turns."""

import json
from collections.abc import Sequence
from contextlib import suppress

from faraday.clock import Clock
from faraday.coder.inside import places
from faraday.gateway.account import Account
from faraday.records.activity import AgentStep
from faraday.records.episode import Ending, Message, Reply, ToolCall, Turn
from faraday.rollout.journal import Journal
from faraday.sandbox import Sandbox, SandboxError, SandboxLost, ToolError

_TASK_FILE = "/tmp/task.json"
_START = f'import sys; sys.path.append("{places.ROOT}"); from inside.alone import main; main()'


async def work_alone(
    program: str, sandbox: Sandbox, account: Account, clock: Clock, journal: Journal
) -> None:
    """Play until the journal has an ending, or the sandbox is lost."""
    *system, user = (message.content for message in journal.log.news(None))
    if journal.notice:  # With the task, in case its conversation was too large to be kept.
        user, journal.notice = f"{journal.notice}\n\nGo on with your task, which was:\n\n{user}", None
    task = {"program": program, "system": "\n\n".join(system), "prompt": user}
    await sandbox.write_files({_TASK_FILE: json.dumps(task).encode()})
    changed: list[str] = []
    try:
        command = f"exec python3 -I -S -c '{_START}' {_TASK_FILE}"
        result = await sandbox.run(command, timeout=clock.left, clock=clock)
        with suppress(ToolError):
            changed = await sandbox.changed_files()
    except SandboxLost:
        if not account.steps:
            raise
        if (ending := await journal.lost_sandbox()) is None:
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
    journal.add(*turns, ending=ending)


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
