"""The package's log messages, for a test to read."""

import logging
from contextlib import contextmanager


@contextmanager
def logged():
    """Yields a list that gains each message as it is logged."""
    messages, handler, log = [], logging.Handler(), logging.getLogger("faraday")
    handler.emit = lambda record: messages.append(record.getMessage())
    log.addHandler(handler)
    try:
        yield messages
    finally:
        log.removeHandler(handler)
