"""The host's connection to a guest. Whatever comes back is untrusted, and bounded before it is read."""

import asyncio
import itertools
import json
import math
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from faraday.sandbox.closing import finish
from faraday.sandbox.guest.wire import LENGTHS, OVER_MEMORY_SHARE, frame, header
from faraday.sandbox.types import Launch, SandboxError, SandboxKilled, SandboxLost, ToolError

TIMEOUT_SECONDS = 30
"""How long a guest may stay silent, or overrun a request's time, before it is given up."""

_EXIT_SECONDS = 2
_STDERR_BYTES = 4000
_CHUNK_BYTES = 1 << 18  # a workspace passes in pieces, since one copy of it would stall the event loop
# A signal's exit status, as Python, a shell and the container reaper pass it on.
# The guest's own are 0 and 1.
_KILLED = {status for n in (signal.SIGKILL, signal.SIGTERM) for status in (-n, 128 + n, 256 - n)}
_KILLED |= {125}  # a container engine's own failure
_PING = frame({"id": -1, "tool": "ping", "arguments": {}})


@dataclass
class _Request:
    reply: asyncio.Future[tuple[dict[str, Any], bytes] | None]
    data_limit: int
    seconds_left: float


class Channel:
    """Requests to a guest over its standard input and output, with timeouts."""

    def __init__(self, process: asyncio.subprocess.Process, text_limit: int) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._text_limit = text_limit
        self._ids = itertools.count()
        self._pending: dict[int, _Request] = {}
        self._lost: str | None = None
        self._loss = SandboxLost
        self._silent_seconds = 0
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._sender = asyncio.create_task(self._send())
        self._stderr_tail = asyncio.create_task(self._read_stderr())
        self._listener = asyncio.create_task(self._listen())
        self._watcher = asyncio.create_task(self._watch())

    async def call(
        self,
        tool: str,
        arguments: dict[str, Any],
        *,
        seconds: float,
        data: bytes = b"",
        data_limit: int = 0,
        until: Callable[[], Awaitable[None]] | None = None,
    ) -> tuple[object, bytes]:
        """Send a request, and return its value and data.

        When `until` returns, the guest is told to stop the work and to answer with what it has.
        """
        if self._lost:
            raise self._loss(self._lost)
        number = next(self._ids)
        message = header({"id": number, "tool": tool, "arguments": arguments}, len(data))
        request = _Request(asyncio.get_running_loop().create_future(), data_limit, seconds + TIMEOUT_SECONDS)
        self._pending[number] = request
        self._outgoing.put_nowait(message)
        self._outgoing.put_nowait(data)

        def stop() -> None:
            request.seconds_left = min(request.seconds_left, TIMEOUT_SECONDS)
            if not self._lost and number in self._pending:
                self._outgoing.put_nowait(
                    frame({"id": -1, "tool": "cancel", "arguments": {"request": number}})
                )

        alarm = asyncio.ensure_future(until() if until else request.reply)
        alarm.add_done_callback(lambda _: stop())
        try:
            answer = await request.reply
        finally:
            alarm.cancel()
        if answer is None:
            raise self._loss(self._lost)
        reply, data = answer
        if "errno" in reply:
            raise OSError(
                reply["errno"], f"A sandbox's files can't be read: {printable(str(reply['error']))}"
            )
        if "error" in reply:
            raise ToolError(printable(str(reply["error"])))
        return reply.get("value"), data

    def give_up(self, reason: str) -> SandboxLost:
        """Fails every request, now and later, and tells the guest to end."""
        self._lost = self._lost or reason
        for request in self._pending.values():
            if not request.reply.done():
                request.reply.set_result(None)
        self._pending.clear()
        self._sender.cancel()
        self._stdin.close()
        return SandboxLost(self._lost)

    async def close(self) -> None:
        self.give_up("The sandbox has been closed.")
        self._watcher.cancel()
        self._listener.cancel()
        await asyncio.wait([self._watcher, self._listener, self._sender])
        # A guest that ends by itself is reaped only after all its processes, so that is worth a short wait.
        ended = asyncio.create_task(self._wait_for_exit())
        await asyncio.wait([ended], timeout=_EXIT_SECONDS)
        if not ended.done():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            await asyncio.wait([ended], timeout=TIMEOUT_SECONDS)

    async def _wait_for_exit(self) -> None:
        while await self._stdout.read(1 << 16):
            pass
        await self._stderr_tail
        await self._process.wait()

    async def _send(self) -> None:
        with suppress(OSError):  # the guest has ended, which the listener reports
            while True:
                data = await self._outgoing.get()
                for start in range(0, len(data), _CHUNK_BYTES):
                    self._stdin.write(data[start : start + _CHUNK_BYTES])
                    await self._stdin.drain()
                del data  # or a workspace would stay in memory until the next request

    async def _read_data(self, size: int) -> bytes:
        chunks = [
            await self._stdout.readexactly(min(_CHUNK_BYTES, size - start))
            for start in range(0, size, _CHUNK_BYTES)
        ]
        return await asyncio.to_thread(b"".join, chunks) if len(chunks) > 4 else b"".join(chunks)

    async def _listen(self) -> None:
        try:
            while True:
                text_bytes, data_bytes = LENGTHS.unpack(await self._stdout.readexactly(LENGTHS.size))
                data_limit = max((request.data_limit for request in self._pending.values()), default=0)
                if text_bytes > self._text_limit or data_bytes > data_limit:
                    raise ValueError("it is too large")
                reply = json.loads(await self._stdout.readexactly(text_bytes))
                data = await self._read_data(data_bytes)
                self._silent_seconds = 0
                request = self._pending.pop(reply["id"], None)
                if request and not request.reply.done():
                    request.reply.set_result((reply, data))
        except (asyncio.IncompleteReadError, OSError):
            await asyncio.wait([self._stderr_tail], timeout=_EXIT_SECONDS)
            words = self._stderr_tail.result() if self._stderr_tail.done() else ""
            with suppress(TimeoutError):
                status = await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
                if status in _KILLED and OVER_MEMORY_SHARE not in words and not self._lost:
                    self._loss, words = SandboxKilled, f"It was killed from outside. {words}"
            self.give_up(f"The sandbox's guest ended. {words}".strip())
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            self.give_up(f"The sandbox's guest sent a malformed reply: {error}.")

    async def _watch(self) -> None:
        # Counting ticks instead of reading a clock keeps a busy or suspended host from blaming the guest.
        while not self._lost:
            await asyncio.sleep(1)
            if not self._pending:
                continue
            self._silent_seconds += 1
            for request in self._pending.values():
                request.seconds_left -= 1
            seconds_left = min((request.seconds_left for request in self._pending.values()), default=math.inf)
            if self._silent_seconds > TIMEOUT_SECONDS or seconds_left < 0:
                self.give_up("The sandbox's guest stopped answering.")
            else:
                self._outgoing.put_nowait(_PING)

    async def _read_stderr(self) -> str:
        tail = b""
        while chunk := await self._stderr.read(1 << 16):
            tail = (tail + chunk)[-_STDERR_BYTES:]
        return tail.decode(errors="replace")


@asynccontextmanager
async def open_channel(launch: Launch, text_limit: int) -> AsyncIterator[Channel]:
    """Start a guest and connect to it. Cancellation interrupts neither the start nor the end.

    A runtime killed halfway through starting can leave a child behind, and our caller may delete the
    workspace as soon as we return.
    """
    starting = asyncio.create_task(_start(launch, text_limit))

    async def close() -> None:
        await (await starting).close()

    try:
        yield await asyncio.shield(starting)
    finally:
        await finish(close())


async def _start(launch: Launch, text_limit: int) -> Channel:
    try:
        process = await asyncio.create_subprocess_exec(
            *launch.argv,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={},
            pass_fds=launch.fds,
            start_new_session=True,  # So it gets no Ctrl-C from our terminal, and can't type into it.
        )
    except OSError as error:
        raise SandboxError(f"Could not run {launch.argv[0]}: {error}") from error
    return Channel(process, text_limit)


def printable(text: str) -> str:
    """Replace the lone surrogates of file names that aren't UTF-8, which tokenizers and log files refuse."""
    return text.encode(errors="replace").decode()
