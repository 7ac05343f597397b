"""Keeps one replica alive and holding the weights that the sampler wants."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from faraday.clock import Clock
from faraday.errors import FaradayError
from faraday.sampler.vllm.client import Client, Replica
from faraday.sampler.vllm.messages import Load, RefusedError, Sampled, Status, Turn, UnavailableError

WATCH_SECONDS = 5.0
RESTARTS, RESTART_WINDOW_SECONDS = 3, 3600.0

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Weights:
    adapter: Path | None
    version: int
    frozen: bool = False
    in_force: bool = False
    """Its load has returned, so there is no going back to the weights before."""
    refusal: str | None = None


@dataclass
class SharedState:
    """What the sampler and its connections share. Whoever changes it, or a connection, calls `changed`."""

    wanted: Weights = field(default_factory=lambda: Weights(None, 0, in_force=True))
    frozen: Weights | None = None
    owner: str = field(default_factory=lambda: secrets.token_hex(16))
    failure: Exception | None = None
    _change: asyncio.Event = field(default_factory=asyncio.Event)

    def changed(self) -> None:
        self._change.set()
        self._change.clear()

    def fail(self, failure: Exception) -> None:
        self.failure = self.failure or failure
        self.changed()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for the condition, or raise what has ended the sampler."""
        while self.failure is None:
            if condition():
                return
            await self._change.wait()
        raise type(self.failure)(*self.failure.args)


class ReplicaConnection:
    """The sampler's connection to one replica. It reconnects, and loads the wanted weights again."""

    def __init__(
        self, replica: Replica, name: str, shared: SharedState, check_status: Callable[[str, Status], None]
    ) -> None:
        self._replica, self._name, self._shared, self._check_status = replica, name, shared, check_status
        self._client: Client | None = None
        self._requests: set[asyncio.Task[Sampled]] = set()
        self._held: dict[bool, Weights] = {}  # by whether they are frozen
        self._needs_health_check = False
        self._has_served = False
        self._has_recovered = False
        self.clock = Clock(math.inf)
        """The clock stops during a load, as the server's turns do."""
        self.is_loading = False

    @property
    def up(self) -> bool:
        """Whether the server is usable: from the moment that it holds the wanted weights until it's lost."""
        return self._client is not None

    @property
    def ready(self) -> bool:
        return self.up and not self._needs_health_check

    def require_health_check(self) -> None:
        """Send the server no turns until it has passed a health check."""
        self._needs_health_check = True
        self._shared.changed()

    def holds(self, weights: Weights) -> bool:
        return self.up and self._held.get(weights.frozen) is weights

    async def sample(self, turn: Turn) -> Sampled:
        assert self._client is not None
        request = asyncio.create_task(self._client.sample(turn))
        self._requests.add(request)
        try:
            await asyncio.wait([request])
            if request.cancelled():
                raise UnavailableError(f"{self._name} was lost.")
            return request.result()
        except UnavailableError:
            self.require_health_check()
            raise
        finally:
            request.cancel()
            self._requests.remove(request)

    async def maintain(self) -> None:
        """Runs until cancelled, or until the replica is beyond help, which ends the sampler."""
        try:
            await self._maintain()
        except FaradayError as error:
            self._shared.fail(FaradayError(str(error)))
        except Exception as error:
            self._shared.fail(FaradayError(f"{self._name} has failed: {error!r}"))

    async def _maintain(self) -> None:
        losses: list[float] = []
        while self._shared.failure is None:
            try:
                async with await self._connect() as client:
                    await self._serve(client)
            except UnavailableError as error:
                now = time.monotonic()
                # Only a recovery lets losses lapse: slow restarts could otherwise fail for ever.
                if self._has_recovered:
                    losses = [loss for loss in losses if now - loss < RESTART_WINDOW_SECONDS]
                losses.append(now)
                self._has_recovered = False
                if len(losses) > RESTARTS:
                    raise FaradayError(
                        f"{self._name} was lost {len(losses)} times, within an hour or without coming back. "
                        f"Its log has the cause. The last time: {error}"
                    ) from error
                _log.warning("%s is lost, and will be started again: %s", self._name, error)

    async def _connect(self) -> Client:
        try:
            return Client(await self._replica.address())
        except FaradayError as error:
            if not self._has_served:
                raise
            # It has started before, so the cause may pass, as when a GPU's memory is not yet free.
            raise UnavailableError(str(error)) from error

    async def _serve(self, client: Client) -> None:
        shared = self._shared
        status = await client.status()
        self._check_status(client.url, status)
        if self._has_served and status.owner is not None:
            self._check_owner(client, status)
        self._held = {}
        try:
            while True:
                if missing := self._missing():
                    await self._load(client, missing)
                    continue
                if self._held.get(False) is shared.wanted and not self.up:
                    self._client, self._needs_health_check = client, False
                    self._has_served = self._has_recovered = True
                shared.changed()
                with suppress(TimeoutError):
                    async with asyncio.timeout(WATCH_SECONDS):
                        await shared.until(lambda: self._missing() or (self.up and self._needs_health_check))
                status = await client.status()
                if False in self._held:
                    self._check_owner(client, status)
                self._needs_health_check = False
        finally:
            self._client = None
            for request in self._requests:
                request.cancel()
            shared.changed()

    def _missing(self) -> Weights | None:
        for weights in filter(None, (self._shared.wanted, self._shared.frozen)):
            if self._held.get(weights.frozen) is not weights and weights.refusal is None:
                return weights
        return None

    async def _load(self, client: Client, weights: Weights) -> None:
        load = Load(
            owner=self._shared.owner, adapter=weights.adapter, version=weights.version, frozen=weights.frozen
        )
        self.is_loading = True
        try:
            with self.clock.paused():
                await client.load(load)
        except RefusedError as error:
            weights.refusal = f"{self._name} could not load the adapter {weights.adapter}: {error}"
            if weights.in_force:
                raise FaradayError(weights.refusal) from error
        else:
            self._held[weights.frozen] = weights
        finally:
            self.is_loading = False
        self._shared.changed()

    def _check_owner(self, client: Client, status: Status) -> None:
        if status.owner is None:
            raise UnavailableError(f"{client.url} has been restarted.")
        if status.owner != self._shared.owner:
            raise FaradayError(f"Another run has taken over {client.url}. Give each run its own servers.")
