"""Starts one server, starts it again when it's lost, and sees that none of its processes is left."""

import asyncio
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from faraday.errors import FaradayError
from faraday.sampler.vllm.client import Address, Client
from faraday.sampler.vllm.messages import UnavailableError
from faraday.sampler.vllm.spec import ServerSpec

# A first start on GPUs reads the weights, perhaps over a network, and compiles kernels.
_START_SECONDS = 2700.0
_STOP_SECONDS = 5.0
_KILL_SECONDS = 60.0
_ERROR_LINE = re.compile(r"(?<![\w`])([\w.]+(Error|Exception)|vllm: error|faraday): .*|Value error, .*")


class VllmServer:
    """A replica whose server process this run starts and owns."""

    def __init__(self, spec: ServerSpec) -> None:
        self._spec = spec
        self._process: subprocess.Popen[bytes] | None = None
        self._address: Address | None = None
        self._starting: asyncio.Task[Address] | None = None
        self._closed = False

    async def address(self) -> Address:
        """A healthy server's address. Starts one if there is none, or if the last has died or hung."""
        if self._closed:
            raise FaradayError("The vLLM server has been closed.")
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._ensure_running())
        # Callers share it, so one that gives up must not cancel it.
        return await asyncio.shield(self._starting)

    async def close(self) -> None:
        self._closed = True
        await self._stop()
        if self._starting is not None:
            await asyncio.gather(self._starting, return_exceptions=True)

    async def _ensure_running(self) -> Address:
        if self._address is not None and self._is_running() and await _answers(self._address):
            return self._address
        await self._stop()
        if self._closed:
            raise FaradayError("The vLLM server has been closed.")
        try:
            address, log_start = self._launch()
        except OSError as error:
            raise FaradayError(f"Cannot start vLLM on {self._spec.host}: {error}") from error
        deadline = time.monotonic() + _START_SECONDS
        while self._is_running() and time.monotonic() < deadline:
            if await _answers(address):
                self._address = address
                return address
            await asyncio.sleep(0.1)
        what = f"was not ready in {_START_SECONDS:.0f} s" if self._is_running() else "could not start"
        await self._stop()
        raise FaradayError(
            f"vLLM {what}:\n{self._error_lines(log_start)}\n"
            f"Its log is {self._spec.log} on {socket.gethostname()}."
        )

    def _launch(self) -> tuple[Address, int]:
        spec = self._spec
        key = secrets.token_urlsafe(32)
        spec.log.parent.mkdir(parents=True, exist_ok=True)
        family, host = (
            (socket.AF_INET6, f"[{spec.host}]") if ":" in spec.host else (socket.AF_INET, spec.host)
        )
        # The server inherits the socket, so no other program can take the port while it starts.
        with socket.create_server((spec.host, 0), family=family) as listener, spec.log.open("ab") as log:
            log_start = log.tell()
            self._process = subprocess.Popen(
                command(spec, listener.fileno()),
                env=os.environ
                | {
                    "VLLM_API_KEY": key,
                    "CUDA_VISIBLE_DEVICES": ",".join(spec.gpus),
                    "OMP_NUM_THREADS": str(spec.threads),
                    "PYTHONUNBUFFERED": "1",
                },
                stdin=subprocess.PIPE,  # It closes however we end, and the server's processes end with it.
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
            return Address(f"http://{host}:{listener.getsockname()[1]}", key), log_start

    def _is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    async def _stop(self) -> None:
        process, self._address = self._process, None
        if process is None:
            return
        # Asked first, because a killed engine leaves its shared memory behind.
        process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        # The next server needs the GPUs' memory, which is free only when the last process has gone.
        deadline = time.monotonic() + _KILL_SECONDS
        while (process.poll() is None or _group_lives(process.pid)) and time.monotonic() < deadline:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await asyncio.sleep(0.05)
        assert process.stdin is not None
        process.stdin.close()
        if self._process is process:
            self._process = None

    def _error_lines(self, start: int) -> str:
        """The log's first errors, since the later ones only say that the engine has failed."""
        lines = self._spec.log.read_bytes()[start:].decode(errors="replace").splitlines()
        serious = (line for line in lines if not re.search(r"\b(INFO|WARNING) ", line))
        errors = dict.fromkeys(found[0] for line in serious if (found := _ERROR_LINE.search(line)))
        return "\n".join(f"  {line[:600]}" for line in list(errors)[:5] or lines[-10:])


def command(spec: ServerSpec, listener: int) -> list[str]:
    options = {
        "model": spec.model.absolute(),
        "device": spec.device,
        "precision": spec.precision,
        "context-tokens": spec.context_tokens,
        "lora-rank": spec.lora_rank,
        "tensor-parallel": len(spec.gpus) or 1,
        "cache-tokens": spec.cache_tokens,
        "owned-socket": listener,
    }
    words = [f"--{name}={value}" for name, value in options.items()]
    words += ["--frozen-slot"] * spec.frozen_slot
    return [sys.executable, "-P", "-m", "faraday.sampler.vllm", *words, "--", *spec.extra_args]


async def _answers(address: Address) -> bool:
    async with Client(address) as client:
        try:
            await client.status()
        except UnavailableError:
            return False
    return True


def _group_lives(leader: int) -> bool:
    """Whether a process group holds memory. A zombie counts only if it has threads, as none may reap it."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) != leader:
                continue
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                return True
    return False
