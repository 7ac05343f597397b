"""Notices processes that the kernel kills because the machine, and not this sandbox, ran out of memory.

A command can kill its own processes, and can fill its own memory. It can't raise the kernel's count of
out-of-memory kills while the sandbox holds no more than its share.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from .processes import Process
from .wire import OVER_MEMORY_SHARE

_DYING_SECONDS = 1.0  # from the kill until the process has given up its memory
_LEAST_AGE_SECONDS = 0.5  # younger processes end all the time, and have no work to lose
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class OomWatch:
    def __init__(self, share_bytes: int) -> None:
        self._share_bytes = share_bytes
        self._kills, self._first_shared_bytes = _machine_counts()
        self._born: dict[int, float] = {}  # the live processes, and when each was first seen
        self._was_within_share, self._has_warned = True, False
        self._suspect_until = self._lost_seconds = 0.0

    def look(self, everyone: Iterable[Process], folder_bytes: int) -> None:
        """Compare the processes with the last call's. Call it often, and once when the last has ended."""
        now, (kills, shared_bytes) = time.monotonic(), _machine_counts()
        alive = {process.pid: process.resident_bytes for process in everyone if process.resident_bytes}
        # Shared memory that no process maps shows only in the machine's total, so its growth counts as ours.
        held = sum(alive.values()) + max(folder_bytes, shared_bytes - self._first_shared_bytes)
        is_within_share = held <= self._share_bytes
        if kills > self._kills and self._born and self._was_within_share and is_within_share:
            self._suspect_until = now + _DYING_SECONDS
        if now < self._suspect_until:
            ages = (now - born for pid, born in self._born.items() if pid not in alive)
            self._lost_seconds = max([self._lost_seconds, *ages])
        if not (is_within_share or self._has_warned):  # for the host, in case the kernel ends the guest too
            os.write(2, f"{OVER_MEMORY_SHARE}\n".encode())
            self._has_warned = True
        self._born = {pid: self._born.get(pid, now) for pid in alive}
        self._kills, self._was_within_share = kills, is_within_share

    def take_lost_seconds(self) -> float:
        """The age of the oldest process that was killed so since the last call, or zero."""
        lost, self._lost_seconds = self._lost_seconds, 0.0
        return lost if lost >= _LEAST_AGE_SECONDS else 0.0


def _machine_counts() -> tuple[int, int]:
    """The kernel's out-of-memory kills so far, and the bytes of shared memory. Zeros where it doesn't say."""
    counts = {}
    with suppress(OSError, ValueError), open("/proc/vmstat", "rb") as file:
        counts = {name: int(count) for name, count in map(bytes.split, file)}
    return counts.get(b"oom_kill", 0), counts.get(b"nr_shmem", 0) * _PAGE_BYTES
