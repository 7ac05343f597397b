"""The guest's loop. It never blocks: one thread sends replies, and another does the work on files."""

from __future__ import annotations

import _thread
import json
import os
import select
import signal
import sys
import time
from _queue import SimpleQueue
from collections.abc import Callable
from contextlib import suppress

from . import files, processes, quota
from .commands import Command, Supervisor
from .oom import OomWatch
from .privileges import confine_guest
from .wire import LENGTHS, MACHINE_ERRORS, WORKSPACE, Refusal, explain, frame
from .workspace import Workspace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .users import User

_REQUESTS, _REPLIES = 0, 1
_MAX_COMMAND_BYTES = 128 * 1024 - len("__2=") - 1  # Linux's limit on one variable.
# The command travels in a variable, and bash's arguments hold no word at all. Otherwise `pgrep -f train.py`
# would find its own shell, and `pkill -f train.py` would kill it.
_BASH = ["bash", "-c", '$__0 "$__1"']
_BASH_VARIABLES = {"__0": "eval", "__1": 'export -n __0 __1 __2; eval -- "$__2"'}
_MAX_JOBS = 256
_GREP_SECONDS = 5
_PACKING = ("archive", "pack_paths")


class Guest:
    def __init__(self, settings: dict[str, Any]) -> None:
        confine_guest(settings["user"], settings["file_mb"] << 20)
        self._env: dict[str, str] = settings["env"]
        self._image: dict[str, str] | None = settings["image"]
        self._user: User | None = None
        self._workdir: str | None = None
        if self._image:
            on_disk, since = ["/"], time.time()
            self._enter_image(self._image["workdir"])
        else:
            on_disk, since = [WORKSPACE, self._env["HOME"], *({"/tmp"} - set(processes.memory_folders()))], 0
            self._enter_workspace()
        for port, path in settings["ports"].items():
            from .relay import Relay

            Relay(int(port), path)
        self._output_bytes: int = settings["output_bytes"]
        self._workspace = Workspace(settings["mounts"])
        self._poll = select.poll()
        self._oom = OomWatch(settings["memory_share"])
        self._supervisor = Supervisor(
            self._poll,
            settings["memory_mb"],
            settings["processes"],
            self._output_bytes,
            settings["task_ceiling"],
            self._oom,
        )
        self._quota = self._supervisor, on_disk, settings["disk_mb"] << 20, settings["files"], since
        self._runs: dict[int, Command] = {}
        self._jobs: list[Command] = []
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._file_requests: SimpleQueue[tuple[int, str, dict[str, Any], bytes]] = SimpleQueue()

    def _enter_workspace(self) -> None:
        os.chdir(WORKSPACE)
        # The guest's own programs come from the image, and never from a folder that commands can write in.
        folders = self._env["PATH"].split(":")
        os.environ["PATH"] = ":".join(
            folder for folder in folders if not folder.startswith(self._env["HOME"])
        )

    def _enter_image(self, workdir: str) -> None:
        # Commands can write anywhere, so the guest loads all of its code now, and runs no program.
        from . import archive, git_history, patch, relay, search, transfer  # noqa: F401

        os.environ["PATH"] = os.devnull
        os.makedirs(workdir, exist_ok=True)
        os.chdir(workdir)
        self._workdir = os.getcwd()
        self._switch_user(None)

    def _return_to_workdir(self) -> None:
        """In an image it's no mount point, so a command can replace it with another folder."""
        with suppress(OSError):
            if self._workdir and os.path.realpath(self._workdir) == self._workdir:
                os.chdir(self._workdir)

    def _switch_user(self, user: str | None) -> None:
        if not self._image:
            raise Refusal("Only a sandbox with a task's own image has several users.")
        from .users import User

        self._user = User(user or self._image["user"])

    def _start(self, program: Callable[[], object], timeout: float, terminal: bool = False) -> Command:
        def as_user() -> None:
            if self._user:
                self._user.own_this_process()
            program()

        return self._supervisor.start(as_user, timeout, terminal)

    def serve(self) -> None:
        _in_background(self._send_replies)
        _in_background(self._serve_files)
        _in_background(lambda: quota.watch(*self._quota))
        child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._poll.register(child_ended, select.POLLIN)
        self._poll.register(_REQUESTS, select.POLLIN)
        self._reply(0, None)
        received = bytearray()
        while True:
            seconds = self._supervisor.seconds_to_next_check()
            for fd, _ in self._poll.poll(None if seconds is None else seconds * 1000):
                if fd == _REQUESTS:
                    received += _receive()
                elif fd == child_ended:
                    os.read(fd, 4096)
                else:
                    self._supervisor.read(fd)
            self._supervisor.reap()
            while request := _take_frame(received):
                message, data = request
                try:
                    self._handle(message["id"], message["tool"], message["arguments"], data)
                except (Refusal, OSError, ValueError) as error:
                    self._refuse(message["id"], explain(error))
            self._supervisor.enforce_limits()

    def _handle(self, request: int, tool: str, arguments: dict[str, Any], data: bytes) -> None:
        self._return_to_workdir()
        match tool:
            case "ping":
                self._reply(request, None)
            case "run":
                run = self._runs[request] = self._bash(**arguments)
                run.when_ended(lambda: self._reply(request, self._runs.pop(request).result()))
            case "cancel":
                if abandoned := self._runs.get(arguments["request"]):
                    abandoned.timed_out = True
                    self._supervisor.kill(abandoned)
            case "start_job":
                if len(self._jobs) >= _MAX_JOBS:
                    raise Refusal(f"Too many jobs: a sandbox starts at most {_MAX_JOBS}.")
                self._jobs.append(self._bash(**arguments, timeout=float("inf")))
                self._reply(request, len(self._jobs))
            case "job_output":
                self._reply(request, self._job(arguments["job"]).result())
            case "wait_job" | "kill_job":
                job = self._job(arguments["job"])
                if tool == "kill_job":
                    self._supervisor.kill(job)
                job.when_ended(lambda: self._reply(request, job.result()))
            case "oom_seconds":
                self._supervisor.watch_memory(processes.list_processes().values())
                self._reply(request, self._oom.take_lost_seconds())
            case "stop_processes":
                self._supervisor.kill_everything()
                self._reply(request, None)
            case "free_bytes":
                disk = os.statvfs("/" if self._image else WORKSPACE)
                self._reply(request, disk.f_bavail * disk.f_frsize)
            case "switch_user":
                self._switch_user(arguments["user"])
                self._reply(request, None)
            case "grep_files":
                self._grep(request, arguments)
            case _:
                self._file_requests.put((request, tool, arguments, data))

    def _bash(self, command: str, timeout: float, terminal: bool) -> Command:
        script = command.encode()
        if len(script) > _MAX_COMMAND_BYTES:
            raise Refusal(
                f"The command is over {_MAX_COMMAND_BYTES} bytes long. Put it in a file and run that."
            )
        if b"\0" in script:
            raise Refusal("The command holds a NUL character.")
        home = {"HOME": self._user.home} if self._user else {}
        env = home | self._env | _BASH_VARIABLES | {"__2": command}
        return self._start(lambda: os.execve("/bin/bash", _BASH, env), timeout, terminal)

    def _job(self, number: int) -> Command:
        if not 1 <= number <= len(self._jobs):
            raise Refusal(f"There is no job {number}.")
        return self._jobs[number - 1]

    def _grep(self, request: int, arguments: dict[str, Any]) -> None:
        from .search import print_matches

        def answer() -> None:
            if search.timed_out:
                self._refuse(request, f"The search took over {_GREP_SECONDS} s. Simplify or narrow it.")
            elif search.exit_code != 0:
                self._refuse(request, search.output.text() + search.note or "The search was killed.")
            else:
                self._reply(request, search.output.text())

        # A regular expression can't be interrupted, so it gets a process that can be killed.
        search = self._start(lambda: print_matches(**arguments), _GREP_SECONDS)
        search.when_ended(answer)

    def _serve_files(self) -> None:
        """Takes one request at a time, so that concurrent patches see each other's work."""
        while True:
            request, tool, arguments, data = self._file_requests.get()
            try:
                if self._user:
                    self._user.own_this_thread()
                self._reply(request, *self._file_tool(tool, arguments, data))
            except (Refusal, OSError, ValueError, OverflowError, RecursionError) as error:
                # Packing follows no link, so no command can lead it to a file that only seems to fail so.
                if tool in _PACKING and isinstance(error, OSError) and error.errno in MACHINE_ERRORS:
                    self._replies.put(frame({"id": request, "error": explain(error), "errno": error.errno}))
                else:
                    self._refuse(request, explain(error))

    def _file_tool(self, tool: str, arguments: dict[str, Any], data: bytes) -> tuple[object, bytes]:
        match tool:
            case "read_file":
                return files.read_file(**arguments, max_bytes=self._output_bytes), b""
            case "list_dir":
                return files.list_dir(**arguments, max_bytes=self._output_bytes), b""
            case "read_bytes":
                content = files.read_bytes(**arguments, workspace=self._workspace)
                return content is not None, content or b""
            case "write_files":
                files.write_files(**arguments, data=data)
                return None, b""
            case "changed_files":
                return self._workspace.changed_files(), b""
            case "apply_patch":
                from .patch import apply_patch

                return apply_patch(**arguments), b""
            case "archive":
                from .archive import pack

                return pack(self._workspace, **arguments)
            case "unpack":
                from .archive import unpack

                unpack(self._workspace, data, **arguments)
                return None, b""
            case "pack_paths":
                from .transfer import pack_paths

                return pack_paths(**arguments)
            case "empty_folder":
                from .transfer import empty_folder

                empty_folder(**arguments)
                return None, b""
        raise NotImplementedError(tool)

    def _reply(self, request: int, value: object, data: bytes = b"") -> None:
        self._replies.put(frame({"id": request, "value": value}, data))

    def _refuse(self, request: int, reason: str) -> None:
        self._replies.put(frame({"id": request, "error": reason}))

    def _send_replies(self) -> None:
        while True:
            unsent = memoryview(self._replies.get())
            while unsent:
                unsent = unsent[os.write(_REPLIES, unsent) :]


