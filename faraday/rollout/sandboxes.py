"""The sandboxes that a run's settings ask for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from faraday.config.places import cache_folder
from faraday.config.settings import Settings
from faraday.sandbox import Bubblewrap, Limits, Runtime, Sandbox, open_sandbox, scratch_folder


@dataclass(frozen=True)
class Sandboxes:
    runtime: Runtime
    limits: Limits
    scratch: Path

    @asynccontextmanager
    async def fresh(self) -> AsyncIterator[Sandbox]:
        """An empty sandbox, with no way to the gateway."""
        with scratch_folder(self.scratch) as workspace:
            async with open_sandbox(self.runtime, workspace, limits=self.limits) as sandbox:
                yield sandbox


def node_sandboxes(settings: Settings, scratch: Path) -> Sandboxes:
    # Hidden even if someone keeps them under /usr, which the runtime shows. The run's siblings are runs too.
    hidden = [settings.tasks.folder, settings.run.folder, Path("runs").absolute(), cache_folder(), scratch]
    wanted = settings.sandbox
    limits = Limits(memory_mb=wanted.memory_mb, processes=wanted.processes, file_mb=wanted.file_mb)
    return Sandboxes(Bubblewrap(hidden=hidden), limits, scratch)
