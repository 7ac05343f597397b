"""A node's sandboxes, each with the mounts, network access and GPU that its work is allowed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from uuid import uuid4

from faraday.clock import Clock
from faraday.config.paths import cache_folder
from faraday.config.settings import SandboxSettings, Settings
from faraday.gateway.addresses import NOT_LISTED
from faraday.gateway.door import Door
from faraday.gateway.internet import open_internet
from faraday.gateway.internet_routes import ProxyDown, SiteProxy
from faraday.gateway.mounts import private_folders, run_mounts
from faraday.sandbox import (
    Gpu,
    Limits,
    Runtime,
    Sandbox,
    SandboxError,
    make_runtime,
    open_sandbox,
    scratch_folder,
)
from faraday.sandbox.closing import closed_in_thread, finish
from faraday.sandbox.interior import RUN_PACKAGES, TASK_PACKAGES, listed
from faraday.sandbox.packages import Packages, read_packages
from faraday.sandbox.scratch import scratch_disk
from faraday.sandbox.task_images import TaskImages
from faraday.store.episode import Visit
from faraday.store.refused_hosts import record_refused_hosts
from faraday.store.task import USUAL, Resources

_PROXY_POLL_SECONDS = 1.0
_NAMED_PACKAGES = 40


class Sandboxes:
    """Opens sandboxes with a run's runtime and limits.

    `patience_seconds` is how long to wait for a site's proxy that has gone down.
    """

    def __init__(
        self,
        wanted: SandboxSettings,
        runtime: Runtime,
        scratch: Path,
        run: Path,
        patience_seconds: float = 0,
        mounts: Mapping[str, Path] = {},
    ) -> None:
        self.runtime, self.scratch = runtime, scratch
        self.disk = scratch.parent  # for what must outlast this process
        self._wanted, self._patience_seconds = wanted, patience_seconds
        self.mounts = dict(mounts)  # which every sandbox has
        self._failed_proxy: SiteProxy | None = None
        self._run = run  # the folder that keeps the list of refused hosts
        self._limits = Limits(
            memory_mb=wanted.memory_mb,
            processes=wanted.processes,
            file_mb=wanted.file_mb,
            disk_mb=wanted.disk_mb,
            files=wanted.files,
            threads=wanted.cpus,
        )
        self._read_packages = cache(read_packages)

    @cached_property
    def task_images(self) -> TaskImages:
        return TaskImages(self.runtime, self._wanted.name, cache_folder())

    def problems(self, *, task_images: bool) -> list[str]:
        """Why sandboxes can't run here. Tasks that bring their images don't need the runtime's."""
        return self.task_images.problems() if task_images else self.runtime.problems()

    def folder(self) -> AbstractAsyncContextManager[Path]:
        """An empty folder on the scratch disk, which is removed afterwards."""
        return closed_in_thread(scratch_folder(self.scratch))

    def packages(self, resources: Resources = USUAL) -> dict[str, Packages]:
        """A sandbox's further packages, by their folder inside. Each source is read once."""
        sources = {TASK_PACKAGES: resources.requirements, RUN_PACKAGES: self._wanted.packages}
        return {inside: self._read_packages(source) for inside, source in sources.items() if source}

    def software(self, resources: Resources = USUAL) -> str:
        """What a sandbox has installed, as a phrase for a prompt."""
        names = list(dict.fromkeys(name for each in self.packages(resources).values() for name in each.names))
        if len(names) > _NAMED_PACKAGES:
            names[_NAMED_PACKAGES:] = ["others that `pip list` shows"]
        return self.runtime.software() + (f", and also {listed(names)}" if names else "")

    def package_mounts(self, resources: Resources = USUAL) -> dict[str, Path]:
        """The folders of a sandbox's further packages. One that isn't in the cache is built first."""
        return {
            inside: each.build(cache_folder(), self.runtime.python_version())
            for inside, each in self.packages(resources).items()
        }

    @asynccontextmanager
    async def open(
        self,
        workspace: Path,
        door: Door | None = None,
        gpu: Gpu | None = None,
        home: Path | None = None,
        resources: Resources = USUAL,
    ) -> AsyncIterator[Sandbox]:
        door, usual = door or Door(), self._limits
        memory_mb, threads = resources.memory_mb or usual.memory_mb, resources.cpus or usual.threads
        has_packages = resources.requirements or self._wanted.packages
        packages = await asyncio.to_thread(self.package_mounts, resources) if has_packages else {}
        image, disk_mb = resources.image, resources.disk_mb or usual.disk_mb
        async with open_sandbox(
            await asyncio.to_thread(self.task_images.launcher, image) if image else self.runtime,
            workspace,
            limits=replace(usual, gpu=gpu, memory_mb=memory_mb, threads=threads, disk_mb=disk_mb),
            read_only=self.mounts | packages | door.mounts,
            env=door.env,
            ports=door.ports,
            home=home,
        ) as sandbox:
            yield sandbox

    @asynccontextmanager
    async def fresh(
        self, door: Door | None = None, gpu: Gpu | None = None, resources: Resources = USUAL
    ) -> AsyncIterator[Sandbox]:
        """A sandbox on an empty workspace, which is removed afterwards."""
        async with self.folder() as workspace, self.open(workspace, door, gpu, None, resources) as sandbox:
            yield sandbox

    @asynccontextmanager
    async def internet(
        self, clock: Clock, on_fault: Callable[[Exception], None], resources: Resources = USUAL
    ) -> AsyncIterator[tuple[Door, list[Visit]]]:
        """A door to the internet if the settings and the task allow one, and the log of what passes it.

        If the site's proxy fails a request, `on_fault` gets the error, and later doors wait for the proxy.
        """
        if not self._wanted.internet or resources.hosts == ():
            yield Door(), []
            return

        def report(down: ProxyDown) -> None:
            self._failed_proxy = down.proxy
            on_fault(
                SandboxError(f"{down}. Check HTTPS_PROXY and HTTP_PROXY, or set sandbox.internet=false.")
            )

        with clock.paused():
            await self._wait_for_proxy()
        socket = self.scratch / f"{uuid4().hex[:8]}.net"
        blocked, allowed = self._wanted.blocked_hosts, self._wanted.allowed_hosts
        any_host = self._wanted.internet == "open"
        async with open_internet(
            socket, blocked=blocked, allowed=allowed, any_host=any_host, only=resources.hosts, clock=clock
        ) as internet:
            internet.on_proxy_down = report
            try:
                yield internet.door, internet.visits
            finally:
                if unlisted := {visit.host for visit in internet.visits if visit.refused == NOT_LISTED}:
                    await finish(asyncio.to_thread(record_refused_hosts, self._run, sorted(unlisted)))

    async def _wait_for_proxy(self) -> None:
        deadline = time.monotonic() + self._patience_seconds
        while self._failed_proxy and time.monotonic() < deadline and not await self._failed_proxy.is_up():
            await asyncio.sleep(_PROXY_POLL_SECONDS)
        self._failed_proxy = None


def node_sandboxes(settings: Settings, scratch: Path) -> Sandboxes:
    # Hidden even if someone keeps them under /usr, which the runtime shows.
    hidden = [*private_folders(settings), scratch_disk(settings.run.scratch), scratch]
    wanted = settings.sandbox
    runtime = make_runtime(
        wanted.name,
        image=wanted.image,
        hidden=hidden,
        cache=cache_folder(),
        with_openai=bool(settings.experiment.models),
    )
    patience = 60 * settings.api.patience_minutes
    return Sandboxes(wanted, runtime, scratch, settings.run.folder, patience, run_mounts(settings))
