"""One sitting of an agent: Codex or Claude Code alone, or a checkpoint that directs one of them."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TypeVar

from aiohttp import web

from faraday.campaign.bench import Bench
from faraday.campaign.errand import CONVERSATION, SHOWN, WORKSPACE, Errand, NotDelivered, Refused, left_by
from faraday.campaign.evaluator import mounted
from faraday.campaign.prompts import prompt
from faraday.campaign.task import PROGRAM_BYTES
from faraday.clock import Clock
from faraday.coder.agent import coder_trial
from faraday.config.endpoints import endpoint_for
from faraday.gateway.account import Account
from faraday.gateway.client import what_is_wrong
from faraday.gateway.door import Door
from faraday.records.atomic import write_atomically
from faraday.records.bookmark import Bookmark, Jobs
from faraday.records.campaign import Sitting
from faraday.records.campaign_folder import once
from faraday.records.episode import Ending, EpisodeLog, Message, Reply, Turn
from faraday.records.workspace import write_files
from faraday.rollout.alone import work_alone
from faraday.rollout.commits import CommitWatch
from faraday.rollout.desk import Desk
from faraday.rollout.harness import take_turns
from faraday.rollout.journal import Journal
from faraday.rollout.snapshot import CONVERSATIONS, UNREADABLE, read_finished
from faraday.rollout.tool_schemas import toolbox
from faraday.rollout.tools import Tools
from faraday.rollout.transcript import sampled_policy
from faraday.sandbox import Archive, Sandbox, SandboxError, SandboxLost, ToolError
from faraday.sandbox.closing import finish

T = TypeVar("T")

_SPOKEN_CHARS = 1500  # a longer message goes as a file
_TRIES = 3
_NETWORKS = {
    False: "It has no network.",
    True: "It reaches package and data hosts, such as PyPI, GitHub and Hugging Face, and no others.",
    "open": "It reaches the internet.",
}
# The provider would refuse it again on every resumption, and the campaign could never go on.
_REFUSED_PROMPT = re.compile(
    r"invalid.prompt|content.filter|usage polic|context.(length|window)|too long", re.I
)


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
    settings, sandboxes = bench.settings, bench.node.sandboxes
    async with sandboxes.folder() as path:
        desk = Desk(path)
        for part in (desk.workspace, desk.home, desk.logs):
            part.mkdir(mode=0o700)
        ending = await _work(bench, errand, desk)
        workspace, conversation = await _pack(bench, desk)
    parts = {WORKSPACE: workspace.data, CONVERSATION: b"" if conversation.omitted else conversation.data}
    for name, data in parts.items():
        await finish(asyncio.to_thread(write_atomically, errand.folder / name, data))
    checkpoint = f"{settings.campaign.checkpoint}, directing " if bench.sampler else ""
    agent = f"{checkpoint}{settings.coder.name} ({settings.coder.model})"
    return Sitting(agent=agent, ending=ending, omitted=workspace.omitted)


async def _pack(bench: Bench, desk: Desk) -> tuple[Archive, Archive]:
    """In another sandbox, since closing the agent's makes sure that nothing of it still runs."""
    settings = bench.settings

    async def pack(sandbox: Sandbox) -> tuple[Archive, Archive]:
        return (
            await sandbox.archive(limit=settings.sandbox.archive_mb << 20, exclude=["coding_agent.py"]),
            await sandbox.archive(limit=settings.run.snapshot_mb << 20, folder=CONVERSATIONS),
        )

    packed = await read_finished(bench.node.sandboxes, desk, pack)
    return packed or (Archive(b"", [UNREADABLE]), Archive(b"", []))


