"""The internet for one sandbox: an HTTP proxy that checks every destination and logs it for the judge."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import h11

from faraday.clock import Clock
from faraday.gateway.addresses import Address, Destination, Rules, parse_destination
from faraday.gateway.door import Door
from faraday.gateway.internet_routes import (
    Denied,
    Peer,
    ProxyDown,
    Resolver,
    SiteProxies,
    SiteProxy,
    connect,
    own_addresses,
    passed_on,
    read_tls_hello,
)
from faraday.store.episode import Visit

MAX_CONNECTIONS = 64
MAX_DESTINATIONS = 256

_SOCKET_INSIDE = "/run/internet.sock"
_PORT_INSIDE = 47101
_REQUEST_SECONDS = 30
_URL = re.compile(r"http://(?P<authority>[^/?#]*)(?P<path>[^#]*)", re.I)
# TRACE is left out because a site's proxy would answer it with the request, credentials included.
_METHODS = (b"GET", b"HEAD", b"POST", b"PUT", b"PATCH", b"DELETE", b"OPTIONS")
_PROXY_VARIABLES = {
    "HTTP_PROXY": f"http://127.0.0.1:{_PORT_INSIDE}",
    "HTTPS_PROXY": f"http://127.0.0.1:{_PORT_INSIDE}",
    "NO_PROXY": "localhost,sandbox,127.0.0.1,0.0.0.0,::1",
}
_ENV = {
    **_PROXY_VARIABLES,
    **{name.lower(): value for name, value in _PROXY_VARIABLES.items()},
    "HF_HUB_DISABLE_XET": "1",  # The Hub serves the same files over plain HTTPS, on far fewer connections.
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


class Internet:
    """One sandbox's HTTP proxy."""

    def __init__(self, socket: Path, rules: Rules, clock: Clock) -> None:
        self.door = Door({_SOCKET_INSIDE: socket}, dict(_ENV), {_PORT_INSIDE: _SOCKET_INSIDE})
        self._rules, self._clock = rules, clock
        self._proxies, self._resolver = SiteProxies(), Resolver()
        self.visits: list[Visit] = []  # It grows by one for each destination, when that is first asked for.
        self._visits: dict[Destination, Visit] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._closed = False
        self.on_proxy_down: Callable[[ProxyDown], None] = lambda _: None

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._closed or len(self._connections) >= 2 * MAX_CONNECTIONS:  # too many even to be told so
            writer.transport.abort()
            return
        client = Peer(h11.Connection(h11.SERVER), reader, writer)
        task = asyncio.create_task(self._serve(client, len(self._connections) >= MAX_CONNECTIONS))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    async def close(self) -> None:
        self._closed = True
        self._resolver.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(self, client: Peer, crowded: bool) -> None:
        with suppress(OSError, h11.ProtocolError):
            try:
                if request := await _read_request(client):
                    if crowded:
                        raise Denied(503, f"A sandbox may have {MAX_CONNECTIONS} connections at once")
                    await self._forward(client, request)
            except Denied as denied:
                if isinstance(denied, ProxyDown):
                    self.on_proxy_down(denied)
                await client.deny(denied)
            except (OSError, h11.ProtocolError):
                await client.deny(Denied(502, "The connection broke off"))
            client.writer.close()
            await client.writer.wait_closed()

    async def _forward(self, client: Peer, request: h11.Request) -> None:
        destination, path = _target_of(request)
        visit = self._log(destination)
        self._check(destination, visit)  # before the lookup, which would tell a refused host that we asked
        proxy = self._proxies.choose("https" if path is None else "http", destination)
        addresses = await self._resolver.resolve(destination.host, required=proxy is None)
        self._check(destination, visit, addresses)
        direct = connect(list(map(str, addresses)), destination.port, str(destination))
        async with proxy.connection() if proxy else direct as server:
            if path is None:
                await _tunnel(client, server, destination, proxy, visit, self._sent(client, destination))
            else:
                await _send_request(client, server, request, destination, path, proxy)
                await _first_of(_return_response(client, server, proxy, visit), _hang_up(client))

    async def _sent(self, client: Peer, destination: Destination) -> AsyncIterator[bytes]:
        """What the client sends into a tunnel. Nothing, if it's meant for another host."""
        chunks = client.tunnelled()
        if self._rules.requires_own_name(destination):
            name, hello = await read_tls_hello(chunks)
            if (name or "").lower().removesuffix(".") != destination.host:
                if hello:  # An entry of its own, so that the host's still shows what came from there.
                    visit = self._log(Destination(f"(through {destination.host})", destination.port))
                    visit.refused = "a tunnel must carry TLS for the host that it leads to"
                return
            yield hello
        async for chunk in chunks:
            yield chunk

    def _log(self, destination: Destination) -> Visit:
        """Record a connection.

        When the log is full, new hosts are refused, so the judge sees all that is reached.
        """
        full = destination not in self._visits and len(self._visits) >= MAX_DESTINATIONS
        host, port = key = Destination("(others)", 0) if full else destination
        if key not in self._visits:
            self._visits[key] = Visit(seconds=self._clock.elapsed, host=host, port=port, connections=0)
            self.visits.append(self._visits[key])
        visit = self._visits[key]
        visit.connections += 1
        if full:
            visit.refused = f"a sandbox may ask for {MAX_DESTINATIONS} hosts"
            raise Denied(403, f"The gateway refuses {destination}: {visit.refused}")
        return visit

    def _check(self, destination: Destination, visit: Visit, addresses: Sequence[Address] = ()) -> None:
        if why := self._rules.refusal(destination, addresses):
            visit.refused = why
            raise Denied(403, f"The gateway refuses {destination}: {why}")


