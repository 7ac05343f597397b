"""A node's gateway: an HTTP server on a Unix socket, which each sandbox enters with a token of its own."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_SOCKET_INSIDE = "/run/gateway.sock"
_MAX_REQUEST_BYTES = 1 << 20


@dataclass(frozen=True)
class Door:
    """What a sandbox needs in order to reach the gateway."""

    mounts: dict[str, Path]
    env: dict[str, str]


class Gateway:
    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._handlers: dict[str, Handler] = {}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_post("/coder", self._dispatch)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.UnixSite(runner, self._socket).start()
            self._socket.chmod(0o666)  # a sandbox may run as another user; the socket's folder is private
            yield
        finally:
            await runner.cleanup()

    @contextmanager
    def admit(self, coder: Handler) -> Iterator[Door]:
        """Let one rollout reach its own coder, and no other, until the block ends."""
        token = secrets.token_urlsafe(24)
        self._handlers[token] = coder
        try:
            yield Door(
                {_SOCKET_INSIDE: self._socket}, {"FARADAY_GATEWAY": _SOCKET_INSIDE, "FARADAY_TOKEN": token}
            )
        finally:
            del self._handlers[token]

    async def _dispatch(self, request: web.Request) -> web.StreamResponse:
        handler = self._handlers.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if handler is None:
            raise web.HTTPUnauthorized(text="The gateway doesn't know this token.")
        return await handler(request)
