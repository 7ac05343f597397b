"""Clients for `builder.model`, through a gateway of their own that meters every request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from faraday.config.endpoints import check_price, endpoint_for
from faraday.config.settings import Settings
from faraday.gateway.client import ModelClient, open_client
from faraday.gateway.server import Gateway
from faraday.sandbox import scratch_folder
from faraday.store.ledger import Ledger

ClientFactory = Callable[[], AbstractAsyncContextManager[ModelClient]]
Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 4


@asynccontextmanager
async def open_builder(settings: Settings, ledger: Path) -> AsyncIterator[ClientFactory]:
    """Yield a factory of clients, each with its own budget and faults. `ledger` is a folder."""
    endpoint = endpoint_for(settings, "builder")
    endpoint.key()  # A missing key is one error now, and not one for each paper.
    check_price(endpoint, *settings.run.limits)
    with scratch_folder(settings.run.scratch) as scratch:
        gateway = Gateway(scratch / "sock", Ledger(ledger), settings.api, *settings.run.limits)
        async with gateway.serving():
            yield lambda: open_client(gateway, gateway.account(endpoint, "tasks/"))


async def map_concurrently(work: Callable[[Item], Awaitable[Result]], items: Iterable[Item]) -> list[Result]:
    """Run `work` on a few items at once, in order. The first error stops the rest, so no more is spent."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(item: Item) -> Result:
        async with turns:
            return await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            jobs = [group.create_task(in_turn(item)) for item in items]
    except ExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__
    return [job.result() for job in jobs]
