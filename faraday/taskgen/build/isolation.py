"""A process for each piece of work on a PDF, since a PDF can crash or hang the library that reads it."""

import asyncio
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from faraday.errors import FaradayError

TIMEOUT = 600  # seconds

Result = TypeVar("Result")


async def isolated(seconds: float, work: Callable[..., Result], *arguments: Any) -> Result:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["faraday.taskgen.build.cutting"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, seconds, work, arguments), daemon=True)
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    with receiver:
        with sender:
            process.start()
        loop.add_reader(receiver, readable.set)
        try:
            await readable.wait()
            answer: Result | FaradayError = receiver.recv()
        except (EOFError, OSError):
            process.join()
            if process.exitcode == -signal.SIGALRM:
                raise FaradayError(
                    f"It took over {seconds:g} s. Export it again, or raise --timeout."
                ) from None
            raise FaradayError(
                f"It crashed the reader or ran out of memory (status {process.exitcode}). Export it again."
            ) from None
        finally:
            loop.remove_reader(receiver)
            process.kill()
            process.join()
    if isinstance(answer, FaradayError):
        raise answer
    return answer


def _serve(sender: Connection, seconds: float, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    # The kernel keeps the time, so the limit holds inside a C library and after the parent has died.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        answer = work(*arguments)
    except FaradayError as error:
        answer = FaradayError(str(error))
    except Exception as error:
        answer = FaradayError(f"It can't be read ({type(error).__name__}: {error}).")
    sender.send(answer)
