"""A node's sandboxes, each with the doors and the GPU that its work is allowed."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from faraday.clock import Clock
from faraday.config.settings import SandboxSettings
from faraday.gateway.door import Door
from faraday.gateway.internet import open_internet
from faraday.records.activity import Visit
from faraday.sandbox import Gpu, Limits, Runtime, Sandbox, open_sandbox, scratch_folder
from faraday.sandbox.closing import closed_in_thread


class Sandboxes:
    def __init__(
        self, wanted: SandboxSettings, runtime: Runtime, scratch: Path, seats: Sequence[Gpu] = ()
    ) -> None:
        self.runtime, self.scratch, self.seats = runtime, scratch, tuple(seats)
        self.disk = scratch.parent  # for what must outlast this process
        self._wanted = wanted
        self._limits = Limits(
            memory_mb=wanted.memory_mb,
            processes=wanted.processes,
            file_mb=wanted.file_mb,
            disk_mb=wanted.disk_mb,
            files=wanted.files,
            threads=wanted.cpus,
        )
        self._free_seats: asyncio.Queue[Gpu] = asyncio.Queue()
        for seat in seats:
            self._free_seats.put_nowait(seat)

    def folder(self) -> AbstractAsyncContextManager[Path]:
        """An empty one on the scratch disk, which is removed afterwards."""
        return closed_in_thread(scratch_folder(self.scratch))

    def open(
        self, workspace: Path, door: Door | None = None, gpu: Gpu | None = None, home: Path | None = None
    ) -> AbstractAsyncContextManager[Sandbox]:
        door, limits = door or Door(), replace(self._limits, gpu=gpu)
        return open_sandbox(
            self.runtime,
            workspace,
            limits=limits,
            read_only=door.mounts,
            env=door.env,
            ports=door.ports,
            home=home,
        )

    @asynccontextmanager
    async def fresh(self, door: Door | None = None, gpu: Gpu | None = None) -> AsyncIterator[Sandbox]:
        """On an empty workspace, which is removed afterwards."""
        async with self.folder() as workspace, self.open(workspace, door, gpu) as sandbox:
            yield sandbox

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[Gpu | None]:
        """A GPU to experiment on, if sandboxes get one. There are never more slots than seats."""
        if not self.seats:
            yield None
            return
        gpu = await self._free_seats.get()
        try:
            yield gpu
        finally:
            self._free_seats.put_nowait(gpu)

    @asynccontextmanager
    async def internet(self, clock: Clock) -> AsyncIterator[tuple[Door, list[Visit]]]:
        """A door to the internet if the settings allow one, and the growing log of what passes it."""
        if not self._wanted.internet:
            yield Door(), []
            return
        socket = self.scratch / f"{uuid4().hex[:8]}.net"
        blocked, allowed = self._wanted.blocked_hosts, self._wanted.allowed_hosts
        async with open_internet(socket, blocked=blocked, allowed=allowed, clock=clock) as internet:
            yield internet.door, internet.visits
