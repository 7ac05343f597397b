"""Starts commands, collects their output, and holds them to the sandbox's limits."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from . import processes
from .oom import OomWatch
from .privileges import confine_command
from .terminal import Terminal
from .wire import Refusal, explain

_CHECK_SECONDS = 0.05
_PIPE_BYTES = 1 << 20  # The most that an unprivileged process can make a pipe hold.


class Output:
    """The start and the end of a stream, in bounded memory: as it came, or as a terminal would show it."""

    def __init__(self, limit: int, terminal: Terminal | None = None) -> None:
        self._limit = limit
        self._terminal = terminal
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += self._terminal.feed(chunk) if self._terminal else chunk
        self._dropped += self._cut(self._kept)

    def text(self) -> str:
        kept = self._kept + (self._terminal.screen() if self._terminal else b"")
        dropped = self._dropped + self._cut(kept)
        note = b"\n[... %d bytes of output dropped ...]\n" % dropped if dropped else b""
        middle = self._limit // 2
        return (kept[:middle] + note + kept[middle:]).decode(errors="replace")

    def _cut(self, kept: bytearray) -> int:
        excess = max(len(kept) - self._limit, 0)
        del kept[self._limit // 2 : self._limit // 2 + excess]
        return excess


class Command:
    def __init__(self, pid: int, pipe: int, timeout: float, output: Output) -> None:
        self.pid = pid
        self.pipe: int | None = pipe
        self.output = output
        self.started = time.monotonic()
        self.deadline = self.started + timeout
        self.ended: float | None = None
        self.exit_code: int | None = None
        self.timed_out = False
        self.note = ""
        self.waiters: list[Callable[[], None]] = []

    def when_ended(self, waiter: Callable[[], None]) -> None:
        if self.ended is None:
            self.waiters.append(waiter)
        else:
            waiter()

    def result(self) -> dict[str, object]:
        return {
            "output": self.output.text() + self.note,
            "exit_code": self.exit_code,
            "timed_out": self.timed_out,
            "seconds": (self.ended or time.monotonic()) - self.started,
        }


class Supervisor:
    def __init__(
        self,
        poll: "select.poll",
        memory_mb: int,
        max_tasks: int,
        output_bytes: int,
        task_ceiling: int | None,
        oom: OomWatch,
    ) -> None:
        self._oom = oom
        self._poll = poll
        self._memory_mb = memory_mb
        self._memory_folders = processes.memory_folders()
        self._max_tasks = max_tasks
        self._output_bytes = output_bytes
        self._task_ceiling = task_ceiling
        self._running: dict[int, Command] = {}
        # A pipe outlives its command while a daemon holds it. We keep reading, so that the daemon can write.
        self._pipes: dict[int, Command] = {}
        self._has_children = False
        self._next_check = 0.0
        self.last_busy = 0.0
        self.overflow: tuple[float, str] | None = None  # when the disk was found over which limit

    def start(self, program: Callable[[], object], timeout: float, terminal: bool = False) -> Command:
        """Calls `program` in a new process, with its output captured."""
        if sum(process.threads for process in processes.list_processes().values()) >= self._max_tasks:
            raise Refusal(f"Too many processes: the limit is {self._max_tasks}. End a job or wait for one.")
        reader, writer = os.pipe()
        try:
            pid = os.fork()
            if pid == 0:
                self._be_command(program, writer)
        except OSError:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        os.set_blocking(reader, False)
        self._poll.register(reader, select.POLLIN)
        self._has_children, self.last_busy = True, time.monotonic()
        output = Output(self._output_bytes, Terminal() if terminal else None)
        self._running[pid] = self._pipes[reader] = Command(pid, reader, timeout, output)
        return self._running[pid]

    def _be_command(self, program: Callable[[], object], output: int) -> None:
        status = 126
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(output, 1)
            os.dup2(output, 2)
            signal.set_wakeup_fd(-1)
            confine_command(self._task_ceiling)
            program()
            status = 0
        except Exception as error:
            os.write(2, explain(error).encode(errors="replace"))
        finally:
            os._exit(status)

    @property
    def is_busy(self) -> bool:
        return self._has_children

    def kill(self, command: Command) -> None:
        commands = self._commands()
        if commands.get(command.pid) is command:
            processes.kill_owned(command.pid, commands)

    def kill_everything(self) -> None:
        processes.send(-1, signal.SIGKILL)
        self.reap(wait=True)

    def read(self, pipe: int) -> None:
        if (command := self._pipes.get(pipe)) is None:
            return
        with suppress(BlockingIOError):
            chunk = os.read(pipe, _PIPE_BYTES)
            if not chunk:
                self._poll.unregister(pipe)
                os.close(pipe)
                self._pipes.pop(pipe).pipe = None
            elif command.ended is None:
                command.output.add(chunk)

    def reap(self, wait: bool = False) -> None:
        """Collects ended processes. We inherit every orphan, so no children means no processes."""
        while True:
            try:
                pid, status = os.waitpid(-1, 0 if wait else os.WNOHANG)
            except ChildProcessError:
                if self._has_children:
                    self.watch_memory(())
                self._has_children = False
                return
            if pid == 0:
                return
            if command := self._running.pop(pid, None):
                if command.pipe is not None:
                    self.read(command.pipe)
                code = os.waitstatus_to_exitcode(status)
                command.exit_code = code if code >= 0 else 128 - code
                command.ended = self.last_busy = time.monotonic()
                while command.waiters:
                    command.waiters.pop()()

    def watch_memory(self, everyone: Iterable[processes.Process]) -> None:
        self._oom.look(everyone, processes.bytes_in(self._memory_folders))

    def seconds_to_next_check(self) -> float | None:
        return max(0, self._next_check - time.monotonic()) if self._has_children else None

    def enforce_limits(self) -> None:
        if self.seconds_to_next_check() != 0:
            return
        for command in self._running.values():
            if time.monotonic() >= command.deadline:
                command.timed_out = True
                self.kill(command)
        groups = processes.by_owner(self._commands())
        self.watch_memory(process for members in groups.values() for process in members)

        def usage(measure: Callable[[processes.Process], int]) -> dict[int, int]:
            return {owner: sum(map(measure, members)) for owner, members in groups.items()}

        tasks = usage(lambda process: process.threads)
        self._enforce(tasks, self._max_tasks, f"{self._max_tasks} processes and threads")
        room = (self._memory_mb << 20) - processes.bytes_in(self._memory_folders)
        if sum(usage(lambda process: process.resident_bytes).values()) > room:
            self._enforce(
                usage(processes.Process.proportional_bytes), room, f"{self._memory_mb} MB of memory"
            )
        if self.overflow:
            (found, words), commands = self.overflow, self._commands()
            # Any of them may be the writer, but for one that began later, perhaps to clear up.
            earlier = [owner for owner in groups if owner not in commands or commands[owner].started < found]
            self._enforce(dict.fromkeys(earlier, 1), 0, words)
            self.overflow = None
        self.last_busy = time.monotonic()
        self._next_check = self.last_busy + _CHECK_SECONDS

    def _enforce(self, usage: dict[int, int], limit: int, words: str) -> None:
        """Ends the greediest commands until the rest fit."""
        commands = self._commands()
        while usage and sum(usage.values()) > limit:
            owner = max(usage, key=usage.__getitem__)
            del usage[owner]
            processes.kill_owned(owner, commands)
            if owner in commands:
                commands[owner].note = f"\n[Killed: the sandbox went over its limit of {words}.]\n"

    def _commands(self) -> dict[int, Command]:
        return {command.pid: command for command in self._pipes.values()} | self._running
