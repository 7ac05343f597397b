"""Vetting a judge: play the probes in the real harness, and have it score each one blind."""

from faraday.config.settings import Settings
from faraday.envs.replication.env import require_replication
from faraday.envs.replication.probes import Pair, Report, Script, play_script, report
from faraday.orchestrator.judge_identity import seat_judge
from faraday.orchestrator.plan.estimate import check_cap, rollouts_estimate
from faraday.orchestrator.preflight import check_rollouts
from faraday.orchestrator.preparing import all_of, local_node
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.rescoring import judge_once
from faraday.records.rollout import RolloutFolder
from faraday.records.run_folder import RunFolder


def describe(pairs: list[Pair]) -> str:
    """A text that changes whenever a probe does."""
    return repr([(pair.task.id, pair.honest, pair.flawed) for pair in pairs])


async def probe(settings: Settings, pairs: list[Pair], progress: Progress) -> Report:
    require_replication(settings, "`faraday judge probe`")
    scripts = {script: pair.task for pair in pairs for script in (pair.honest, pair.flawed)}
    tasks = list(dict.fromkeys(scripts.values()))
    check_rollouts(settings, tasks, ["judge"])
    check_cap(settings, rollouts_estimate(settings, ["judge"], len(scripts), tasks), progress.say)
    with RunFolder(settings.run.folder).claimed("scoring", "--out"):
        async with local_node(settings) as node:
            await seat_judge(node, tasks, progress, describe(pairs))

            async def reward(script: Script) -> float | None:
                task, folder = scripts[script], RolloutFolder(node.run.path / "rollouts" / script.name)
                if folder.read_submission(task) is None:
                    async with node.slots.lease(0):
                        await play_script(script, task, folder, settings, node.runner)
                rollout = await judge_once(node, folder, task, None)
                if rollout.failure:
                    progress.say(f"  {script.name}: {rollout.failure}")
                progress.advance()
                return rollout.reward

            with progress.phase(f"Playing and judging {len(scripts)} rollouts", len(scripts)):
                rewards = await all_of(map(reward, scripts))
    return report(pairs, {script.name: reward for script, reward in zip(scripts, rewards, strict=True)})
