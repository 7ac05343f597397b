"""The three requests that a vLLM server answers, and the replica that outlasts any one of its processes."""

import asyncio
import os
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol, Self

import aiohttp
from pydantic import ValidationError

from faraday.errors import FaradayError
from faraday.sampler.vllm.messages import (
    FORMAT,
    Load,
    Message,
    RefusedError,
    Sampled,
    Status,
    Turn,
    UnavailableError,
)

HANG_SECONDS = 120.0
"""An engine answers between its steps. This leaves time for a step that has to compile a kernel."""
LOAD_SECONDS = 600.0

_RETURN_SECONDS = 600.0
_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Address:
    url: str
    key: str | None = field(repr=False)


class Client:
    def __init__(self, address: Address) -> None:
        self.url = address.url.rstrip("/").removesuffix("/v1")
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {address.key}"} if address.key else None,
            # With a limit, turns would keep health checks waiting. A kept connection may close under a turn.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def status(self) -> Status:
        try:
            status = Status.model_validate_json(await self._post("status", Message(), HANG_SECONDS))
        except ValidationError as error:
            raise self._foreign() from error
        if status.format != FORMAT:
            raise self._foreign()
        return status

    async def load(self, load: Load) -> None:
        """Returns once the server has verified the weights, and samples new turns from them."""
        await self._post("load", load, LOAD_SECONDS)

    async def sample(self, turn: Turn) -> Sampled:
        """Cancelling closes the connection, at which the server abandons the turn."""
        return Sampled.model_validate_json(await self._post("sample", turn, None))

    async def _post(self, route: str, message: Message, seconds: float | None) -> str:
        try:
            async with self._session.post(
                f"{self.url}/faraday/{route}",
                data=message.model_dump_json(),
                timeout=aiohttp.ClientTimeout(total=seconds),
                allow_redirects=False,
            ) as response:
                text = await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or f"no answer in {seconds} s"
            raise UnavailableError(f"{self.url}: {why}") from error
        match response.status:
            case HTTPStatus.OK:
                return text
            case HTTPStatus.UNPROCESSABLE_ENTITY:
                raise RefusedError(text)
            case HTTPStatus.UNAUTHORIZED:
                raise FaradayError(f"{self.url} refuses the key. Set VLLM_API_KEY to the one that it has.")
            case HTTPStatus.NOT_FOUND | HTTPStatus.METHOD_NOT_ALLOWED:
                raise self._foreign()
        raise UnavailableError(f"{self.url} answered {response.status}: {text[:500]}")

    def _foreign(self) -> FaradayError:
        return FaradayError(
            f"{self.url} is not a server of this version of Faraday, so its adapter loads can't be verified. "
            "Start it with `python -m faraday.sampler.vllm`, as docs/gpus.md shows."
        )


class Replica(Protocol):
    """A source of healthy servers, which outlasts any one process."""

    async def address(self) -> Address:
        """Where a healthy server is, once there is one. The sampler asks again whenever it loses it."""


class GivenReplica:
    """A server that someone else runs. It must be up at the start, and is waited for if it goes away."""

    def __init__(self, url: str) -> None:
        self._address = Address(url, os.environ.get("VLLM_API_KEY"))
        self._seen = False

    async def address(self) -> Address:
        deadline = time.monotonic() + (_RETURN_SECONDS if self._seen else 0)
        async with Client(self._address) as client:
            while True:
                try:
                    await client.status()
                except UnavailableError as error:
                    if time.monotonic() >= deadline:
                        raise FaradayError(
                            f"A server of sampler.urls is down. Start it, or remove its URL.\n{error}"
                        ) from error
                    await asyncio.sleep(_POLL_SECONDS)
                else:
                    self._seen = True
                    return self._address
