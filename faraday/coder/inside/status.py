"""What the gateway says is left of the budget and of the episode's time."""

import http.client
import json
import math
import os
import time
from typing import NamedTuple
from urllib.parse import urlsplit

_WRAP_UP_SECONDS = 60  # of the episode, kept for the researcher to write up in


class Status(NamedTuple):
    output_tokens_left: int | None
    usd_left: float | None
    clock_seconds: float
    clock_left: float

    @property
    def spent(self) -> bool:
        return 0 in (self.output_tokens_left, self.usd_left)

    @property
    def budget(self) -> str:
        tokens, usd = self.output_tokens_left, self.usd_left
        words = "No limit on output tokens" if tokens is None else f"{tokens} output tokens left"
        return words if usd is None else f"{words}, ${usd:.2f} left"


def fetch_status() -> Status:
    gateway = http.client.HTTPConnection(urlsplit(os.environ["FARADAY_API"]).netloc)
    try:
        gateway.request("GET", "/status", headers={"Authorization": f"Bearer {os.environ['FARADAY_TOKEN']}"})
        reply = gateway.getresponse()
        if reply.status != 200:
            raise ConnectionError(f"The gateway answered {reply.status} {reply.reason}")
        said = json.load(reply)
    finally:
        gateway.close()
    if said["clock_left"] is None:
        said |= {"clock_seconds": time.monotonic(), "clock_left": math.inf}
    return Status(*(said[field] for field in Status._fields))


class Deadline:
    """A call's deadline on the episode's clock, which stops while the provider keeps us waiting."""

    def __init__(self, start: Status, seconds: float | None) -> None:
        self._start = start.clock_seconds
        last_moment = max(start.clock_left - _WRAP_UP_SECONDS, start.clock_left / 2)
        self.seconds = last_moment if seconds is None else seconds
        self._not_before = time.monotonic() + self.seconds

    def elapsed(self) -> float:
        return fetch_status().clock_seconds - self._start

    def passed(self) -> bool:
        if time.monotonic() < self._not_before:  # That clock never runs faster than ours.
            return False
        left = self.seconds - self.elapsed()
        self._not_before = time.monotonic() + left
        return left <= 0
