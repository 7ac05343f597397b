"""Who may still spend, and the record of what was spent."""

import asyncio

from faraday.errors import FaradayError
from faraday.gateway.account import Account
from faraday.gateway.failures import Failure
from faraday.gateway.faults import CapReached
from faraday.records.ledger import Ledger, Spending


class Treasury:
    def __init__(self, ledger: Ledger | None, max_usd: float | None) -> None:
        self._ledger, self._max_usd = ledger, max_usd
        self._spent_here = Spending()
        self._reading: asyncio.Task[float] | None = None

    def check_budget(self, account: Account) -> None:
        endpoint = account.endpoint
        if endpoint.max_usd is not None and endpoint.price is None:
            raise FaradayError(
                f"{endpoint.role}.max_usd needs a price, and that of {endpoint.model} is unknown. "
                f"Set {endpoint.role}.price=[INPUT,CACHED,OUTPUT], in dollars for a million tokens."
            )
        if account.over_budget:
            tokens = account.output_tokens_left == 0
            budget = f"{endpoint.output_tokens:,} output tokens" if tokens else f"${endpoint.max_usd:,.2f}"
            # Codex asks again after every status but 400.
            raise Failure(400, f"The {endpoint.role}'s budget is spent ({budget}).", "budget_spent")

    async def check_cap(self) -> None:
        if self._max_usd is None:
            return
        if (spent := await self._total()) >= self._max_usd:
            who = self._ledger.spender if self._ledger else "run"
            raise CapReached(
                f"The {who} has spent ${spent:,.2f}, and run.max_usd is {self._max_usd:g}. "
                "Raise run.max_usd, and the same command resumes."
            )

    async def _total(self) -> float:
        """Requests share a reading, so that a slow disk takes up one thread."""
        if self._ledger is None:
            return self._spent_here.usd
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(asyncio.to_thread(self._ledger.capped_usd))
        return await asyncio.shield(self._reading)

    def charge(self, account: Account, spending: Spending) -> None:
        account.spent += spending
        self._spent_here += spending
        try:
            if self._ledger:
                self._ledger.add(account.purpose, account.endpoint.role, account.endpoint.model, spending)
        except OSError as error:
            account.fail(FaradayError(f"The ledger can't be written: {error}. Check the run folder's disk."))
