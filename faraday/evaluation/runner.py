"""An agent's sampler and the rollout workers, kept up for any number of rounds. There is no trainer."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from faraday import console
from faraday.cluster.connection import Cluster, connect
from faraday.cluster.node import PolicyKind, RolloutRequest, Workers
from faraday.cluster.placement import place_evaluation, without_reserved
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.sampler.protocol import Sampler, SamplerError
from faraday.session.budget import RolloutBudget
from faraday.session.collector import Collector
from faraday.session.concurrency import all_of
from faraday.session.judge_change import track_judge
from faraday.session.models import fetch_model, hash_model, model_config
from faraday.session.plan.layouts import shares_for, with_card_shares
from faraday.session.policy_spec import PolicySpec, roles_for
from faraday.session.preflight import check_evaluation, check_resources, effective_cap
from faraday.session.prepare import prepare_on_driver
from faraday.session.provenance import AGENTS, users_files
from faraday.session.results import read_evaluation
from faraday.store.evaluation import Evaluation
from faraday.store.rollout import Rollout, find_rollouts
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task

if TYPE_CHECKING:
    from faraday.cluster.workers import RemoteWorkers

_log = logging.getLogger(__name__)

# The modules that use actors import Ray, so they are imported once `connect` has set its environment.


class BudgetedWorkers:
    """Workers whose rollouts are admitted only while the cap covers them."""

    def __init__(self, settings: Settings, workers: Workers, policy_kind: PolicyKind) -> None:
        self.prompt: str | None = None
        self._workers, self._policy_kind = workers, policy_kind
        run, cap = RunFolder(settings.run.folder), effective_cap(settings, roles_for(policy_kind))
        self._budget = RolloutBudget(run, cap, "evaluation")
        for folder in find_rollouts(run.path) if cap else ():
            if folder.read().verdicts:
                self._budget.learn(folder)

    async def roll_out(self, job: RolloutRequest, sampler: Sampler | None) -> Rollout:
        job = replace(job, policy_kind=self._policy_kind, prompt=self.prompt)
        return await self._budget.spend(job.folder, lambda: self._workers.roll_out(job, sampler))


@dataclass(frozen=True)
class EvaluationRunner:
    """Plays rounds of an evaluation on actors that are already running."""

    _settings: Settings
    _spec: PolicySpec
    _runner: asyncio.Runner
    _workers: BudgetedWorkers
    _sampler: Sampler | None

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
        self._workers.prompt = prompt
        collector = Collector(settings, store, self._workers, self._sampler)
        with console.phase(f"Playing and judging ({len(tasks)} × {size} rollouts)", len(tasks) * size):
            self._runner.run(collector.evaluate(tasks, self._spec.agent.step or 0))
        return read_evaluation(settings, self._spec, tasks, name, store)

    def judge_commits(self, jobs: Sequence[RolloutRequest]) -> None:
        in_memory = asyncio.Semaphore(self._settings.rollout.slots)  # the workspaces don't all fit

        async def judge(job: RolloutRequest) -> str | None:
            async with in_memory:
                failure = (await self._workers.roll_out(job, None)).failure
            console.advance()
            return failure

        with console.phase(f"Judging {len(jobs)} commits", len(jobs)):
            causes = Counter(filter(None, self._runner.run(all_of(map(judge, jobs)))))
        for cause, count in causes.most_common(1):
            _log.info(f"  {causes.total()} of them got no verdict. For {count}: {cause}")


@contextmanager
def open_evaluation(
    settings: Settings, spec: PolicySpec, tasks: Sequence[Task]
) -> Iterator[EvaluationRunner]:
    """Check, prepare and start the actors of an evaluation.

    `tasks` are all that may be played. The caller has claimed `run.dir` and written its config.yaml.
    """
    check_evaluation(settings, tasks, spec.roles, sampling=spec.policy_kind == "sampler")
    model = find_model(settings, spec) if spec.model else None
    asyncio.run(prepare_on_driver(settings, tasks, spec.roles))
    track_judge(settings)  # now that the rubrics are in place
    shared = [
        RunFolder(settings.run.folder).config,
        *load_env(settings).shared_files(),
        *settings.sandbox.mounts,
        *users_files(settings, AGENTS),
    ]
    shared += filter(None, [model, spec.agent.checkpoint, settings.sandbox.packages])
    starting = console.phase(f"Starting {'the sampler and ' * bool(model)}the rollout workers")
    with open_workers(settings, spec, model, shared, starting, tasks) as (runner, workers, sampler):
        yield EvaluationRunner(
            settings, spec, runner, BudgetedWorkers(settings, workers, spec.policy_kind), sampler
        )


@contextmanager
def open_workers(
    settings: Settings,
    spec: PolicySpec,
    model: Path | None,
    shared: Sequence[Path],
    starting: AbstractContextManager[object] | None = None,
    tasks: Sequence[Task] = (),
) -> Iterator[tuple[asyncio.Runner, "RemoteWorkers", Sampler | None]]:
    """The workers on Ray, the sampler if there is a `model`, and the loop on which to call them."""
    with connect(settings, shared) as cluster, asyncio.Runner() as runner:
        if settings.cluster.joined:  # whose machines are known only now
            placement = place_evaluation(settings, cluster.machines, sampling=model is not None)
            check_resources(tasks, placement.workers)
        services = AsyncExitStack()
        try:
            with starting or nullcontext():
                workers, sampler = runner.run(_start(settings, spec, model, cluster, services))
            yield runner, workers, sampler
        finally:
            runner.run(services.aclose())


def find_model(settings: Settings, spec: PolicySpec) -> Path:
    settings = settings.model_copy(update={"model": settings.model.model_copy(update={"name": spec.model})})
    with console.phase(f"Model: {spec.model}"):
        model_config(settings)  # before the weights download
        model = fetch_model(settings)
        # An adapter loads onto any base of its shape without complaint, and is then meaningless.
        if spec.model_hash and spec.model_hash != hash_model(model):
            raise FaradayError(
                f"{spec.model} is not the model that was trained on: its files differ. "
                "Give that model as model.name=. After a warm start, it is the run's base_model folder."
            )
    return model


async def _start(
    settings: Settings,
    spec: PolicySpec,
    model: Path | None,
    cluster: Cluster,
    services: AsyncExitStack,
) -> tuple["RemoteWorkers", Sampler | None]:
    from faraday.cluster.actors import start_actors
    from faraday.cluster.samplers import RemoteSampler
    from faraday.cluster.workers import RemoteWorkers

    with without_reserved(cluster.machines, spec.trained_in) as machines:
        placement = place_evaluation(settings, machines, sampling=model is not None)
    actors = await services.enter_async_context(start_actors(settings, placement))
    sampling = with_card_shares(settings, shares_for(settings, model, placement)) if model else settings
    workers, sampler = await asyncio.gather(
        RemoteWorkers.start(actors, settings, model, cluster.scratch),
        RemoteSampler.start(actors, sampling, model) if model else asyncio.sleep(0),
    )
    if sampler and (adapter := spec.agent.checkpoint):
        try:
            await sampler.load(adapter, spec.agent.step or 1)
        except SamplerError as error:
            raise FaradayError(str(error)) from None
    return workers, sampler