@asynccontextmanager
async def open_internet(
    socket: Path,
    *,
    blocked: Sequence[str] = (),
    allowed: Sequence[str] = (),
    any_host: bool = False,
    only: Sequence[str] | None = None,
    clock: Clock | None = None,
) -> AsyncIterator[Internet]:
    """Serve the proxy on `socket`. `blocked` adds to the paper hosts, and `allowed` to the allow-list.

    With `any_host` there is no allow-list. `only` narrows whatever those admit.
    """
    rules = Rules.of(blocked, allowed, own_addresses(), any_host=any_host, only=only)
    internet = Internet(socket, rules, clock or Clock(math.inf))
    server = await asyncio.start_unix_server(internet.accept, socket, backlog=2 * MAX_CONNECTIONS)
    try:
        socket.chmod(0o666)  # a sandbox may run as another user; the socket's folder is private
        yield internet
    finally:
        server.close()
        socket.unlink(missing_ok=True)
        await internet.close()


async def _read_request(client: Peer) -> h11.Request | None:
    try:
        async with asyncio.timeout(_REQUEST_SECONDS):
            event = await client.receive()
    except (h11.RemoteProtocolError, TimeoutError):
        raise Denied(400, "The gateway is an HTTP proxy, and got no HTTP request") from None
    return event if isinstance(event, h11.Request) else None


def _target_of(request: h11.Request) -> tuple[Destination, str | None]:
    """A request's destination and path. A tunnel has no path."""
    target = request.target.decode("ascii")
    try:
        if request.method == b"CONNECT":
            return parse_destination(target), None
        if request.method in _METHODS and (url := _URL.match(target)):
            return parse_destination(url["authority"], 80), "/" + url["path"].removeprefix("/")
    except ValueError as error:
        raise Denied(400, str(error)) from None
    raise Denied(400, "The gateway takes CONNECT, and ordinary requests for http:// URLs")


async def _tunnel(
    client: Peer,
    server: Peer,
    destination: Destination,
    proxy: SiteProxy | None,
    visit: Visit,
    sent: AsyncIterator[bytes],
) -> None:
    async def back() -> None:
        if proxy:  # It gets the name and not an address, since its own rules go by names.
            headers = [(b"Host", str(destination).encode()), *proxy.credentials]
            request = h11.Request(method="CONNECT", target=str(destination), headers=headers)
            await server.send(request, h11.EndOfMessage())
            if not 200 <= (status := (await server.response()).status_code) < 300:
                raise _site_proxy_said(proxy, status)
        await client.send(h11.Response(status_code=200, reason="Connected", headers=[]))
        established.set()
        async for chunk in server.tunnelled():
            visit.received_bytes += len(chunk)
            await client.write(chunk)

    async def forth() -> None:
        async for chunk in sent:
            if chunk:
                await established.wait()
                await server.write(chunk)

    established = asyncio.Event()
    await _first_of(back(), forth())


async def _send_request(
    client: Peer,
    server: Peer,
    request: h11.Request,
    destination: Destination,
    path: str,
    proxy: SiteProxy | None,
) -> None:
    host = str(destination).removesuffix(":80")
    headers = [(b"Host", host.encode()), *passed_on(request), *(proxy.credentials if proxy else ())]
    target = f"http://{host}{path}" if proxy else path
    await server.send(h11.Request(method=request.method, target=target, headers=headers))
    if client.http.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    async for chunk in client.body():
        await server.send(h11.Data(chunk))
    await server.send(h11.EndOfMessage())


async def _return_response(client: Peer, server: Peer, proxy: SiteProxy | None, visit: Visit) -> None:
    response = await server.response()
    if proxy and proxy.credentials and response.status_code >= 400:  # Error pages may quote the request.
        raise _site_proxy_said(proxy, response.status_code)
    headers = passed_on(response)
    await client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
    async for chunk in server.body():
        visit.received_bytes += len(chunk)
        await client.send(h11.Data(chunk))
    await client.send(h11.EndOfMessage())


def _site_proxy_said(proxy: SiteProxy, status: int) -> Denied:
    if status == 407:
        why = "The site's proxy wants other credentials than the host's proxy variables hold"
        # A proxy that is used without credentials may want them only for a host that the sandbox chose.
        return ProxyDown(proxy, why) if proxy.credentials else Denied(502, why)
    return Denied(status if status >= 400 else 502, f"The answer through the site's proxy was {status}")


async def _hang_up(client: Peer) -> None:
    async for _ in client.tunnelled():
        pass


async def _first_of(*works: Coroutine[Any, Any, None]) -> None:
    """Run these until one ends, since a connection is over when either side leaves."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
