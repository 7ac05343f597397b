"""The viewer's server. Pages and indexing share one thread, and indexing pauses for each page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from faraday.local_site import local_site, shipped_file
from faraday.viewer.routes import PAGES, PICTURES, RequestHandler
from faraday.viewer.site import Site

_STATIC = Path(__file__).with_name("static")
_REFRESH_SECONDS = 5
_PAUSE_SECONDS = 0.5  # for a browser to draw a page and fetch its plots


@asynccontextmanager
async def serving(site: Site, port: int = 0) -> AsyncIterator[str]:
    """Serve the site on loopback while indexing it, and yield the first page's address."""
    loop, requested = asyncio.get_running_loop(), asyncio.Event()
    with ThreadPoolExecutor(1) as pages, ThreadPoolExecutor(2) as pictures:

        def route(
            path: str, answer: Callable[[RequestHandler], web.Response], pool: ThreadPoolExecutor
        ) -> web.RouteDef:
            async def handle(request: web.Request) -> web.Response:
                requested.set()
                return await loop.run_in_executor(pool, RequestHandler(site, request).answer, answer)

            return web.get(path, handle)

        async def keep_indexing() -> None:
            while True:
                pieces = site.refresh()
                while await loop.run_in_executor(pages, next, pieces, False):
                    if requested.is_set():
                        requested.clear()
                        await asyncio.sleep(_PAUSE_SECONDS)
                await asyncio.sleep(_REFRESH_SECONDS)

        routes = [
            web.get(r"/{file:[a-z]+\.(js|css)}", _static),
            *(route(path, answer, pages) for path, answer in PAGES.items()),
            *(route(path, answer, pictures) for path, answer in PICTURES.items()),
        ]
        async with local_site(routes, port, "view") as address, asyncio.TaskGroup() as tasks:
            indexing = tasks.create_task(keep_indexing())
            yield address
            indexing.cancel()


async def _static(request: web.Request) -> web.Response:
    return shipped_file(_STATIC / request.match_info["file"])
