"""The server's routes, all behind its key."""

import asyncio
import secrets
import signal
import socket
import traceback
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from faraday.sampler.vllm.messages import (
    Load,
    Message,
    RefusedError,
    Sampled,
    Status,
    Turn,
    UnavailableError,
)

_REQUEST_BYTES = 64 * 2**20


class Served(Protocol):
    async def status(self) -> Status: ...

    async def load(self, load: Load) -> None: ...

    async def sample(self, turn: Turn) -> Sampled: ...

    async def until_dead(self) -> None: ...


async def serve(engine: Served, listener: socket.socket, key: str | None) -> None:
    """Serve until SIGTERM or SIGINT. Raises if the engine dies."""
    runner = await open_routes(engine, listener, key)
    print(f"Serving on {listener.getsockname()[:2]}", flush=True)
    watching = asyncio.create_task(engine.until_dead())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, watching.cancel)
    await asyncio.wait([watching])
    await runner.cleanup()
    if not watching.cancelled():
        watching.result()


async def open_routes(engine: Served, listener: socket.socket, key: str | None) -> web.AppRunner:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if key is not None and not secrets.compare_digest(given, f"Bearer {key}".encode()):
            raise web.HTTPUnauthorized
        try:
            return await handler(request)
        except (RefusedError, ValidationError) as error:
            raise web.HTTPUnprocessableEntity(text=str(error)) from error
        except UnavailableError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from error
        except web.HTTPException:
            raise
        except Exception as error:
            traceback.print_exc()
            raise web.HTTPInternalServerError(text=repr(error)) from error

    async def status(_: web.Request) -> web.Response:
        return _answer(await engine.status())

    async def load(request: web.Request) -> web.Response:
        # A load that stopped halfway, because its caller had gone, would leave the engine paused.
        await asyncio.shield(engine.load(Load.model_validate_json(await request.read())))
        return _answer(Message())

    async def sample(request: web.Request) -> web.Response:
        return _answer(await engine.sample(Turn.model_validate_json(await request.read())))

    app = web.Application(middlewares=[guard], client_max_size=_REQUEST_BYTES)
    app.add_routes(web.post(f"/faraday/{route.__name__}", route) for route in (status, load, sample))
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    return runner


def _answer(message: Message) -> web.Response:
    return web.json_response(text=message.model_dump_json())
