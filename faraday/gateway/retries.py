"""After a failed attempt: how long to wait, and who is to blame when waiting doesn't help.

A provider's failure must never become a reward. But a policy could craft a request that always fails, to stop
its clock, to be let off being judged or to stop the run. So a failure is the sender's only if the provider
blames the request's length or content, or if there is evidence that the provider works: other accounts are
being answered, or a control request is. The control is a request that was answered before, sent again.
"""

import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from faraday.gateway.account import Account, FailureStreak
from faraday.gateway.failures import Failure, ProviderDown, describe
from faraday.gateway.rate_limit import RateLimiter
from faraday.gateway.request_filter import CONTENT_FIELDS, EXPERIMENT_ROUTES, ProviderRequest, minimal_request

Control = Callable[[ProviderRequest], Awaitable[Failure | None]]  # sends a request once

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_STREAK_GAP_SECONDS = 60
_TRIES_TO_REACH = 3
_CUTS_IN_A_ROW = 4  # Codex gives up by itself after five retries, which would look like the policy's failure.
_LONE_FAILURES_OF_A_REQUEST = 5
_LONE_FAILURES_EXCUSED = 8
_BUSY = (429, 503, 529)
_MALFORMED = (400, 422)
# Few servers fill in `param`, so a word of their message tells which parameter they lack.
_NAMED_BY = {"max_completion_tokens": "max_completion_tokens", "adaptive": "thinking"}
_ANSWERED_CONTROLS = 2  # each between two failures of the request
_REFUSED_CONTROLS = 3
_FAILURES_BEFORE_A_CONTROL = 3
_FIRST_ANSWER_SECONDS = 120