def _receive() -> bytes:
    chunk = os.read(_REQUESTS, 1 << 16)
    if not chunk:
        # The host has gone. When process 1 ends, the kernel ends every other process in the sandbox.
        os._exit(0)
    return chunk


def _take_frame(received: bytearray) -> tuple[dict[str, Any], bytes] | None:
    if len(received) < LENGTHS.size:
        return None
    text_bytes, data_bytes = LENGTHS.unpack_from(received)
    middle = LENGTHS.size + text_bytes
    if len(received) < middle + data_bytes:
        return None
    request = json.loads(received[LENGTHS.size : middle]), bytes(received[middle : middle + data_bytes])
    del received[: middle + data_bytes]
    return request


def _or_die(work: Callable[[], None]) -> None:
    """Run `work`, then end the sandbox. With a dead thread it would neither answer nor enforce the limits."""
    try:
        work()
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
    finally:
        os._exit(1)


def _in_background(work: Callable[[], None]) -> None:
    _thread.start_new_thread(_or_die, (work,))


def main() -> None:
    if os.getpid() != 1:
        sys.exit("The guest signals every process that it can see, so it runs only as a sandbox's process 1.")
    received = bytearray()
    while not (configure := _take_frame(received)):
        received += _receive()
    _or_die(Guest(configure[0]["arguments"]).serve)
