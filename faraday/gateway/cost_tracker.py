"""Records each request's cost in the ledger, and enforces the spending caps."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

from faraday.config.endpoints import RAISE_THE_CAP, Endpoint, check_price
from faraday.errors import FaradayError
from faraday.gateway.account import Account
from faraday.gateway.failures import CapReached, Failure
from faraday.gateway.request_filter import ProviderRequest
from faraday.store.ledger import Counted, Ledger, SentRequest, Spending

T = TypeVar("T")

_FIRST_REPLY_TOKENS = 5_000  # with reasoning, until the role has had an answer
_LONGEST_CONTEXT = 1_000_000  # a provider refuses a longer request, and bills nothing
_OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
# Gateways read the ledger at the same time, so each commits this fraction of what is left on one reading.
_FRACTION_PER_READING = 1 / 16


class _Reading(NamedTuple):
    """The ledger's count, and this gateway's state when the reading began."""

    spent: Counted
    begun: Counted
    had_requests_open: bool


class CostTracker:
    """Puts each request in the ledger before it's sent, so the cap counts those in flight on all nodes."""

    def __init__(
        self, ledger: Ledger | None, max_usd: float | None, max_unpriced_tokens: int | None = None
    ) -> None:
        self._ledger, self._max_usd, self._max_tokens = ledger, max_usd, max_unpriced_tokens
        # Threads of its own, so that requests wait neither on the event loop nor behind other files' writes.
        self._disk = ThreadPoolExecutor(2, "ledger")
        self._reading: asyncio.Task[_Reading] | None = None
        self._begun = Counted()  # the estimates of all requests so far
        self._open: set[SentRequest] = set()
        self._one_ended = asyncio.Event()
        # For each role and model, what its answered requests used, and their input as judged by their size.
        self._answered: dict[tuple[str, str], tuple[Spending, int]] = {}

    def check_budget(self, account: Account) -> None:
        endpoint = account.endpoint
        check_price(endpoint, self._max_usd, self._max_tokens)
        if account.over_budget:
            tokens = account.output_tokens_left == 0
            budget = f"{endpoint.output_tokens:,} output tokens" if tokens else f"${endpoint.max_usd:,.2f}"
            # Codex asks again after every status but 400.
            raise Failure(400, f"The {endpoint.role}'s budget is spent ({budget}).", "budget_spent")

    async def begin(
        self, account: Account, request: ProviderRequest, on_wait: Callable[[], None]
    ) -> SentRequest | None:
        """Return once the cap allows one attempt and the ledger has it. The caller must `end` it.

        `on_wait` is called if the attempt has to wait for others to end.
        """
        if (ledger := self._ledger) is None:
            return None
        endpoint = account.endpoint
        await self._wait_for_room(ledger, endpoint, on_wait)
        estimate = self._estimate(endpoint, request)
        sent = ledger.begin(account.purpose, endpoint.role, endpoint.model, estimate)
        self._begun = self._begun.plus(estimate)
        self._open.add(sent)
        try:
            await self._on_disk(ledger.flush)
        except BaseException:
            self.end(account, sent, None, None)
            raise
        return sent

    def end(
        self, account: Account, sent: SentRequest | None, used: Spending | None, status: int | None
    ) -> None:
        """Charge an attempt. `used` is None if it cost nothing. The line is written in the background."""
        if used:
            account.spent += used
        if self._ledger and sent:
            self._ledger.end(sent, used or _priced(Spending(), account.endpoint), status)
            self._disk.submit(self._ledger.flush)  # If it fails, so does the next request's, which says so.
            self._open.remove(sent)
            self._one_ended.set()

    def learn(self, endpoint: Endpoint, request: ProviderRequest, used: Spending) -> None:
        """Take an answered request into account in later estimates."""
        total, sizes = self._answered.get(key := (endpoint.role, endpoint.model), (Spending(), 0))
        one_sample = replace(used, output_tokens=used.output_tokens // max(1, request.samples))
        self._answered[key] = total + one_sample, sizes + request.input_tokens

    async def flush(self) -> None:
        """Wait until other processes can read every charge so far."""
        if self._ledger:
            await self._on_disk(self._ledger.flush)

    def _estimate(self, endpoint: Endpoint, request: ProviderRequest) -> Spending:
        """Estimate a request's cost from the role's answered ones, with the input scaled by its size."""
        if request.free:
            return _priced(Spending(), endpoint)
        unseen = Spending(1, input_tokens=1, output_tokens=_FIRST_REPLY_TOKENS), 1
        total, sizes = self._answered.get((endpoint.role, endpoint.model), unseen)
        inputs = total.input_tokens, total.cached_tokens, total.cache_write_tokens
        size = min(request.input_tokens, _LONGEST_CONTEXT)
        fresh, cached, written = (tokens * size // max(1, sizes) for tokens in inputs)
        limits = [n for name in _OUTPUT_LIMITS if isinstance(n := request.body.get(name), int) and n > 0]
        output = request.samples * min([total.output_tokens // total.requests, *limits])
        return _priced(Spending(1, fresh, cached, written, output), endpoint)

    async def _wait_for_room(self, ledger: Ledger, endpoint: Endpoint, on_wait: Callable[[], None]) -> None:
        is_priced = endpoint.price is not None
        limit = self._max_usd if is_priced else self._max_tokens
        if limit is None or (endpoint.price and not any(endpoint.price)):
            return

        def amount(counted: Counted) -> float:
            return counted.usd if is_priced else counted.unpriced_tokens

        while True:
            reading = await self._read(ledger)
            left = limit - amount(reading.spent)
            if amount(self._begun) - amount(reading.begun) < _FRACTION_PER_READING * left:
                return
            if left <= 0 and self._open:  # They may cost less than estimated, and stopping would waste them.
                on_wait()
                self._one_ended.clear()
                await self._one_ended.wait()
            elif left <= 0 and not reading.had_requests_open:
                raise _reached(ledger.spender, reading.spent, limit, is_priced=is_priced)

    async def _read(self, ledger: Ledger) -> _Reading:
        """Read the ledger's count. Requests share a reading, so that a slow disk takes up one thread."""

        async def read() -> _Reading:
            begun, had_open = self._begun, bool(self._open)
            return _Reading(await self._on_disk(ledger.counted), begun, had_open)

        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(read())
        return await asyncio.shield(self._reading)

    async def _on_disk(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._disk, work)
        except OSError as error:
            raise FaradayError(
                f"The ledger can't be written: {error}. Check the run folder's disk."
            ) from None


def _priced(tokens: Spending, endpoint: Endpoint) -> Spending:
    if endpoint.price is None:
        return replace(tokens, unpriced=1)
    counts = tokens.input_tokens, tokens.cached_tokens, tokens.output_tokens, tokens.cache_write_tokens
    return replace(tokens, usd=endpoint.price.usd(*counts))


def _reached(spender: str, spent: Counted, limit: float, *, is_priced: bool) -> CapReached:
    if is_priced:
        return CapReached(
            f"The {spender} has spent ${spent.usd:,.2f}, and run.max_usd is {limit:g}. {RAISE_THE_CAP}"
        )
    return CapReached(
        f"The {spender} has used {spent.unpriced_tokens:,} tokens of models with no price, and "
        f"run.max_unpriced_tokens is {limit:,}. Raise that, and the same command resumes."
    )
