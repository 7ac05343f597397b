"""The program's side: it answers the calls of one import by the evaluator."""

import importlib
import os
import socket
import subprocess
import sys
import traceback
from typing import Any

from .wire import PROGRAM, SOCKET, receive, send


def main() -> None:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(SOCKET)
    stream = connection.makefile("rwb")
    sys.path.insert(0, os.path.dirname(PROGRAM))  # noqa: PTH120 (it's a string that sys.path takes)
    while True:
        try:
            request = receive(stream)
        except EOFError:
            return
        try:
            send(stream, (True, _answer(*request)))
        except Exception as error:
            traceback.print_exc()
            send(stream, (False, f"{type(error).__name__}: {error}"))


def _answer(kind: str, *request: Any) -> Any:
    if kind == "main":
        arguments, stdin = request
        done = subprocess.run([sys.executable, PROGRAM, *arguments], input=stdin, stdout=subprocess.PIPE)
        return done.returncode, done.stdout
    name, args, kwargs = request
    return getattr(importlib.import_module("program"), name)(*args, **kwargs)
