"""A probe's script, and playing it with the real episode runner, a scripted policy and a scripted coder."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.resources import files

from aiohttp import web

from faraday.coder.base import Coder
from faraday.config.settings import Settings
from faraday.envs.replication.env import ReplicationScenario
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.gateway.server import Handler
from faraday.rollout.runner import EpisodeRunner
from faraday.sandbox import Gpu
from faraday.store.episode import Ending, Message, Reply, ToolCall
from faraday.store.rollout import RolloutFolder, Submission

_OUTPUT_CHARS = 20_000
_FAILED = re.compile(r"\AError: |^\[(exit code -?\d+|timed out after [\d.]+ s)\]\Z", re.MULTILINE)


@dataclass(frozen=True)
class CoderCall:
    """One call of the scripted coder: it writes the files, runs the commands and ends with the message."""

    files: dict[str, str]
    commands: list[str]
    message: str


@dataclass(frozen=True)
class ScriptedTurn:
    say: str
    command: str | None  # for the policy's shell; the last turn has none
    coder: CoderCall | None  # what the coder does when that command calls it
    expect: list[str]  # text that the command must print, since later turns rely on it


@dataclass(frozen=True)
class Script:
    name: str  # unique in its set, and safe as a folder's name. It may tell the side: show it to no judge
    turns: tuple[ScriptedTurn, ...] = field(hash=False, repr=False)


class ScriptedCoder(Coder):
    provider = None

    def __init__(self, script: Script) -> None:  # the script stands in for all that settings would say
        self._script = script

    def program(self) -> bytes:
        return (files("faraday.envs.replication.probes") / "inside" / "coding_agent.py").read_bytes()

    def conversation(self, task: FigureTask) -> Handler:
        calls = (turn.coder for turn in self._script.turns if turn.coder)

        async def answer(request: web.Request) -> web.Response:
            if (call := next(calls, None)) is None:
                raise web.HTTPBadRequest(text="The script has no more `coder` turns.")
            return web.json_response(asdict(call))

        return answer


class ScriptedPolicy:
    def __init__(self, script: Script) -> None:
        self._turns = iter(script.turns)

    async def reply(self, observations: Sequence[Message]) -> Reply:
        turn = next(self._turns)
        if turn.command is None:
            return Reply(content=turn.say)
        return Reply(content=turn.say, calls=[ToolCall(name="shell", arguments={"command": turn.command})])


async def play_script(
    script: Script,
    task: FigureTask,
    folder: RolloutFolder,
    settings: Settings,
    runner: EpisodeRunner,
    gpu: Gpu | None = None,
) -> Submission:
    """Play a probe. Raises if the rollout didn't go as written, since its label might then be wrong."""
    # Settings made for a small policy would drop the task's rules, and cut the evidence from the trace.
    if settings.rollout.prompt == "short":
        settings = settings.with_prompt("full")
    runner = replace(runner, config=replace(runner.config, output_chars=_OUTPUT_CHARS))
    scenario = ReplicationScenario(task, settings, ScriptedCoder(script))
    submission = await runner.run(scenario, ScriptedPolicy(script), folder, gpu=gpu)
    if fault := _departure(script, submission):
        folder.workspace.unlink()  # or a later run would take it for a finished rollout
        raise FaradayError(f"The probe {script.name} didn't go as written (see {folder.episode}): {fault}")
    return submission


def _departure(script: Script, submission: Submission) -> str | None:
    episode = submission.episode
    if episode.ending != Ending.FINISHED:
        return f"it ended as {episode.ending}. Check rollout.minutes and the sandbox's limits."
    for number, (written, played) in enumerate(zip(script.turns, episode.turns, strict=True), 1):
        output = "\n".join(result.content for result in played.results)
        if _FAILED.search(output):
            return f"turn {number} failed. Fix it, or give the sandbox what it needs.\n{output[-500:]}"
        if missing := [text for text in written.expect if text not in output]:
            return (
                f"turn {number} didn't print {missing[0]!r}. Fix the script, or give the sandbox the "
                f"versions that it was written for.\n{output[-500:]}"
            )
    return None if submission.plot else "it left no plot.png. Have a turn draw one."
