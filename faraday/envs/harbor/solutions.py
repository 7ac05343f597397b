"""Episodes that need no model: a task's own solution, and an attempt that does nothing."""

from collections.abc import Sequence

from faraday.envs.harbor.env import HarborScenario
from faraday.envs.harbor.startup import upload
from faraday.envs.harbor.task import HarborTask
from faraday.envs.harbor.verifier import with_variables
from faraday.sandbox import Sandbox
from faraday.store.episode import Message, Reply, ToolCall

_LONGEST_MS = 2**52  # The episode's clock is the limit.


class SolutionScenario(HarborScenario):
    """The only scenario whose container has /solution."""

    async def setup(self, sandbox: Sandbox) -> None:
        await super().setup(sandbox)
        await sandbox.switch_user("root")
        await upload(sandbox, self.task.folder / "solution", "/solution")
        await sandbox.switch_user(self.task.file.agent.user)


class CommandPolicy:
    """Runs each command in a turn of its own, and then stops."""

    def __init__(self, *commands: str) -> None:
        self._commands = list(commands)

    async def reply(self, observations: Sequence[Message]) -> Reply:
        if not self._commands:
            return Reply(content="Done.")
        arguments = {"command": self._commands.pop(0), "timeout_ms": _LONGEST_MS}
        return Reply(calls=[ToolCall(name="shell", arguments=arguments)])


def has_solution(task: HarborTask) -> bool:
    return (task.folder / "solution" / "solve.sh").is_file()


def solution_policy(task: HarborTask) -> CommandPolicy:
    variables = {"DEBIAN_FRONTEND": "noninteractive", **task.file.solution.env}
    return CommandPolicy(with_variables("/solution/solve.sh", variables))
