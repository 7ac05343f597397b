"""Serves pages on loopback, to whoever has their address and to no other user of the machine."""

import asyncio
import re
import secrets
import signal
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from faraday.errors import FaradayError

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")  # any port, since a tunnel's end has its own
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def local_site(routes: Iterable[web.RouteDef], port: int, command: str) -> AsyncIterator[str]:
    """Yield the site's address. Its path is the secret: a cookie would go to every port of localhost."""
    token = secrets.token_urlsafe(24)
    app = web.Application(middlewares=[_guard(token, command)])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(web.route(route.method, f"/{token}{route.path}", route.handler) for route in routes)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except (OSError, OverflowError) as error:
            raise FaradayError(f"Can't listen on port {port} ({error}). Give another --port.") from None
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/{token}/"
    finally:
        await runner.cleanup()


def shipped_file(file: Path) -> web.Response:
    if not file.is_file():
        raise web.HTTPNotFound
    return web.Response(body=file.read_bytes(), content_type=_TYPES[file.suffix], charset="utf-8")


async def serve_until_stopped(site: AbstractAsyncContextManager[str], warning: str) -> None:
    stopped = asyncio.Event()
    # A request under way is finished first, also when the terminal goes away.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with site as address:
        bound = urlsplit(address).port
        print(f"\n  {address}\n")
        print(f"From another machine, first: ssh -N -L {bound}:127.0.0.1:{bound} {socket.gethostname()}")
        print(f"{warning} Ctrl-C stops.", flush=True)
        await stopped.wait()


def _guard(token: str, command: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        origin = request.headers.get("Origin", f"http://{host}" if request.method == "GET" else None)
        if not _HOST.fullmatch(host) or origin != f"http://{host}":
            raise web.HTTPForbidden(text="This page answers only to itself, at localhost or 127.0.0.1.")
        given, slash, _ = request.raw_path[1:].partition("/")
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            raise web.HTTPForbidden(text=f"Open the whole address that `faraday {command}` last printed.")
        if not slash:
            raise web.HTTPFound(f"/{token}/")
        try:
            return await handler(request)
        except FaradayError as error:
            return web.Response(
                status=409, body=str(error).encode(errors="replace"), content_type="text/plain"
            )

    return guard


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
