"""What a campaign's stages and jobs are given. Stages run in the driver, and send each job to a worker."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from pydantic import BaseModel

from faraday.campaign.task import ResearchTask
from faraday.cluster.node import Node
from faraday.config.endpoints import endpoint_for
from faraday.config.settings import Settings
from faraday.gateway.client import open_client
from faraday.rollout.renderer import Renderer
from faraday.sampler.protocol import Sampler
from faraday.sandbox import Gpu
from faraday.store.campaign_folder import CampaignFolder

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
P = ParamSpec("P")


@dataclass(frozen=True)
class JobContext:
    """What one job has on its worker. Its agent, and the evaluations that it waits for, share its GPU."""

    node: Node
    gpu: Gpu | None = None
    renderer: Renderer | None = None  # with a sampler, if a checkpoint is the agent
    sampler: Sampler | None = None

    @property
    def settings(self) -> Settings:
        return self.node.settings

    @property
    def campaign(self) -> CampaignFolder:
        return CampaignFolder(self.settings.run.folder)

    @cached_property
    def task(self) -> ResearchTask:
        return ResearchTask.locked(self.campaign)

    async def ask(
        self,
        record: Path,
        instructions: str,
        parts: Sequence[str | bytes],
        schema: type[M],
        check: Callable[[M], None] | None = None,
    ) -> M:
        """Ask `judge.model` one question, with no tools. The ledger names the request after `record`."""
        gateway = self.node.gateway
        account = gateway.account(endpoint_for(self.settings, "judge"), self.campaign.relative(record))
        async with open_client(gateway, account) as client:
            return await client.ask(instructions, parts, schema, check)


RunOnWorker = Callable[[Callable[[Node, Renderer | None], Awaitable[T]]], Awaitable[T]]


@dataclass(frozen=True)
class CampaignContext:
    """What a stage has in the driver: the settings, and a way to run jobs on the workers."""

    settings: Settings
    perform: RunOnWorker[object]
    sampler: Sampler | None = None

    @property
    def campaign(self) -> CampaignFolder:
        return CampaignFolder(self.settings.run.folder)

    async def run_job(
        self, job: Callable[Concatenate[JobContext, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `job` on a worker. It may be started again at any point, so it must store what it finishes."""

        async def in_context(
            sampler: Sampler | None, node: Node, renderer: Renderer | None, gpu: Gpu | None
        ) -> T:
            return await job(JobContext(node, gpu, renderer, sampler), *args, **kwargs)

        return await self.perform(partial(in_context, self.sampler))  # type: ignore[return-value]
