"""An agent's sampler and the rollout workers, kept up for any number of rounds. There is no trainer."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from faraday.cluster.assignment import Assignment
from faraday.cluster.connection import Cluster, connect
from faraday.cluster.placement import place_evaluation
from faraday.cluster.reservation import without_reserved
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.orchestrator.collector import Collector
from faraday.orchestrator.evaluating.dispatcher import Dispatcher
from faraday.orchestrator.evaluating.results import stored_evaluation
from faraday.orchestrator.evaluating.subject import Subject
from faraday.orchestrator.judge_change import track_judge
from faraday.orchestrator.models import fetch_model, hash_model, model_config
from faraday.orchestrator.preflight import check_evaluation
from faraday.orchestrator.preparing import all_of, local_node, prepare
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.provenance import AGENTS, users_files
from faraday.records.evaluation import Evaluation
from faraday.records.run_folder import RunFolder
from faraday.records.task import Task
from faraday.sampler.protocol import Sampler, SamplerError

# The modules that use actors import Ray, so they are imported once `connect` has set its environment.
if TYPE_CHECKING:
    from faraday.cluster.workers import RemoteWorkers


@dataclass(frozen=True)
class Arena:
    _settings: Settings
    _subject: Subject
    _runner: asyncio.Runner
    _dispatcher: Dispatcher
    _sampler: Sampler | None
    _progress: Progress

    def play(
        self, tasks: Sequence[Task], name: str, store: RunFolder | None = None, prompt: str | None = None
    ) -> Evaluation:
        """One round of `eval.rollouts` a task. Those that `store` has verdicts for are not played again.

        `store` is `run.dir` or a folder in it. `prompt` stands in for `rollout.prompt`, and must be a name or
        the absolute path of a file that the workers can see.
        """
        settings, size = self._settings, self._settings.eval.rollouts
        store = store or RunFolder(settings.run.folder)
        if prompt:
            settings = settings.with_prompt(prompt)
        self._dispatcher.prompt = prompt
        collector = Collector(settings, store, self._dispatcher, self._sampler, self._progress)
        with self._progress.phase(f"Playing and judging ({len(tasks)} × {size} rollouts)", len(tasks) * size):
            self._runner.run(collector.evaluate(tasks, self._subject.agent.step or 0))
        return conclude(settings, self._subject, tasks, name, store)

    def judge_commits(self, jobs: Sequence[Assignment]) -> None:
        in_memory = asyncio.Semaphore(self._settings.rollout.slots)  # the workspaces don't all fit

        async def judge(job: Assignment) -> str | None:
            async with in_memory:
                failure = (await self._dispatcher.roll_out(job, None)).failure
            self._progress.advance()
            return failure

        with self._progress.phase(f"Judging {len(jobs)} commits", len(jobs)):
            causes = Counter(filter(None, self._runner.run(all_of(map(judge, jobs)))))
        for cause, count in causes.most_common(1):
            self._progress.say(f"  {causes.total()} of them got no verdict. For {count}: {cause}")


def conclude(
    settings: Settings, subject: Subject, tasks: Sequence[Task], name: str, store: RunFolder
) -> Evaluation:
    is_train = tasks[0].split == "train"
    doubts = ["Not held out: these are training tasks."] if is_train else subject.lessons.doubts(tasks)
    return stored_evaluation(
        settings, store, tasks, name=name, agent=subject.agent, held_out=not doubts, notes=doubts
    )


@contextmanager
def open_arena(
    settings: Settings, subject: Subject, tasks: Sequence[Task], progress: Progress
) -> Iterator[Arena]:
    """`tasks` are all that may be played. The caller has claimed `run.dir` and written its config.yaml."""
    check_evaluation(settings, tasks, subject.roles, sampling=subject.seat == "sampler")
    model = find_model(settings, subject, progress) if subject.model else None
    asyncio.run(_prepare(settings, subject, tasks, progress))
    track_judge(settings, progress)  # now that the rubrics are in place
    shared = [
        RunFolder(settings.run.folder).config,
        *load_env(settings).shared_files(),
        *users_files(settings, AGENTS),
    ]
    shared += filter(None, [model, subject.agent.checkpoint])
    starting = progress.phase(f"Starting {'the sampler and ' * bool(model)}the rollout workers")
    with open_workers(settings, subject, model, shared, progress, starting) as (runner, workers, sampler):
        yield Arena(settings, subject, runner, Dispatcher(settings, workers, subject.seat), sampler, progress)


@contextmanager
def open_workers(
    settings: Settings,
    subject: Subject,
    model: Path | None,
    shared: Sequence[Path],
    progress: Progress,
    starting: AbstractContextManager[object] | None = None,
) -> Iterator[tuple[asyncio.Runner, "RemoteWorkers", Sampler | None]]:
    """The workers on Ray, the sampler if there is a `model`, and the loop on which to call them."""
    with connect(settings, shared) as cluster, asyncio.Runner() as runner:
        services = AsyncExitStack()
        try:
            with starting or nullcontext():
                workers, sampler = runner.run(_start(settings, subject, model, cluster, services, progress))
            yield runner, workers, sampler
        finally:
            runner.run(services.aclose())


def find_model(settings: Settings, subject: Subject, progress: Progress) -> Path:
    settings = settings.model_copy(
        update={"model": settings.model.model_copy(update={"name": subject.model})}
    )
    with progress.phase(f"Model: {subject.model}"):
        model_config(settings)  # before the weights download
        model = fetch_model(settings)
        # An adapter loads onto any base of its shape without complaint, and is then meaningless.
        if subject.model_hash and subject.model_hash != hash_model(model):
            raise FaradayError(
                f"{subject.model} is not the model that was trained on: its files differ. "
                "Give that model as model.name=. After a warm start, it is the run's base_model folder."
            )
    return model


async def _prepare(settings: Settings, subject: Subject, tasks: Sequence[Task], progress: Progress) -> None:
    """Before the model starts, so that a wrong key costs seconds."""
    async with local_node(settings, gpus=False) as node:
        await prepare(node, tasks, subject.roles, progress)


async def _start(
    settings: Settings,
    subject: Subject,
    model: Path | None,
    cluster: Cluster,
    services: AsyncExitStack,
    progress: Progress,
) -> tuple["RemoteWorkers", Sampler | None]:
    from faraday.cluster.crew import hire
    from faraday.cluster.samplers import RemoteSampler
    from faraday.cluster.workers import RemoteWorkers

    with without_reserved(cluster.machines, subject.trained_in) as machines:
        placement = place_evaluation(settings, machines, sampling=model is not None)
    crew = await services.enter_async_context(hire(settings, placement))
    workers, sampler = await asyncio.gather(
        RemoteWorkers.start(crew, settings, model, cluster.scratch, progress.say),
        RemoteSampler.start(crew, settings, model) if model else asyncio.sleep(0),
    )
    if sampler and (adapter := subject.agent.checkpoint):
        try:
            await sampler.load(adapter, subject.agent.step or 1)
        except SamplerError as error:
            raise FaradayError(str(error)) from None
    return workers, sampler
