"""Keeps Python's garbage collector away from the half a million objects that importing torch leaves."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**31 - 1


@contextmanager
def long_lived_objects() -> Iterator[None]:
    """No full collection runs in the block, and no later one walks the objects that outlive it.

    They would take a quarter of the imports' time, and later stop the event loop. Young garbage is still
    collected, so that loading a model holds no more memory.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
    gc.freeze()
