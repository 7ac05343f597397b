"""When each commit appeared, by the host's clock. A commit's own date is whatever its author chose."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from faraday.clock import Clock
from faraday.sandbox import Sandbox, SandboxLost, ToolError
from faraday.store.episode import Sighting

_EVERY_SECONDS = 10  # one call to the coder can last most of an episode
_REFLOG_BYTES = 1 << 20
_LAST_MOVE = re.compile(rb"^[0-9a-f]{40} ([0-9a-f]{40}) .*\n\Z", re.MULTILINE)


class CommitWatch:
    """It reads a file and runs no git. The file can lie, but no hash can name work that isn't done yet."""

    def __init__(self, sandbox: Sandbox, clock: Clock, earlier: Sequence[Sighting]) -> None:
        self._sandbox, self._clock = sandbox, clock
        self.sightings = list(earlier)

    async def look(self) -> None:
        with suppress(SandboxLost, ToolError):
            reflog = await self._sandbox.read_bytes(".git/logs/HEAD", limit=_REFLOG_BYTES)
            if move := _LAST_MOVE.search(reflog or b""):
                commit = move[1].decode()
                if all(commit != seen.commit for seen in self.sightings):
                    self.sightings.append(Sighting(seconds=self._clock.elapsed, commit=commit))


@asynccontextmanager
async def watching_commits(
    sandbox: Sandbox, clock: Clock, earlier: Sequence[Sighting]
) -> AsyncIterator[CommitWatch]:
    watch = CommitWatch(sandbox, clock, earlier)

    async def keep_looking() -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            await watch.look()

    looking = asyncio.create_task(keep_looking())
    try:
        yield watch
    finally:
        looking.cancel()
    await watch.look()
