"""Downloads papers one at a time, as arXiv's terms ask: one connection, and a request every three seconds."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version
from pathlib import Path

import httpx2

from faraday.config.paths import cache_folder
from faraday.envs.replication.paper import MAX_BYTES
from faraday.errors import FaradayError
from faraday.store.files import write_atomically
from faraday.taskgen.build.source import Source

ARXIV = "https://export.arxiv.org/pdf/"  # the site that arXiv sets aside for programs
INTERVAL = 3.0  # seconds from one answer to the next request
ATTEMPTS = 3
MAX_WAIT = 600  # seconds, for a Retry-After and for one download


class _Busy(Exception):
    """A failure that is worth another try."""


class Downloader:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._lock = asyncio.Lock()
        self._not_before = 0.0
        self._given_up: dict[str, str] = {}  # why, by host

    async def fetch(self, source: Source) -> Path:
        url, file = _url_and_file(source)
        if not file.is_file():
            try:
                if b"%PDF-" not in (body := await self.get(url))[:1024]:
                    raise FaradayError("it is not a PDF. Give the PDF's own address, or download it yourself")
            except FaradayError as error:
                raise FaradayError(f"Can't download {url}: {error}.") from None
            write_atomically(file, body)
        return file

    async def get(self, url: str) -> bytes:
        async with self._lock:
            try:
                return await self._get_with_retries(url)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise FaradayError(str(error)) from None

    def forget(self, source: Source) -> None:
        _url_and_file(source)[1].unlink(missing_ok=True)

    async def _get_with_retries(self, url: str) -> bytes:
        host = httpx2.URL(url).host
        if host in self._given_up:
            raise FaradayError(f"not tried, as {host} {self._given_up[host]}")
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return await self._get(url, host)
            except (_Busy, httpx2.TransportError, TimeoutError) as error:
                fault = str(error) or "it timed out"
                self._hold(INTERVAL * attempt)
                if attempt == ATTEMPTS and isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                    self._given_up[host] = "can't be reached. Check the network and HTTPS_PROXY"
        raise FaradayError(f"{fault}, in {ATTEMPTS} tries")

    async def _get(self, url: str, host: str) -> bytes:
        await self._wait()
        client = httpx2.AsyncClient(
            headers={"User-Agent": f"faraday/{version('faraday')} (faraday tasks build)"},
            follow_redirects=True,
            timeout=60,
            event_hooks={"request": [self._wait], "response": [self._answered]},  # redirects count too
        )
        async with asyncio.timeout(MAX_WAIT), client, client.stream("GET", url) as response:
            self._check(response, host)
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise FaradayError(f"it is over the limit of {MAX_BYTES / 1e6:.0f} MB")
        self._hold(INTERVAL)
        return bytes(body)

    def _check(self, response: httpx2.Response, host: str) -> None:
        status = f"the server answered {response.status_code} {response.reason_phrase}"
        if response.status_code == 429 or response.is_server_error:
            if (seconds := _retry_after(response.headers.get("Retry-After", ""))) > MAX_WAIT:
                self._given_up[host] = f"asks to be left alone for {seconds / 60:.0f} minutes"
                raise FaradayError(f"{host} {self._given_up[host]}")
            if seconds > INTERVAL:
                self._note(f"Waiting {seconds:.0f} s, as {host} asks.")
            self._hold(seconds)
            raise _Busy(status)
        if response.status_code == 403:  # arXiv takes further requests for an attack
            self._given_up[host] = "has refused a download. Fetch the paper yourself"
        if not response.is_success:
            raise FaradayError(status)

    def _hold(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    async def _wait(self, _: httpx2.Request | None = None) -> None:
        await asyncio.sleep(max(0, self._not_before - time.monotonic()))

    async def _answered(self, _: httpx2.Response) -> None:
        self._hold(INTERVAL)


def _url_and_file(source: Source) -> tuple[str, Path]:
    """The paper's address, and its file in the cache."""
    url = f"{ARXIV}{source.arxiv}" if source.arxiv else str(source.url)
    return url, cache_folder() / "papers" / f"{hashlib.sha256(url.encode()).hexdigest()[:24]}.pdf"


def _retry_after(header: str) -> float:
    if header.isdecimal():
        return int(header)
    return mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else 0
