"""The way from this node to a destination: straight to a checked address, or through the site's proxy."""

import asyncio
import base64
import socket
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
from faraday.gateway.internet_http import Denied, Peer

_CONNECT_SECONDS = 10
_LOOKUPS_AT_ONCE = 16
_LOOKUP_LIFE_SECONDS = 120
# On a node with no public DNS a lookup may hang for longer than pip waits. A site's own names answer at once.
_LOOKUP_PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class SiteProxy:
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
    """It has its own threads, so that one sandbox's slow lookups hold up nothing else."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_LOOKUPS_AT_ONCE, "faraday-dns")
        self._free = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self._lookups: dict[str, tuple[float, asyncio.Future[list[Address]]]] = {}

    async def resolve(self, host: str, *, required: bool) -> list[Address]:
        """Nothing for an unknown name. Unless an address is `required`, nothing for a slow one either."""
        if literal := as_address(host):
            return [literal]
        begun, lookup = self._lookups.get(host, (0, None))
        stale = time.monotonic() - begun > _LOOKUP_LIFE_SECONDS
        if lookup is None or stale or (required and lookup.done() and not lookup.result()):
            await (
                self._free.acquire()
            )  # before the patience starts, or a queue would let names pass unchecked
            lookup = asyncio.wrap_future(self._threads.submit(_look_up, host))
            lookup.add_done_callback(lambda _: self._free.release())
            self._lookups[host] = (begun := time.monotonic()), lookup
        patience = None if required else max(0, begun + _LOOKUP_PATIENCE_SECONDS - time.monotonic())
        await asyncio.wait([lookup], timeout=patience)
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
    """To the first of these hosts that answers."""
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
