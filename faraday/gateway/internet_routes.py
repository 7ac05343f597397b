"""The proxy's connections: HTTP/1.1 framing, and the route to a checked address or the site's proxy."""

import asyncio
import base64
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import h11
import psutil

from faraday.errors import FaradayError
from faraday.gateway.addresses import Address, Destination, as_address

_CHUNK_BYTES = 1 << 16
_MAX_HELLO_BYTES = 1 << 16

_HOP_BY_HOP = (b"connection", b"keep-alive", b"te", b"upgrade", b"expect", b"host")

_CONNECT_SECONDS = 10
_LOOKUPS_AT_ONCE = 16
_LOOKUP_LIFE_SECONDS = 120
# On a node with no public DNS a lookup may hang for longer than pip waits. A site's own names answer at once.
_LOOKUP_TIMEOUT_SECONDS = 3


class Denied(Exception):
    """What the proxy answers in the destination's place."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Peer:
    """One end of an HTTP/1.1 connection, for a proxy that has to know where each message stops."""

    def __init__(
        self, http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.http, self.reader, self.writer = http, reader, writer

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_CHUNK_BYTES))
        return event

    async def response(self) -> h11.Response:
        while isinstance(event := await self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionResetError
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield event.data

    async def tunnelled(self) -> AsyncIterator[bytes]:
        """The raw bytes that the peer sends once HTTP is over."""
        yield self.http.trailing_data[0]
        while chunk := await self.reader.read(_CHUNK_BYTES):
            yield chunk

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def deny(self, denied: Denied) -> None:
        """Answer with an error.

        Its reason is in the status line too: all that most clients show of a CONNECT.
        """
        if self.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            why = str(denied).encode("ascii", "replace")
            headers = [
                ("Content-Type", "text/plain"),
                ("Content-Length", str(len(why) + 1)),
                ("Connection", "close"),
            ]
            head = h11.Response(status_code=denied.status, reason=why, headers=headers)
            await self.send(head)
            await self.write(why + b"\n")


async def read_tls_hello(chunks: AsyncIterator[bytes]) -> tuple[str | None, bytes]:
    """The name of the server that a TLS client asks for, if any, and the bytes that were read for it."""
    names: list[str | None] = []
    context, incoming, read = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO(), bytearray()
    context.sni_callback = lambda connection, name, context: names.append(name)
    reader = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)  # Its answers go nowhere.
    async for chunk in chunks:
        read += chunk
        incoming.write(chunk)
        try:
            reader.do_handshake()
        except ssl.SSLError as error:  # It has no certificate, so it always fails.
            if names or len(read) > _MAX_HELLO_BYTES or not isinstance(error, ssl.SSLWantReadError):
                break
    return names[0] if names else None, bytes(read)


def passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """A message's headers, less the proxy's own. A connection carries one request, so each is checked."""
    headers = message.headers.raw_items()
    chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    # A message with two lengths could end in one place for us and in another for the next proxy.
    dropped = {*_HOP_BY_HOP, b"content-length"} if chunked else set(_HOP_BY_HOP)
    kept = [(n, v) for n, v in headers if n.lower() not in dropped and not n.lower().startswith(b"proxy-")]
    return [*kept, (b"Connection", b"close")]


@dataclass(frozen=True)
class SiteProxy:
    """The HTTP proxy through which this machine reaches the internet."""

    host: str
    port: int
    tls: bool
    credentials: list[tuple[bytes, bytes]] = field(repr=False)  # as headers

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Peer]:
        async with AsyncExitStack() as stack:
            try:
                peer = await stack.enter_async_context(
                    connect([self.host], self.port, "the site's proxy", tls=self.tls)
                )
            except Denied as denied:
                raise ProxyDown(self, str(denied)) from None
            yield peer

    async def is_up(self) -> bool:
        with suppress(ProxyDown):
            async with self.connection():
                return True
        return False


class ProxyDown(Denied):
    """The site's proxy fails whatever the destination, so the sandbox is not to blame."""

    def __init__(self, proxy: SiteProxy, why: str) -> None:
        super().__init__(502, why)
        self.proxy = proxy


class SiteProxies:
    """What HTTP_PROXY, HTTPS_PROXY and NO_PROXY say on the host."""

    def __init__(self) -> None:
        self._named = named = getproxies_environment()
        self._proxies: dict[str, SiteProxy] = {
            s: _parse_proxy(s, named[s]) for s in ("http", "https") if s in named
        }

    def choose(self, scheme: str, destination: Destination) -> SiteProxy | None:
        return None if proxy_bypass_environment(str(destination), self._named) else self._proxies.get(scheme)


def _parse_proxy(scheme: str, text: str) -> SiteProxy:
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        if (
            url.scheme in ("http", "https")
            and url.hostname
            and "@" not in url.path + url.query + url.fragment
        ):
            secret = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
            credentials = [(b"Proxy-Authorization", b"Basic " + secret)] if url.username else []
            tls = url.scheme == "https"
            return SiteProxy(url.hostname, url.port or (443 if tls else 80), tls, credentials)
    raise FaradayError(  # The value is left out, since it may hold a password.
        f"{scheme.upper()}_PROXY must have the form http://[USER:PASSWORD@]HOST:PORT, with any special "
        "characters of the password percent-encoded. SOCKS is not supported."
    )


class Resolver:
    """DNS lookups on threads of their own, so that one sandbox's slow ones hold up nothing else."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_LOOKUPS_AT_ONCE, "faraday-dns")
        self._free = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self._lookups: dict[str, tuple[float, asyncio.Future[list[Address]]]] = {}

    async def resolve(self, host: str, *, required: bool) -> list[Address]:
        """A host's addresses.

        There are none for an unknown name or, unless they're `required`, a slow one.
        """
        if literal := as_address(host):
            return [literal]
        begun, lookup = self._lookups.get(host, (0, None))
        stale = time.monotonic() - begun > _LOOKUP_LIFE_SECONDS
        if lookup is None or stale or (required and lookup.done() and not lookup.result()):
            # Before the timeout starts, or a queue would let names pass unchecked.
            await self._free.acquire()
            lookup = asyncio.wrap_future(self._threads.submit(_look_up, host))
            lookup.add_done_callback(lambda _: self._free.release())
            self._lookups[host] = (begun := time.monotonic()), lookup
        timeout = None if required else max(0, begun + _LOOKUP_TIMEOUT_SECONDS - time.monotonic())
        await asyncio.wait([lookup], timeout=timeout)
        return lookup.result() if lookup.done() else []

    def close(self) -> None:
        self._threads.shutdown(wait=False)


def _look_up(host: str) -> list[Address]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    # IPv4 first, since many nodes have an IPv6 route that leads nowhere.
    return sorted(dict.fromkeys(ip_address(entry[4][0]) for entry in found), key=lambda found: found.version)


def own_addresses() -> set[Address]:
    entries = [entry for entries in psutil.net_if_addrs().values() for entry in entries]
    families = (socket.AF_INET, socket.AF_INET6)
    return {ip_address(entry.address.partition("%")[0]) for entry in entries if entry.family in families}


@asynccontextmanager
async def connect(hosts: Sequence[str], port: int, name: str, *, tls: bool = False) -> AsyncIterator[Peer]:
    """Connect to the first of these hosts that answers."""
    for host in hosts:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                reader, writer = await asyncio.open_connection(host, port, ssl=tls or None)
            break
    else:
        raise Denied(502, f"The gateway could not {'reach' if hosts else 'find the address of'} {name}")
    try:
        yield Peer(h11.Connection(h11.CLIENT), reader, writer)
    finally:
        writer.transport.abort()
