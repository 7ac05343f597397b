"""What must be in place before a rollout is played or judged: the agents' programs, and the rubrics."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from faraday import console
from faraday.cluster.node import Node
from faraday.config.endpoints import Role
from faraday.config.paths import cache_folder
from faraday.config.settings import Settings
from faraday.envs.base import Env, load_env
from faraday.gateway.sandboxes import node_sandboxes
from faraday.rollout.episode_dir import clear_episode_dirs
from faraday.sandbox import SandboxError
from faraday.sandbox.scratch import process_scratch, scratch_disk
from faraday.session.preflight import local_gpu_slots, refuse
from faraday.store.files import write_atomically
from faraday.store.task import USUAL, Task


@asynccontextmanager
async def local_node(settings: Settings, *, gpus: bool = True) -> AsyncIterator[Node]:
    """A node in this process, for work that needs neither Ray nor a model of ours."""
    with process_scratch(settings.run.scratch) as scratch:
        node = Node(settings, scratch, local_gpu_slots(settings) if gpus else ())
        # A worker would clear them, but none may ever start on this machine.
        await asyncio.to_thread(clear_episode_dirs, node.sandboxes.disk)
        async with node.gateway.serving():
            yield node


async def prepare(node: Node, tasks: Sequence[Task], roles: Collection[Role]) -> None:
    prepare_env(node.env, roles)
    await asyncio.to_thread(build_packages, node.settings, tasks)
    await asyncio.to_thread(build_images, node, tasks)
    await copy_rubrics(node, tasks)


def build_packages(settings: Settings, tasks: Sequence[Task]) -> None:
    """Put the run's packages and the tasks' in the cache, so that no rollout waits for pip or fails by it."""
    if not load_env(settings).uses_sandbox:
        return
    sandboxes = node_sandboxes(settings, scratch_disk(settings.run.scratch))
    wanted = [USUAL, *(task.sandbox_resources() for task in tasks)]
    sources = {each.digest: each for one in wanted for each in sandboxes.packages(one).values()}
    if not sources:
        return
    try:
        python = sandboxes.runtime.python_version()
    except SandboxError:  # only the workers have the image, so they build what they need
        return
    for packages in sources.values():
        if not packages.folder(cache_folder(), python).is_dir():
            with console.phase(f"Packages: {packages.source}"):
                packages.build(cache_folder(), python)


def build_images(node: Node, tasks: Sequence[Task]) -> None:
    """Build the tasks' own images that this machine lacks, and report all that fail together."""
    images = {image.name: (task.id, image) for task in tasks for image in task.images()}
    if not images or (node.settings.cluster.joined and node.sandboxes.task_images.problems()):
        return  # only the workers may have the engine, so they build what they need
    store, problems = node.sandboxes.task_images, []
    refuse(store.problems())
    for task_id, image in images.values():
        if not store.has(image):
            try:
                with console.phase(f"Image: {image.context or image.name}"):
                    store.build(image)
            except SandboxError as error:
                problems.append(f"{task_id}: {error}")
    refuse(problems)


async def copy_rubrics(node: Node, tasks: Sequence[Task]) -> None:
    """Give the run each rubric that it lacks, if its judge uses them."""
    if node.env.judge.uses_rubric:
        lacking = [task for task in tasks if not node.run.rubric(task.id).exists()]
        for task, path in zip(lacking, await find_rubrics(node, lacking), strict=True):
            write_atomically(node.run.rubric(task.id), path.read_bytes())


async def prepare_on_driver(settings: Settings, tasks: Sequence[Task], roles: Collection[Role]) -> None:
    """Run `prepare` in this process. Call it before any model starts, so that a wrong key costs seconds."""
    async with local_node(settings, gpus=False) as node:
        await prepare(node, tasks, roles)


def prepare_env(env: Env, roles: Collection[Role]) -> None:
    """Have the environment, its coder and its judge fetch what they need."""
    with env.user_code():
        env.prepare()
    if "coder" in roles and env.coder:
        env.coder.prepare()
    env.judge.prepare()
    if "auditor" in roles and env.settings.auditor.enabled and env.auditor is not env.judge:
        env.auditor.prepare()


async def find_rubrics(node: Node, tasks: Sequence[Task]) -> list[Path]:
    """Each task's rubric. Those that don't exist yet are written."""
    store = node.env.rubrics()
    found = {task: path for task in tasks if (path := store.find(task))}

    async def write(task: Task) -> None:
        found[task] = await store.find_or_write(task, node.gateway)
        console.advance()

    if lacking := [task for task in tasks if task not in found]:
        title = f"Writing {len(lacking)} rubric{'s' * (len(lacking) > 1)} with {store.endpoint.model}"
        with console.phase(title, len(lacking)):
            # One failure must not throw away the others, which are already being paid for.
            for outcome in await asyncio.gather(*map(write, lacking), return_exceptions=True):
                if outcome is not None:
                    raise outcome
    return [found[task] for task in tasks]
