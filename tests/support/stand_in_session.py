"""The real session, on a pipeline that a test makes."""

from contextlib import nullcontext

import faraday


class StandInSession(faraday.Session):
    def __init__(self, settings, start):
        super().__init__(settings)
        self._open = lambda: nullcontext(start)