class Retries:
    """The attempts at one request."""

    def __init__(
        self,
        request: ProviderRequest,
        account: Account,
        limiter: RateLimiter,
        control: Control,
        patience_seconds: float,
    ) -> None:
        self._account, self._limiter, self._control, self._patience = (
            account,
            limiter,
            control,
            patience_seconds,
        )
        self._failures = self._lone_failures = self._answered_controls = self._refused_controls = 0
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._streak: FailureStreak | None = None
        self._first_refused: float | None = None
        # A policy has no other role's token.
        self._may_be_crafted = account.endpoint.role in ("coder", "experiment")
        self.excused = True  # whether the time lost to the latest failure is kept off the account's clock
        if account.streak and time.monotonic() - account.streak.last > _STREAK_GAP_SECONDS:
            account.streak = None
        self.request = request  # as the next attempt should send it
        if example := limiter.example(account, request):
            for parameter in example.avoided:
                self.request = self.request.avoiding(parameter) or self.request

    async def after(self, failure: Failure, began: float, *, cut: bool) -> float:
        """The seconds to wait after a failure.

        A Failure that it raises is the sender's, and all else is a fault.
        """
        account, limiter = self._account, self._limiter
        self._failures += 1
        limiter.reached |= failure.status > 0
        if failure.unreachable and not limiter.reached and self._failures >= _TRIES_TO_REACH:
            raise failure.for_the_user(account.endpoint) from None
        # Compatible servers often can't count tokens, and Claude Code does without.
        if failure.about_the_request or (self.request.free and not failure.is_transient):
            if failure.never_fits:  # After a 429, a client would wait and ask again.
                raise Failure(400, failure.message, "context_length_exceeded")
            raise failure

        if account.endpoint.role == "experiment" and _is_refusal(failure) and not cut:
            return await self._after_a_refused_experiment(failure, began)

        example = limiter.example(account, self.request)
        usual = example is not None and example.options == self.request.options
        if failure.about_the_account and (usual or example is None):
            raise failure.for_the_user(account.endpoint) from None
        if failure.is_transient or cut:
            # Servers answer 500 to some malformed requests.
            if (
                example
                and not usual
                and failure.status == 500
                and self._failures >= _FAILURES_BEFORE_A_CONTROL
            ):
                await self._try(example)
            return self._after_an_outage(failure, began, cut=cut, shown=not usual and self._provider_works)
        if self._avoid(failure):
            return 0
        if example is None:
            return await self._before_any_answer(failure)
        return await self._after_a_refusal(failure, began, example, usual=usual)

    @property
    def _provider_works(self) -> bool:
        return self._answered_controls >= _ANSWERED_CONTROLS

    @property
    def _still_excused(self) -> bool:
        return not self._may_be_crafted or self._account.lone_failures <= _LONE_FAILURES_EXCUSED

    async def _try(self, example: ProviderRequest) -> Failure | None:
        failure = await self._control(example)
        self._answered_controls = 0 if failure else self._answered_controls + 1
        return failure

    def _avoid(self, failure: Failure) -> bool:
        """Whether the next attempt can do without the parameter that was refused."""
        named = next((name for word, name in _NAMED_BY.items() if word in failure.message), failure.param)
        if failure.status in _MALFORMED and named and (adapted := self.request.avoiding(named)):
            self.request = adapted
            return True
        return False

    async def _after_a_refused_experiment(self, failure: Failure, began: float) -> float:
        """Tell the sender at once, if the model answers a plain request on any route.

        An experiment is code under development, which often asks for what its model doesn't support.
        """
        endpoint = self._account.endpoint
        for route in dict.fromkeys([self.request.route, *EXPERIMENT_ROUTES]):
            if (plain := await self._control(minimal_request(route, endpoint))) is None:
                raise replace(failure, status=400)
            if not _is_refusal(plain):
                return self._after_an_outage(plain, began)
        raise failure.for_the_user(endpoint) from None

    async def _before_any_answer(self, failure: Failure) -> float:
        """Handle a refusal before any answer.

        The settings are wrong, unless another account gets one soon.
        """
        account, now = self._account, time.monotonic()
        if not self._may_be_crafted:
            hopeful = self._limiter.runs_others(account)
        elif self._first_refused is None:  # A policy may have written this request, before any CLI sent one.
            plain = await self._control(minimal_request(self.request.route, account.endpoint))
            hopeful = plain is None or plain.is_transient
        else:
            hopeful = True
        self._first_refused = self._first_refused or now
        if not hopeful or now - self._first_refused >= min(_FIRST_ANSWER_SECONDS, self._patience):
            raise failure.for_the_user(account.endpoint) from None
        return self._next_backoff()

    async def _after_a_refusal(
        self, failure: Failure, began: float, example: ProviderRequest, *, usual: bool
    ) -> float:
        account = self._account
        if self._provider_works:
            if not usual:  # Codex asks again after every status but 400.
                raise replace(failure, status=400)
            in_the_content = (failure.param or "input").startswith(CONTENT_FIELDS) and not failure.flagged
            if failure.status in _MALFORMED and in_the_content:
                raise _senders_fault(failure)
            return self._after_an_outage(failure, began)  # It names no content, so it takes more evidence.
        if (same := await self._try(example)) is None:
            account.lone_failures += 1
        elif same.is_transient:
            return self._after_an_outage(same, began)
        else:
            self._refused_controls += 1
            if self._refused_controls >= _REFUSED_CONTROLS:
                raise same.for_the_user(account.endpoint) from None
        self.excused = same is not None or self._still_excused
        return self._next_backoff()

    def _after_an_outage(
        self, failure: Failure, began: float, *, cut: bool = False, shown: bool = False
    ) -> float:
        """The delay after a provider's failure. `shown` says that controls have shown it to work."""
        account, limiter, now = self._account, self._limiter, time.monotonic()
        limiter.note(account, began, answered=False)
        # The request keeps its streak even if the account's other requests are answered meanwhile.
        streak = self._streak = self._streak or account.streak or FailureStreak(since=now)
        account.streak, streak.last = streak, now
        lone = shown or limiter.serves_others(account, streak.since)
        self._lone_failures += lone
        account.lone_failures += lone
        self.excused = not lone or self._still_excused
        if cut and began >= streak.last_cut:  # Streams that are cut together count once.
            streak.cuts, streak.last_cut = streak.cuts + 1, now

        left = streak.since + self._patience - now
        # A Retry-After of milliseconds is true for one request, and hundreds are given the same.
        delay = max(failure.retry_after or 0, min(left, self._next_backoff()))
        if failure.status == 429 and not lone:
            limiter.hold(failure.retry_after or delay)

        if cut and streak.cuts >= _CUTS_IN_A_ROW:
            why = f"cut {streak.cuts} replies in a row"
        elif left <= 0:
            why = f"kept failing for {self._patience / 60:g} minutes (api.patience_minutes)"
        elif delay > left:
            why = f"asks for a wait of {delay:,.0f} seconds, which is beyond api.patience_minutes"
        elif self._lone_failures >= _LONE_FAILURES_OF_A_REQUEST and failure.status not in _BUSY:
            why = "keeps failing"
        else:
            return delay
        # A busy provider turns large requests away first, which is a fault unless a policy may have meant it.
        if lone and (failure.status not in _BUSY or (self._may_be_crafted and left <= 0)):
            raise _senders_fault(failure)
        if not (failure.is_transient or cut):
            raise failure.for_the_user(account.endpoint) from None
        raise ProviderDown(f"{describe(account.endpoint)} {why}. The last failure: {failure}") from None

    def _next_backoff(self) -> float:
        longest, self._backoff = self._backoff, min(2 * self._backoff, _MAX_BACKOFF_SECONDS)
        return longest * random.uniform(0.5, 1)


def _is_refusal(failure: Failure) -> bool:
    """Some servers answer 501 on a route that their model lacks, and no waiting changes that."""
    return failure.status == 501 or not failure.is_transient


def _senders_fault(failure: Failure) -> Failure:
    return Failure(400, f"The model answers others, and fails on this: {failure}", "invalid_prompt")
