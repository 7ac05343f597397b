"""Fair queueing of requests to one model at one endpoint, and the record of how it has been answering."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

from faraday.config.settings import ApiSettings
from faraday.gateway.account import Account
from faraday.gateway.request_filter import ProviderRequest

# Usage is known only afterwards, so a budget can be passed by this many replies.
_AT_ONCE_ON_A_BUDGET = 8
_MAX_HOLD_SECONDS = 60
_REMEMBERED_ATTEMPTS = 200
_ENOUGH_ANSWERS = 3
_HEALTHY_FRACTION = 0.8
_MAX_EXAMPLES = 64
_MAX_EXAMPLE_BYTES = 64 << 20


class _Attempt(NamedTuple):
    began: float
    account: int  # its id, so that a finished rollout's steps can be freed
    settings: object
    answered: bool


class _Example(NamedTuple):
    request: ProviderRequest
    tokens: int


class RateLimiter:
    """Lets accounts take turns at one model, within `api.concurrency` and `api.requests_per_minute`."""

    def __init__(self, api: ApiSettings) -> None:
        self._concurrency = api.concurrency
        self._interval = 60 / api.requests_per_minute if api.requests_per_minute else 0
        self._queues: dict[Account, dict[object, asyncio.Event]] = {}  # in the order of their turns
        self._running: Counter[Account] = Counter()
        self._last_served: Account | None = None
        self._held_until = self._next_start = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._attempts: deque[_Attempt] = deque(maxlen=_REMEMBERED_ATTEMPTS)
        self._examples: dict[tuple[object, str], _Example] = {}  # the one answered last comes last
        self.reached = False

    @asynccontextmanager
    async def turn(self, account: Account, ticket: object) -> AsyncIterator[None]:
        """Wait for the request's turn, and count it as running until the block ends."""
        granted = asyncio.Event()
        self._queues.setdefault(account, {})[ticket] = granted
        try:
            self._advance()
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._running -= Counter([account])
            else:
                del self._queues[account][ticket]
                if not self._queues[account]:
                    del self._queues[account]
            self._advance()

    def hold(self, seconds: float) -> None:
        """Start nobody's request for so long."""
        self._held_until = max(self._held_until, time.monotonic() + min(seconds, _MAX_HOLD_SECONDS))

    def note(self, account: Account, began: float, *, answered: bool) -> None:
        self._attempts.append(_Attempt(began, id(account), _settings(account), answered))

    def remember(self, account: Account, request: ProviderRequest, output_tokens: int) -> None:
        """Keep the cheapest answered request for each set of options, as one that is known to be good."""
        key, examples = (_settings(account), request.options), self._examples
        bare = replace(request, body={"stream": request.streams})  # The payload is what gets sent.
        new = _Example(bare, request.input_tokens + output_tokens)
        old = examples.pop(key, new)
        examples[key] = old if old.tokens <= new.tokens and old.request.avoided == request.avoided else new
        while len(examples) > _MAX_EXAMPLES or (
            len(examples) > 1 and sum(len(e.request.payload) for e in examples.values()) > _MAX_EXAMPLE_BYTES
        ):
            del examples[next(iter(examples))]

    def example(self, account: Account, request: ProviderRequest) -> ProviderRequest | None:
        """An answered request with this account's settings. It has this one's options, if any has."""
        if same := self._examples.get((_settings(account), request.options)):
            return same.request
        alike = [
            example for (settings, _), example in self._examples.items() if settings == _settings(account)
        ]
        return min(alike, key=lambda example: example.tokens).request if alike else None

    def runs_others(self, account: Account) -> bool:
        return any(other is not account and _settings(other) == _settings(account) for other in self._running)

    def serves_others(self, account: Account, since: float) -> bool:
        """Whether there is evidence that others with its settings have been answered since that time."""
        alike = (a for a in self._attempts if a.began >= since and a.settings == _settings(account))
        others = [attempt.answered for attempt in alike if attempt.account != id(account)]
        return sum(others) >= max(_ENOUGH_ANSWERS, _HEALTHY_FRACTION * len(others))

    def _advance(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._running.total() < self._concurrency and (account := self._next_account()):
            now = time.monotonic()
            if (wait := max(self._held_until, self._next_start) - now) > 0:
                # The end of a hold changes whose wait it is, even if nothing may start yet.
                wait = self._held_until - now if self._held_until > now else wait
                self._timer = asyncio.get_running_loop().call_later(wait, self._advance)
                break
            self._start(account)
            self._next_start = now + self._interval
        held = self._held_until > time.monotonic()
        for account, queue in self._queues.items():
            behind_itself = account in self._running or (self._interval > 0 and account is self._last_served)
            for ticket in queue:
                account.pauses.mark(ticket, "working" if behind_itself and not held else "waiting")

    def _next_account(self) -> Account | None:
        ready = (a for a in self._queues if not _has_a_budget(a) or self._running[a] < _AT_ONCE_ON_A_BUDGET)
        # An account that came while the last one served was running goes before that one's next request.
        first = next(ready, None)
        return next(ready, first) if first is self._last_served else first

    def _start(self, account: Account) -> None:
        queue = self._queues.pop(account)
        ticket = next(iter(queue))
        queue.pop(ticket).set()
        if queue:
            self._queues[account] = queue
        self._running[account] += 1
        self._last_served = account
        account.pauses.mark(ticket, "working")


def _has_a_budget(account: Account) -> bool:
    return account.endpoint.output_tokens is not None or account.endpoint.max_usd is not None


def _settings(account: Account) -> object:
    endpoint = account.endpoint
    return endpoint.role, endpoint.effort, endpoint.protocol, endpoint.key_env
