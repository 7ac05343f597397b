"""The evaluator's side. What it imports or runs as the program passes each call on to the real one."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from .wire import SOCKET, receive, send


class ProgramError(Exception):
    """The program raised an error, or ended."""


class _Program:
    """A connection to the program. Each import, and each fork of one, gets a fresh process there."""

    def __init__(self) -> None:
        self._owner: int | None = None

    def ask(self, *request: object) -> Any:
        if self._owner != os.getpid():
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(SOCKET)
            self._stream, self._lock, self._owner = connection.makefile("rwb"), threading.Lock(), os.getpid()
            connection.close()  # the stream keeps it open
        with self._lock:
            try:
                send(self._stream, request)
                worked, answer = receive(self._stream)
            except (EOFError, OSError):
                raise ProgramError("The program ended without an answer.") from None
        if not worked:
            raise ProgramError(str(answer))
        return answer

    def function(self, name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: self.ask("call", name, args, kwargs)


def become(module: dict[str, Any], functions: Sequence[str]) -> None:
    """Fill the stub's module with proxies. Their names come from the contract, so a program can't add any."""
    program = _Program()
    if module["__name__"] == "__main__":
        status, output = program.ask("main", sys.argv[1:], sys.stdin.buffer.read())
        sys.stdout.buffer.write(output)
        sys.exit(int(status))
    module.update({name: program.function(name) for name in functions})
