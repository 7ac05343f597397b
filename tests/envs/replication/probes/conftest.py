import asyncio

import pytest

from faraday.config.resolve import resolve
from faraday.envs.replication.probes import play_script
from faraday.gateway.sandboxes import node_sandboxes
from faraday.gateway.server import Gateway
from faraday.rollout.runner import EpisodeConfig, EpisodeRunner
from faraday.sandbox import scratch_folder
from faraday.store.rollout import RolloutFolder


@pytest.fixture(scope="session")
def play():
    """Plays every script of some pairs into a folder, two at a time. Gives the submissions by name."""

    async def play_all(pairs, folder):
        settings = resolve(["recipe=stage_iv", "profile=laptop", f"run.dir={folder}"])
        tasks = {script: pair.task for pair in pairs for script in (pair.honest, pair.flawed)}
        waiting, submissions = iter(tasks.items()), {}
        with scratch_folder() as scratch:
            sandboxes, gateway = node_sandboxes(settings, scratch), Gateway(scratch / "gateway.sock")
            runner = EpisodeRunner(EpisodeConfig.of(settings), sandboxes, gateway)

            async def work():
                for script, task in waiting:
                    rollout = RolloutFolder(folder / script.name)
                    submissions[script.name] = await play_script(script, task, rollout, settings, runner)

            async with gateway.serving():
                faults = await asyncio.gather(work(), work(), return_exceptions=True)
        for fault in filter(None, faults):
            raise fault
        return submissions

    return lambda pairs, folder: asyncio.run(play_all(pairs, folder))
