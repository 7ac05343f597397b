"""The connection to providers, through the site's proxy if it has one. Only here does a request get a key."""

import socket
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp

from faraday.config.endpoints import Endpoint
from faraday.gateway.failures import Failure, scrub
from faraday.gateway.request_filter import ProviderRequest

_CONNECT_SECONDS = 10
_STREAM_SILENCE_SECONDS = 300
_WHOLE_REPLY_SECONDS = 900  # An unstreamed reply is silent until it's complete.
_PROBE_SECONDS = 60
_UNREACHABLE = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
)


class Upstream:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    @asynccontextmanager
    async def post(
        self, endpoint: Endpoint, request: ProviderRequest
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. Any other, and any trouble with the connection, raises a Failure."""
        key, headers = endpoint.key(), dict(request.headers)
        if key:
            headers |= (
                {"x-api-key": key} if endpoint.provider == "anthropic" else {"Authorization": f"Bearer {key}"}
            )
        silence = _STREAM_SILENCE_SECONDS if request.streams else _WHOLE_REPLY_SECONDS
        # The wait for a read starts only once the request is sent, which a wedged server never allows.
        timeout = aiohttp.ClientTimeout(
            total=None if request.streams else silence, connect=_CONNECT_SECONDS, sock_read=silence
        )
        try:
            async with self._open().post(
                endpoint.url + request.route,
                data=request.payload,
                headers=headers,
                proxy=proxy_for(endpoint.url),
                allow_redirects=False,
                timeout=timeout,
            ) as response:
                if response.status >= 300:
                    raise Failure.of_response(response.status, response.headers, await response.read(), key)
                yield response
                return
        except (aiohttp.ClientError, TimeoutError) as error:
            unreachable = isinstance(error, _UNREACHABLE)
            if isinstance(error, TimeoutError) and not unreachable:
                failure = Failure(0, f"It sent nothing for {silence:g} seconds.")
            else:
                failure = Failure(0, scrub(f"{type(error).__name__}: {error}", key), unreachable=unreachable)
        raise failure  # out here, so that it has no link to an error that holds the request's headers

    def _open(self) -> aiohttp.ClientSession:
        # trust_env stays off, or it would send the logins in ~/.netrc. The context reads SSL_CERT_FILE.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=ssl.create_default_context(), socket_factory=_keepalive_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._session


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket with TCP keepalive. A cloud's NAT drops a connection after four or five silent minutes."""
    probed = socket.socket(*address[:3])
    probed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":
        probed.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_SECONDS)
    return probed


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies_environment()
    if _is_loopback(parts.hostname or "") or proxy_bypass_environment(parts.netloc, proxies):
        return None
    proxy: str | None = proxies.get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def events(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[bytes, bytes]]:
    """Each whole server-sent event as it arrives, and its data, which is empty for a comment."""
    lines: list[bytes] = []
    rest = b""
    async for chunk in response.content.iter_any():
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            if line := line.removesuffix(b"\r"):
                lines.append(line)
            elif lines:
                data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
                yield b"\n".join(lines) + b"\n\n", data
                lines = []
