"""One sitting of an agent: Codex or Claude Code alone, or a checkpoint that directs one of them."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

from aiohttp import web

from faraday.campaign.agent_job import (
    CONVERSATION,
    SHOWN,
    WORKSPACE,
    AgentJob,
    NotDelivered,
    Refused,
    files_left_by,
)
from faraday.campaign.context import JobContext
from faraday.campaign.evaluator import mounted
from faraday.campaign.prompts import prompt
from faraday.campaign.task import PROGRAM_BYTES
from faraday.clock import Clock
from faraday.coder.agents import choose_coder
from faraday.gateway.client import what_is_wrong
from faraday.gateway.door import Door
from faraday.gateway.server import Handler
from faraday.rollout.episode_dir import CONVERSATIONS
from faraday.rollout.policy import sampled_policy
from faraday.rollout.scenario import SandboxScenario
from faraday.sandbox import Sandbox, SandboxLost, ToolError
from faraday.store.campaign import AgentRun
from faraday.store.campaign_folder import once
from faraday.store.episode import Message
from faraday.store.rollout import RolloutFolder, Submission, write_files

T = TypeVar("T")

_SPOKEN_CHARS = 1500  # a longer message goes as a file
_TRIES = 3
_NETWORKS = {
    False: "It has no network.",
    True: "It reaches package and data hosts, such as PyPI, GitHub and Hugging Face, and no others.",
    "open": "It reaches the internet.",
}


async def run_agent_job(job_context: JobContext, agent_job: AgentJob) -> AgentRun:
    """When it returns, every process of the agent's has ended, and its files can no longer change."""
    return await once(agent_job.folder / "sitting.json", AgentRun, lambda: _run(job_context, agent_job))


async def obtain(job_context: JobContext, agent_job: AgentJob, read: Callable[[dict[str, bytes]], T]) -> T:
    """What `read` makes of the agent's files. Its ValueError goes back to the agent."""
    top = agent_job.folder
    agent_job = replace(agent_job, folder=top / "try_1")
    for number in range(1, _TRIES + 1):
        await run_agent_job(job_context, agent_job)
        try:
            return read(files_left_by(agent_job.folder))
        except ValueError as error:
            fault = what_is_wrong(error)
        agent_job = agent_job.again(
            top / f"try_{number + 1}", f"What you left can't be used: {fault}\nMend that."
        )
    raise NotDelivered(fault)


async def _run(job_context: JobContext, agent_job: AgentJob) -> AgentRun:
    folder, settings = RolloutFolder(agent_job.folder), job_context.settings
    submission = await asyncio.to_thread(folder.read_submission, agent_job) or await _play(
        job_context, agent_job, folder
    )
    checkpoint = f"{settings.campaign.checkpoint}, directing " if job_context.sampler else ""
    agent = f"{checkpoint}{settings.coder.name} ({settings.coder.model})"
    return AgentRun(agent=agent, ending=submission.episode.ending, omitted=submission.omitted)


async def _play(job_context: JobContext, agent_job: AgentJob, folder: RolloutFolder) -> Submission:
    """From the start, or from the last turn that an interrupted try committed."""
    settings, runner, scenario = (
        job_context.settings,
        job_context.node.runner,
        AgentScenario(agent_job, job_context),
    )
    clock = Clock(60 * settings.rollout.minutes)
    if not (job_context.sampler and job_context.renderer):
        return await runner.run(scenario, None, folder, clock, job_context.gpu)
    renderer, seed = (
        job_context.renderer.with_tools(runner.toolbox(scenario).schemas),
        f"{settings.seed}/{scenario.label[0]}",
    )
    async with sampled_policy(job_context.sampler, renderer, settings.rollout, seed, clock) as policy:
        return await runner.run(scenario, policy, folder, clock, job_context.gpu)


class AgentScenario(SandboxScenario[AgentJob]):
    keeps_home = False
    ends_on_refusal = True  # the provider would refuse it on every resume, and the campaign could never go on

    def __init__(self, agent_job: AgentJob, job_context: JobContext) -> None:
        super().__init__(agent_job)
        self.coder, self._job_context, self._shown = (
            choose_coder(job_context.settings),
            job_context,
            dict(agent_job.shown),
        )
        self._request = _request(agent_job, self._shown)

    @property
    def label(self) -> tuple[str, None]:
        return self._job_context.campaign.relative(self.task.folder), None

    def prompt(self) -> list[Message]:
        orders = _standing_orders(self._job_context)
        return [Message(role="system", content=orders), Message(role="user", content=self._request)]

    async def inputs(self) -> dict[str, bytes]:
        return {"coding_agent.py": self.coder.program()} if self.coder and self._job_context.sampler else {}

    async def setup(self, sandbox: Sandbox) -> None:
        agent_job = self.task
        if agent_job.takes_over:
            parts = {WORKSPACE: "."} | ({CONVERSATION: CONVERSATIONS} if agent_job.message else {})
            for name, folder in parts.items():
                # What is missing or can't be unpacked is the earlier agent's own doing.
                with suppress(FileNotFoundError, ToolError):
                    data = await asyncio.to_thread((agent_job.takes_over / name).read_bytes)
                    await sandbox.unpack(data, folder=folder)
        stale = (
            "" if agent_job.message else "rm -rf result.json; "
        )  # an earlier cycle's claim is not this one's
        await sandbox.run(f"{stale}[ -e .git ] || git init --quiet --template=", timeout=60)

    async def collect(self, sandbox: Sandbox) -> dict[str, bytes]:
        packed = await sandbox.archive(
            limit=self._job_context.settings.run.snapshot_mb << 20, folder=CONVERSATIONS
        )
        return {CONVERSATION: b"" if packed.omitted else packed.data}

    def state_dict(self) -> None:
        return None  # the rest of its state is the campaign's stored candidates

    @asynccontextmanager
    async def door(self) -> AsyncIterator[Door]:
        job_context = self._job_context
        data = (
            mounted(job_context, job_context.task, "public/", "/data")
            if self.task.has_data
            else nullcontext(Door())
        )
        async with job_context.node.sandboxes.folder() as view, data as public:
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


def _standing_orders(job_context: JobContext) -> str:
    sandbox = job_context.settings.sandbox
    return prompt(
        "agent",
        minutes=f"{job_context.settings.rollout.minutes:g}",
        cores=sandbox.cpus,
        memory=f"{sandbox.memory_mb:,}",
        gpu=job_context.gpu.description if job_context.gpu else "no GPU",
        software=job_context.node.sandboxes.runtime.software(),
        network=_NETWORKS[sandbox.internet],
        coder=prompt("directing") if job_context.sampler else "",
    )


def _request(agent_job: AgentJob, shown: dict[str, bytes]) -> str:
    """A message comes with the task, in case the conversation that held it could not be kept."""
    if (message := agent_job.message) is None:
        return agent_job.prompt
    if len(message) > _SPOKEN_CHARS:
        shown["message.md"] = message.encode()
        message = f"There is a message for you in {SHOWN}/message.md. Read it first."
    return f"{message}\n\nYour files are as you left them. Your task is unchanged:\n\n{agent_job.prompt}"
