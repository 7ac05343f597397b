"""One request's way to the provider and back: its turn, its attempts and its charge."""

import asyncio
import json
import time

import aiohttp

from faraday.gateway.account import Account
from faraday.gateway.failures import Failure, describe
from faraday.gateway.faults import ProviderDown
from faraday.gateway.lane import Lane
from faraday.gateway.outlet import Outlet
from faraday.gateway.replies import REPLIES, Reply
from faraday.gateway.retries import Retries
from faraday.gateway.treasury import Treasury
from faraday.gateway.upstream import Upstream, events
from faraday.gateway.vetting import Question
from faraday.records.ledger import SentRequest

_STREAM_OPENING_SECONDS = 300
_SLOW_OPENING_SECONDS = (
    30  # A stream opens before the model starts, so a longer wait is the provider's queue.
)
_HEADERS_BACK = ("x-request-id", "request-id")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Exchange:
    def __init__(
        self, account: Account, lane: Lane, upstream: Upstream, treasury: Treasury, patience_seconds: float
    ) -> None:
        self._account, self._lane, self._upstream, self._treasury = account, lane, upstream, treasury
        self._patience = patience_seconds
        self._unpaid: tuple[Question, Reply, SentRequest | None] | None = None
        self._status: int | None = None  # the provider's, for the latest attempt
        self._began = self._heard = 0.0  # of the latest attempt
        self._passed_on = False
        account.stoppage.open(self)

    def close(self) -> None:
        """If an attempt is still running, it's charged for what it has probably used."""
        self._pay(until=time.monotonic())
        self._account.stoppage.close(self)

    async def run(self, question: Question, outlet: Outlet) -> None:
        try:
            await self._persist(question, outlet)
        except Failure as failure:
            outlet.refuse(failure)
        except Exception as fault:
            self._account.fail(fault)
            outlet.refuse(Failure(400, "The gateway can't serve this account any more.", "gateway_fault"))
        finally:
            self.close()

    async def _persist(self, question: Question, outlet: Outlet) -> None:
        stoppage = self._account.stoppage
        retries = Retries(question, self._account, self._lane, self._control, self._patience)
        while True:
            self._check_account()
            async with self._lane.turn(self._account, self):
                self._check_account()
                worked = stoppage.worked
                try:
                    return await self._attempt(retries.question, outlet)
                except Failure as failure:  # Within the turn, so that a hold is there before the next begins.
                    delay = await retries.after(failure, self._began, cut=self._passed_on)
                    if retries.excused:
                        stoppage.make_good(self, worked)
            if self._passed_on:
                return outlet.end(whole=False)
            await asyncio.sleep(delay)

    def _check_account(self) -> None:
        if self._account.fault:
            raise self._account.fault
        self._account.endpoint.key()
        self._treasury.check_budget(self._account)

    async def _attempt(self, question: Question, outlet: Outlet) -> None:
        account = self._account
        reply = REPLIES[question.route](account.log.said, account.log.called)
        await self._begin(question, reply)
        open_ends = set() if question.free else account.log.asked(question.body)
        # It's paid before the sender has the end of the reply, so that it finds the ledger up to date.
        last = await self._listen_and_pay(question, reply, outlet)
        account.log.answered(open_ends)
        if not question.free:
            account.streak = None
            account.stoppage.answered()
            self._lane.remember(account, question, reply.output_tokens)
            if not self._passed_on:  # or it was noted at its first content
                self._lane.note(account, self._began, answered=True)
        await self._treasury.flush()
        if question.streams:
            outlet.send(last)
            outlet.end(whole=True)
        else:
            outlet.send_whole(last)

    async def _control(self, question: Question) -> Failure | None:
        """Send a request that is known to be good, to see if the provider works. Nobody sees the reply."""
        reply = REPLIES[question.route](lambda said: None, lambda called: None)
        await self._begin(question, reply)
        try:
            await self._listen_and_pay(question, reply, None)
        except Failure as failure:
            return failure
        return None

    async def _begin(self, question: Question, reply: Reply) -> None:
        stoppage = self._account.stoppage
        request = await self._treasury.begin(self._account, question, lambda: stoppage.mark(self, "waiting"))
        stoppage.mark(self, "working")
        self._began = self._heard = time.monotonic()
        self._unpaid, self._status = (question, reply, request), None

    async def _listen_and_pay(self, question: Question, reply: Reply, outlet: Outlet | None) -> bytes:
        try:
            last = await self._listen(question, reply, outlet)
        except Failure as failure:
            self._status = failure.status or None
            self._pay(until=self._heard, billed=reply.begun or reply.metered)
            raise
        self._pay(until=time.monotonic())
        return last

    async def _listen(self, question: Question, reply: Reply, outlet: Outlet | None) -> bytes:
        """Pass a stream on as it comes, and return the last of the reply."""
        stoppage, endpoint = self._account.stoppage, self._account.endpoint
        limit = min(_STREAM_OPENING_SECONDS, self._patience) if question.streams else None
        slow = asyncio.get_running_loop().call_later(_SLOW_OPENING_SECONDS, stoppage.mark, self, "waiting")
        if not question.streams:
            slow.cancel()
        try:
            async with asyncio.timeout(limit) as opening, self._upstream.post(endpoint, question) as response:
                opening.reschedule(None)
                self._status = response.status
                slow.cancel()
                stoppage.mark(self, "working")
                if response.content_type == "text/html" or (
                    question.streams and "json" in response.content_type
                ):
                    raise Failure(0, f"It answered with {response.content_type}.", unreachable=True)
                self._lane.reached = True
                if outlet:
                    outlet.headers = {n: response.headers[n] for n in _HEADERS_BACK if n in response.headers}
                last = await (
                    self._pass_on(response, question, reply, outlet) if question.streams else response.read()
                )
        except TimeoutError:
            raise Failure(0, f"It sent nothing for {limit:g} seconds.") from None
        finally:
            slow.cancel()
        if not question.streams:
            try:
                reply.read_body(json.loads(last))
            except ValueError:
                raise Failure(0, "Its reply was cut short, or isn't JSON.") from None
            except _MALFORMED:  # It's whole, so asking again would bring the same.
                raise ProviderDown(f"{describe(endpoint)} sent JSON that is no reply of its API.") from None
        if reply.error:
            failure = Failure.of_event(reply.error, endpoint.key())
            if outlet and question.streams and failure.about_the_request:
                outlet.send(last)  # the opening events, since clients act on an error in a stream differently
            raise failure
        if not reply.finished:
            raise Failure(0, "Its reply was cut short, or can't be read.")
        return last

    async def _pass_on(
        self, response: aiohttp.ClientResponse, question: Question, reply: Reply, outlet: Outlet | None
    ) -> bytes:
        held = b""  # until there is content, so that the attempt can be made again unseen
        async for raw, data in events(response):
            self._heard = time.monotonic()
            if data == b"[DONE]":
                held += raw
                break
            if not data:
                continue
            try:
                reply.read_event(event := json.loads(data))
            except _MALFORMED:
                return b""
            if reply.error:
                return held
            if not (question.hides_usage and event.get("usage") and not event.get("choices")):
                held += raw
            if reply.finished:
                return held
            if outlet and reply.begun and held:
                if not self._passed_on:
                    self._lane.note(self._account, self._began, answered=True)
                self._passed_on = True
                outlet.send(held)
                held = b""
        reply.read_end()
        return held

    def _pay(self, until: float, *, billed: bool = True) -> None:
        if self._unpaid:
            (question, reply, request), self._unpaid = self._unpaid, None
            endpoint, used = self._account.endpoint, None
            if billed and not question.free:
                used = reply.spending(question, until - self._began, endpoint.price)
                if reply.finished:
                    self._treasury.learn(endpoint, question, used)
            self._treasury.end(self._account, request, used, self._status)
