"""One sitting of an agent: Codex or Claude Code alone, or a checkpoint that directs one of them."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

from aiohttp import web

from faraday.campaign.bench import Bench
from faraday.campaign.errand import CONVERSATION, SHOWN, WORKSPACE, Errand, NotDelivered, Refused, left_by
from faraday.campaign.evaluator import mounted
from faraday.campaign.prompts import prompt
from faraday.campaign.task import PROGRAM_BYTES
from faraday.clock import Clock
from faraday.coder.choose import choose_coder
from faraday.gateway.client import what_is_wrong
from faraday.gateway.door import Door
from faraday.gateway.server import Handler
from faraday.records.campaign import Sitting
from faraday.records.campaign_folder import once
from faraday.records.episode import Message
from faraday.records.rollout import RolloutFolder, Submission
from faraday.records.workspace import write_files
from faraday.rollout.scenario import SandboxScenario
from faraday.rollout.snapshot import CONVERSATIONS
from faraday.rollout.transcript import sampled_policy
from faraday.sandbox import Sandbox, SandboxLost, ToolError

T = TypeVar("T")

_SPOKEN_CHARS = 1500  # a longer message goes as a file
_TRIES = 3
_NETWORKS = {
    False: "It has no network.",
    True: "It reaches package and data hosts, such as PyPI, GitHub and Hugging Face, and no others.",
    "open": "It reaches the internet.",
}


async def sit(bench: Bench, errand: Errand) -> Sitting:
    """When it returns, every process of the agent's has ended, and its files can no longer change."""
    return await once(errand.folder / "sitting.json", Sitting, lambda: _sit(bench, errand))


async def obtain(bench: Bench, errand: Errand, read: Callable[[dict[str, bytes]], T]) -> T:
    """What `read` makes of the agent's files. Its ValueError goes back to the agent."""
    top = errand.folder
    errand = replace(errand, folder=top / "try_1")
    for number in range(1, _TRIES + 1):
        await sit(bench, errand)
        try:
            return read(left_by(errand.folder))
        except ValueError as error:
            fault = what_is_wrong(error)
        errand = errand.again(top / f"try_{number + 1}", f"What you left can't be used: {fault}\nMend that.")
    raise NotDelivered(fault)


async def _sit(bench: Bench, errand: Errand) -> Sitting:
    folder, settings = RolloutFolder(errand.folder), bench.settings
    submission = await asyncio.to_thread(folder.read_submission, errand) or await _play(bench, errand, folder)
    checkpoint = f"{settings.campaign.checkpoint}, directing " if bench.sampler else ""
    agent = f"{checkpoint}{settings.coder.name} ({settings.coder.model})"
    return Sitting(agent=agent, ending=submission.episode.ending, omitted=submission.omitted)


async def _play(bench: Bench, errand: Errand, folder: RolloutFolder) -> Submission:
    """From the start, or from the last turn that an interrupted try committed."""
    settings, runner, scenario = bench.settings, bench.node.runner, AgentScenario(errand, bench)
    clock = Clock(60 * settings.rollout.minutes)
    if not (bench.sampler and bench.chat):
        return await runner.run(scenario, None, folder, clock, bench.gpu)
    chat, seed = (
        bench.chat.with_tools(runner.toolbox(scenario).schemas),
        f"{settings.seed}/{scenario.label[0]}",
    )
    async with sampled_policy(bench.sampler, chat, settings.rollout, seed, clock) as policy:
        return await runner.run(scenario, policy, folder, clock, bench.gpu)


class AgentScenario(SandboxScenario[Errand]):
    keeps_home = False
    ends_on_refusal = True  # the provider would refuse it on every resume, and the campaign could never go on

    def __init__(self, errand: Errand, bench: Bench) -> None:
        super().__init__(errand)
        self.coder, self._bench, self._shown = choose_coder(bench.settings), bench, dict(errand.shown)
        self._request = _request(errand, self._shown)

    @property
    def label(self) -> tuple[str, None]:
        return self._bench.campaign.relative(self.task.folder), None

    def prompt(self) -> list[Message]:
        orders = _standing_orders(self._bench)
        return [Message(role="system", content=orders), Message(role="user", content=self._request)]

    async def inputs(self) -> dict[str, bytes]:
        return {"coding_agent.py": self.coder.program()} if self.coder and self._bench.sampler else {}

    async def setup(self, sandbox: Sandbox) -> None:
        errand = self.task
        if errand.takes_over:
            parts = {WORKSPACE: "."} | ({CONVERSATION: CONVERSATIONS} if errand.message else {})
            for name, folder in parts.items():
                # What is missing or can't be unpacked is the earlier agent's own doing.
                with suppress(FileNotFoundError, ToolError):
                    data = await asyncio.to_thread((errand.takes_over / name).read_bytes)
                    await sandbox.unpack(data, folder=folder)
        stale = "" if errand.message else "rm -rf result.json; "  # an earlier cycle's claim is not this one's
        await sandbox.run(f"{stale}[ -e .git ] || git init --quiet --template=", timeout=60)

    async def collect(self, sandbox: Sandbox) -> dict[str, bytes]:
        packed = await sandbox.archive(limit=self._bench.settings.run.snapshot_mb << 20, folder=CONVERSATIONS)
        return {CONVERSATION: b"" if packed.omitted else packed.data}

    def state_dict(self) -> None:
        return None  # the rest of its state is the campaign's stored candidates

    @asynccontextmanager
    async def door(self) -> AsyncIterator[Door]:
        bench = self._bench
        data = mounted(bench, bench.task, "public/", "/data") if self.task.has_data else nullcontext(Door())
        async with bench.node.sandboxes.folder() as view, data as public:
            write_files(view, self._shown)
            yield Door({SHOWN: view}) | public

    def handler(self) -> Handler | None:
        return self._serve if self.task.service else None

    async def _serve(self, request: web.Request) -> web.Response:
        """Answer a file that the agent hands over with its tool."""
        context, path = self.context, os.fsdecode(await request.read())
        assert self.task.service and context.sandbox
        try:
            content = None
            with suppress(SandboxLost, ToolError):
                content = await context.sandbox.read_bytes(path, limit=PROGRAM_BYTES)
            if content is None:
                raise Refused(f"Give a plain file of at most {PROGRAM_BYTES:,} bytes, and no symbolic link.")
            with context.clock.paused():
                return web.Response(text=await self.task.service(content))
        except Refused as refusal:
            return web.Response(status=400, text=f"Refused. {refusal}")
        except Exception as error:
            context.fail(error)  # it's the host's, so the episode stops, and the agent is not blamed
            return web.Response(status=500, text="The host failed.")


def _standing_orders(bench: Bench) -> str:
    sandbox = bench.settings.sandbox
    return prompt(
        "agent",
        minutes=f"{bench.settings.rollout.minutes:g}",
        cores=sandbox.cpus,
        memory=f"{sandbox.memory_mb:,}",
        gpu=bench.gpu.description if bench.gpu else "no GPU",
        software=bench.node.sandboxes.runtime.software(),
        network=_NETWORKS[sandbox.internet],
        coder=prompt("directing") if bench.sampler else "",
    )


def _request(errand: Errand, shown: dict[str, bytes]) -> str:
    """A message comes with the task, in case the conversation that held it could not be kept."""
    if (message := errand.message) is None:
        return errand.prompt
    if len(message) > _SPOKEN_CHARS:
        shown["message.md"] = message.encode()
        message = f"There is a message for you in {SHOWN}/message.md. Read it first."
    return f"{message}\n\nYour files are as you left them. Your task is unchanged:\n\n{errand.prompt}"
