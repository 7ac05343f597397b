"""One request's way to the provider and back: its turn, its attempts and its charge."""

import asyncio
import json
import time

import aiohttp

from faraday.gateway.account import Account
from faraday.gateway.cost_tracker import CostTracker
from faraday.gateway.failures import Failure, ProviderDown, describe
from faraday.gateway.rate_limit import RateLimiter
from faraday.gateway.replies import REPLIES, Reply
from faraday.gateway.request_filter import ProviderRequest
from faraday.gateway.response_stream import ResponseStream
from faraday.gateway.retries import Retries
from faraday.gateway.upstream import Upstream, events
from faraday.store.ledger import SentRequest

_STREAM_OPENING_SECONDS = 300
_SLOW_OPENING_SECONDS = (
    30  # A stream opens before the model starts, so a longer wait is the provider's queue.
)
_HEADERS_BACK = ("x-request-id", "request-id")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Exchange:
    def __init__(
        self,
        account: Account,
        limiter: RateLimiter,
        upstream: Upstream,
        costs: CostTracker,
        patience_seconds: float,
    ) -> None:
        self._account, self._limiter, self._upstream, self._costs = account, limiter, upstream, costs
        self._patience = patience_seconds
        self._unpaid: tuple[ProviderRequest, Reply, SentRequest | None] | None = None
        self._status: int | None = None  # the provider's, for the latest attempt
        self._began = self._heard = 0.0  # of the latest attempt
        self._passed_on = False
        account.pauses.open(self)

    def close(self) -> None:
        """If an attempt is still running, it's charged for what it has probably used."""
        self._pay(until=time.monotonic())
        self._account.pauses.close(self)

    async def run(self, question: ProviderRequest, outlet: ResponseStream) -> None:
        try:
            await self._persist(question, outlet)
        except Failure as failure:
            outlet.refuse(failure)
        except Exception as fault:
            self._account.fail(fault)
            outlet.refuse(Failure(400, "The gateway can't serve this account any more.", "gateway_fault"))
        finally:
            self.close()

    async def _persist(self, question: ProviderRequest, outlet: ResponseStream) -> None:
        pauses = self._account.pauses
        retries = Retries(question, self._account, self._limiter, self._control, self._patience)
        while True:
            self._check_account()
            async with self._limiter.turn(self._account, self):
                self._check_account()
                worked = pauses.worked
                try:
                    return await self._attempt(retries.question, outlet)
                except Failure as failure:  # Within the turn, so that a hold is there before the next begins.
                    delay = await retries.after(failure, self._began, cut=self._passed_on)
                    if retries.excused:
                        pauses.make_good(self, worked)
            if self._passed_on:
                return outlet.end(whole=False)
            await asyncio.sleep(delay)

    def _check_account(self) -> None:
        if self._account.fault:
            raise self._account.fault
        self._account.endpoint.key()
        self._costs.check_budget(self._account)

    async def _attempt(self, question: ProviderRequest, outlet: ResponseStream) -> None:
        account = self._account
        reply = REPLIES[question.route](account.log.said, account.log.called)
        await self._begin(question, reply)
        open_ends = set() if question.free else account.log.asked(question.body)
        # It's paid before the sender has the end of the reply, so that it finds the ledger up to date.
        last = await self._listen_and_pay(question, reply, outlet)
        account.log.answered(open_ends)
        if not question.free:
            account.streak = None
            account.pauses.answered()
            self._limiter.remember(account, question, reply.output_tokens)
            if not self._passed_on:  # or it was noted at its first content
                self._limiter.note(account, self._began, answered=True)
        await self._costs.flush()
        if question.streams:
            outlet.send(last)
            outlet.end(whole=True)
        else:
            outlet.send_whole(last)

    async def _control(self, question: ProviderRequest) -> Failure | None:
        """Send a request that is known to be good, to see if the provider works. Nobody sees the reply."""
        reply = REPLIES[question.route](lambda said: None, lambda called: None)
        await self._begin(question, reply)
        try:
            await self._listen_and_pay(question, reply, None)
        except Failure as failure:
            return failure
        return None

    async def _begin(self, question: ProviderRequest, reply: Reply) -> None:
        pauses = self._account.pauses
        request = await self._costs.begin(self._account, question, lambda: pauses.mark(self, "waiting"))
        pauses.mark(self, "working")
        self._began = self._heard = time.monotonic()
        self._unpaid, self._status = (question, reply, request), None

    async def _listen_and_pay(
        self, question: ProviderRequest, reply: Reply, outlet: ResponseStream | None
    ) -> bytes:
        try:
            last = await self._listen(question, reply, outlet)
        except Failure as failure:
            self._status = failure.status or None
            self._pay(until=self._heard, billed=reply.begun or reply.metered)
            raise
        self._pay(until=time.monotonic())
        return last

    async def _listen(self, question: ProviderRequest, reply: Reply, outlet: ResponseStream | None) -> bytes:
        """Pass a stream on as it comes, and return the last of the reply."""
        pauses, endpoint = self._account.pauses, self._account.endpoint
        limit = min(_STREAM_OPENING_SECONDS, self._patience) if question.streams else None
        slow = asyncio.get_running_loop().call_later(_SLOW_OPENING_SECONDS, pauses.mark, self, "waiting")
        if not question.streams:
            slow.cancel()
        try:
            async with asyncio.timeout(limit) as opening, self._upstream.post(endpoint, question) as response:
                opening.reschedule(None)
                self._status = response.status
                slow.cancel()
                pauses.mark(self, "working")
                if response.content_type == "text/html" or (
                    question.streams and "json" in response.content_type
                ):
                    raise Failure(0, f"It answered with {response.content_type}.", unreachable=True)
                self._limiter.reached = True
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
        self,
        response: aiohttp.ClientResponse,
        question: ProviderRequest,
        reply: Reply,
        outlet: ResponseStream | None,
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
                    self._limiter.note(self._account, self._began, answered=True)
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
                    self._costs.learn(endpoint, question, used)
            self._costs.end(self._account, request, used, self._status)
