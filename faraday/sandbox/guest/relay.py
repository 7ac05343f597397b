"""Leads a port of the sandbox's loopback to a Unix socket, for programs that speak only TCP."""

from __future__ import annotations

import _socket
import _thread
import time
from collections.abc import Callable
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_MAX_CONNECTIONS = 128
_CHUNK_BYTES = 1 << 16
_RETRY_SECONDS = 0.1


class Relay:
    """Forwards one port.

    Its threads are the guest's, so the policy can't kill them and no limit counts them.
    """

    def __init__(self, port: int, path: str) -> None:
        self._path = path
        self._open: set[_socket.socket] = set()
        self._listener = _socket.socket()
        self._listener.bind(("127.0.0.1", port))
        self._listener.listen(_MAX_CONNECTIONS)
        _thread.start_new_thread(self._accept, ())

    def _accept(self) -> None:
        while True:
            _retrying(self._admit)

    def _admit(self) -> None:
        near = _socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
        if len(self._open) >= _MAX_CONNECTIONS:
            near.close()
            return
        self._open.add(near)
        _retrying(lambda: _thread.start_new_thread(self._serve, (near,)))

    def _serve(self, near: _socket.socket) -> None:
        sent = _thread.allocate_lock()

        def send(far: _socket.socket) -> None:
            _copy(near, far)
            sent.release()

        with suppress(OSError, MemoryError):
            near.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            far = _retrying(lambda: _socket.socket(_socket.AF_UNIX))
            try:
                far.connect(self._path)
                sent.acquire()
                _retrying(lambda: _thread.start_new_thread(send, (far,)))
                _copy(far, near)
                with suppress(OSError):
                    near.shutdown(_socket.SHUT_RDWR)
                sent.acquire()
            finally:
                far.close()
        self._open.discard(near)
        near.close()


def _retrying(attempt: Callable[[], T]) -> T:
    """Waits while the machine has no thread, descriptor or memory to spare, so the relay outlives that."""
    while True:
        try:
            return attempt()
        except (OSError, RuntimeError, MemoryError):
            time.sleep(_RETRY_SECONDS)


def _copy(source: _socket.socket, target: _socket.socket) -> None:
    with suppress(OSError, MemoryError):
        while chunk := source.recv(_CHUNK_BYTES):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(_socket.SHUT_WR)