async def _work(bench: Bench, errand: Errand, desk: Desk) -> Ending:
    settings, node, name = bench.settings, bench.node, bench.campaign.relative(errand.folder)
    clock, shown = Clock(60 * settings.rollout.minutes), dict(errand.shown)
    opening = [
        Message(role="system", content=_standing_orders(bench)),
        Message(role="user", content=_request(errand, shown)),
    ]
    assert node.coder.provider, "a campaign's coder has a model"
    account = node.gateway.account(endpoint_for(settings, "coder", node.coder.provider), name, clock)

    async def answer(request: web.Request) -> web.Response:
        return await _serve(errand, sandbox, os.fsdecode(await request.read()), clock, account)

    async with AsyncExitStack() as stack:
        await stack.enter_async_context(account.guard())
        write_files(view := await stack.enter_async_context(node.sandboxes.folder()), shown)
        internet, visits = await stack.enter_async_context(node.sandboxes.internet(clock, account.fail))
        door = Door({SHOWN: view, "/workspace/logs": desk.logs}) | internet | node.coder.door()
        if errand.has_data:
            door |= await stack.enter_async_context(mounted(bench, bench.task, "public/", "/data"))
        door |= stack.enter_context(node.gateway.admit(answer if errand.service else None, account=account))
        policy, limits = None, settings.rollout
        if bench.sampler and bench.chat:
            sampling = sampled_policy(bench.sampler, bench.chat, limits, f"{settings.seed}/{name}", clock)
            policy = await stack.enter_async_context(sampling)
        log = EpisodeLog(errand.folder / "episode.jsonl", name, opening)
        journal = Journal(desk, log, Bookmark(), clock, policy, account, Jobs(), visits, [])
        journal.try_coder = coder_trial(node.coder, node.sandboxes, node.gateway, account)
        seconds = 0.0
        while journal.bookmark.ending is None:  # a lost sandbox is followed by another
            async with node.sandboxes.open(desk.workspace, door, bench.gpu, home=desk.home) as sandbox:
                if seconds:
                    journal.resume()
                else:
                    await _furnish(bench, errand, sandbox)
                clock.restart(seconds)
                await _play(bench, sandbox, journal)
                seconds = clock.elapsed
        activity = journal.activity.model_copy(update={} if policy else {"steps": []})
        write_atomically(errand.folder / "activity.json", activity.model_dump_json())
        return journal.end().ending


async def _play(bench: Bench, sandbox: Sandbox, journal: Journal) -> None:
    """Until the journal has an ending, or the sandbox is lost."""
    clock, limits = journal.clock, bench.settings.rollout
    if journal.policy:
        logs = journal.desk.logs
        tools = Tools(sandbox, clock, logs, limits.output_chars, toolbox(limits.tools), journal.jobs)
        await take_turns(journal.policy, sandbox, tools, clock, journal, CommitWatch(sandbox, clock, []))
        return
    assert journal.account
    try:
        await work_alone(bench.settings.coder.name, sandbox, journal.account, clock, journal)
    except SandboxError as error:
        if not _REFUSED_PROMPT.search(str(error)):
            raise
        journal.add(Turn(reply=Reply(content=str(error))), ending=Ending.AGENT_FAILED)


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


async def _furnish(bench: Bench, errand: Errand, sandbox: Sandbox) -> None:
    if errand.takes_over:
        parts = {WORKSPACE: "."} | ({CONVERSATION: CONVERSATIONS} if errand.message else {})
        for name, folder in parts.items():
            with suppress(ToolError):  # what can't be unpacked is the agent's own doing
                data = await asyncio.to_thread((errand.takes_over / name).read_bytes)
                await sandbox.unpack(data, folder=folder)
    if bench.sampler:
        await sandbox.write_files({"coding_agent.py": bench.node.coder.program()})
    stale = "" if errand.message else "rm -rf result.json; "  # an earlier cycle's claim is not this one's
    await sandbox.run(f"{stale}[ -e .git ] || git init --quiet --template=", timeout=60)
    await sandbox.changed_files()


async def _serve(errand: Errand, sandbox: Sandbox, path: str, clock: Clock, account: Account) -> web.Response:
    assert errand.service
    try:
        content = None
        with suppress(SandboxLost, ToolError):
            content = await sandbox.read_bytes(path, limit=PROGRAM_BYTES)
        if content is None:
            raise Refused(f"Give a plain file of at most {PROGRAM_BYTES:,} bytes, and no symbolic link.")
        with clock.paused():
            return web.Response(text=await errand.service(content))
    except Refused as refusal:
        return web.Response(status=400, text=f"Refused. {refusal}")
    except Exception as error:
        account.fail(error)  # it's the host's, so the sitting ends, and the agent is not blamed
        return web.Response(status=500, text="The host failed.")
