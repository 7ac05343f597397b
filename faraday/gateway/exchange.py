"""One request to a provider: its place in the rate limiter's queue, its attempts and its charge."""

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
# A stream opens before the model starts, so a longer wait is the provider's queue.
_SLOW_OPENING_SECONDS = 30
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
        self._uncharged: tuple[ProviderRequest, Reply, SentRequest | None] | None = None
        self._status: int | None = None  # the provider's, for the latest attempt
        self._began = self._heard = 0.0  # of the latest attempt
        self._passed_on = False
        account.pauses.open(self)

    def close(self) -> None:
        """End the request. An attempt that is still running is charged for what it has probably used."""
        self._charge(until=time.monotonic())
        self._account.pauses.close(self)

    async def run(self, request: ProviderRequest, stream: ResponseStream) -> None:
        try:
            await self._run_with_retries(request, stream)
        except Failure as failure:
            stream.refuse(failure)
        except Exception as fault:
            self._account.fail(fault)
            stream.refuse(Failure(400, "The gateway can't serve this account any more.", "gateway_fault"))
        finally:
            self.close()

    async def _run_with_retries(self, request: ProviderRequest, stream: ResponseStream) -> None:
        pauses = self._account.pauses
        retries = Retries(request, self._account, self._limiter, self._control, self._patience)
        while True:
            self._check_account()
            async with self._limiter.turn(self._account, self):
                self._check_account()
                worked = pauses.worked
                try:
                    return await self._attempt(retries.request, stream)
                except Failure as failure:  # Within the turn, so that a hold is there before the next begins.
                    delay = await retries.after(failure, self._began, cut=self._passed_on)
                    if retries.excused:
                        pauses.refund(self, worked)
            if self._passed_on:
                return stream.end(whole=False)
            await asyncio.sleep(delay)

    def _check_account(self) -> None:
        if self._account.fault:
            raise self._account.fault
        self._account.endpoint.key()
        self._costs.check_budget(self._account)

    async def _attempt(self, request: ProviderRequest, stream: ResponseStream) -> None:
        account = self._account
        reply = REPLIES[request.route](account.log.said, account.log.called)
        await self._begin(request, reply)
        unanswered_ids = (
            set() if request.free or request.route == "/embeddings" else account.log.asked(request.body)
        )
        # It's paid before the sender has the end of the reply, so that it finds the ledger up to date.
        last = await self._receive_and_charge(request, reply, stream)
        account.log.answered(unanswered_ids)
        if not request.free:
            account.streak = None
            account.pauses.answered()
            self._limiter.remember(account, request, reply.output_tokens)
            if not self._passed_on:  # or it was noted at its first content
                self._limiter.note(account, self._began, answered=True)
        await self._costs.flush()
        if request.streams:
            stream.send(last)
            stream.end(whole=True)
        else:
            stream.send_whole(last)

    async def _control(self, request: ProviderRequest) -> Failure | None:
        """Send a request that is known to be good, to see if the provider works. Nobody sees the reply."""
        reply = REPLIES[request.route](lambda said: None, lambda called: None)
        await self._begin(request, reply)
        try:
            await self._receive_and_charge(request, reply, None)
        except Failure as failure:
            return failure
        return None

    async def _begin(self, request: ProviderRequest, reply: Reply) -> None:
        pauses = self._account.pauses
        sent = await self._costs.begin(self._account, request, lambda: pauses.mark(self, "waiting"))
        pauses.mark(self, "working")
        self._began = self._heard = time.monotonic()
        self._uncharged, self._status = (request, reply, sent), None

    async def _receive_and_charge(
        self, request: ProviderRequest, reply: Reply, stream: ResponseStream | None
    ) -> bytes:
        try:
            last = await self._receive(request, reply, stream)
        except Failure as failure:
            self._status = failure.status or None
            self._charge(until=self._heard, billed=reply.begun or reply.metered)
            raise
        self._charge(until=time.monotonic())
        return last

    async def _receive(self, request: ProviderRequest, reply: Reply, stream: ResponseStream | None) -> bytes:
        """Pass a stream on as it comes, and return the last of the reply."""
        pauses, endpoint = self._account.pauses, self._account.endpoint
        limit = min(_STREAM_OPENING_SECONDS, self._patience) if request.streams else None
        slow = asyncio.get_running_loop().call_later(_SLOW_OPENING_SECONDS, pauses.mark, self, "waiting")
        if not request.streams:
            slow.cancel()
        try:
            async with asyncio.timeout(limit) as opening, self._upstream.post(endpoint, request) as response:
                opening.reschedule(None)
                self._status = response.status
                slow.cancel()
                pauses.mark(self, "working")
                if response.content_type == "text/html" or (
                    request.streams and "json" in response.content_type
                ):
                    raise Failure(0, f"It answered with {response.content_type}.", unreachable=True)
                self._limiter.reached = True
                if stream:
                    stream.headers = {n: response.headers[n] for n in _HEADERS_BACK if n in response.headers}
                last = await (
                    self._pass_on(response, request, reply, stream) if request.streams else response.read()
                )
        except TimeoutError:
            raise Failure(0, f"It sent nothing for {limit:g} seconds.") from None
        finally:
            slow.cancel()
        if not request.streams:
            try:
                reply.read_body(json.loads(last))
            except ValueError:
                raise Failure(0, "Its reply was cut short, or isn't JSON.") from None
            except _MALFORMED:  # It's whole, so asking again would bring the same.
                raise ProviderDown(f"{describe(endpoint)} sent JSON that is no reply of its API.") from None
        if reply.error:
            failure = Failure.of_event(reply.error, endpoint.key())
            if stream and request.streams and failure.about_the_request:
                stream.send(last)  # the opening events, since clients act on an error in a stream differently
            raise failure
        if not reply.finished:
            raise Failure(0, "Its reply was cut short, or can't be read.")
        return last

    async def _pass_on(
        self,
        response: aiohttp.ClientResponse,
        request: ProviderRequest,
        reply: Reply,
        stream: ResponseStream | None,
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
            if not (request.hides_usage and event.get("usage") and not event.get("choices")):
                held += raw
            if reply.finished:
                return held
            if stream and reply.begun and held:
                if not self._passed_on:
                    self._limiter.note(self._account, self._began, answered=True)
                self._passed_on = True
                stream.send(held)
                held = b""
        reply.read_end()
        return held

    def _charge(self, until: float, *, billed: bool = True) -> None:
        if self._uncharged:
            (request, reply, sent), self._uncharged = self._uncharged, None
            endpoint, used = self._account.endpoint, None
            if billed and not request.free:
                used = reply.spending(request, until - self._began, endpoint.price)
                if reply.finished:
                    self._costs.learn(endpoint, request, used)
            self._costs.end(self._account, sent, used, self._status)
