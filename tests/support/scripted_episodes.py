"""The real harness, sandbox, gateway, coder and judge, played by a script."""

import itertools
from contextlib import asynccontextmanager

from faraday.clock import Clock
from faraday.config.endpoints import endpoint_for
from faraday.envs.base import load_env
from faraday.envs.replication.env import ReplicationScenario
from faraday.envs.replication.judges.evidence.judge import EvidenceJudge
from faraday.envs.replication.practice.coder import PracticeCoder
from faraday.gateway.sandboxes import node_sandboxes
from faraday.gateway.server import Gateway
from faraday.judge.base import Sitting
from faraday.rollout.runner import EpisodeConfig, EpisodeRunner
from faraday.sandbox import scratch_folder
from faraday.store.episode import Reply, ToolCall
from faraday.store.rollout import RolloutFolder


def call(name, **arguments):
    return ToolCall(name=name, arguments=arguments)


def shell(command, **arguments):
    return call("shell", command=command, **arguments)


class ScriptedPolicy:
    """Each turn is a command, a list of calls, a reply, an exception or a coroutine function."""

    def __init__(self, turns):
        self._turns = iter(turns)

    async def reply(self, observations):
        match turn := next(self._turns, Reply(content="Done.")):
            case str():
                return Reply(calls=[shell(turn)])
            case list():
                return Reply(calls=turn)
            case Reply():
                return turn
            case Exception():
                raise turn
        return await turn()


class EpisodeHarness:
    def __init__(self, settings, task, folder, scratch, gateway):
        self._settings, self._task, self._scratch, self._gateway = settings, task, scratch, gateway
        self._folders = (RolloutFolder(folder / "run" / str(n)) for n in itertools.count())
        self._sandboxes = node_sandboxes(settings(), scratch)
        self.judge = EvidenceJudge(settings())

    async def play(self, *turns, settings=(), task=None, policy=None):
        self.folder = next(self._folders)
        settings = self._settings("rollout.output_chars=20000", *settings)
        runner = EpisodeRunner(EpisodeConfig.of(settings), self._sandboxes, self._gateway)
        self.scenario = ReplicationScenario(task or self._task, settings, PracticeCoder())
        return await runner.run(self.scenario, policy or ScriptedPolicy(turns), self.folder)

    async def results(self, *turns, **options):
        """What the policy was told after each turn."""
        episode = (await self.play(*turns, **options)).episode
        return [message.content for turn in episode.turns for message in turn.results]

    async def verdict(self, *turns, **options):
        return await self.judge.judge(await self.play(*turns, **options), self.sitting())

    def sitting(self, number=0):
        account = self._gateway.account(endpoint_for(self._settings(), "judge"), "test")
        return Sitting(
            number,
            True,
            Clock(600),
            account,
            self._gateway,
            self._sandboxes,
            load_env(self._settings()).restore,
        )


@asynccontextmanager
async def open_harness(settings, task, folder):
    with scratch_folder() as scratch:
        gateway = Gateway(scratch / "gateway.sock")
        async with gateway.serving():
            yield EpisodeHarness(settings, task, folder, scratch, gateway)
