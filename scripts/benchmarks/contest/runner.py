"""A contender in a process of its own, so that its memory is its own."""

import importlib
import multiprocessing
import re
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
import torch
from safetensors.torch import save_file

from contest.work import Batch, Setup, batch


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float  # resident, or allocated on a GPU
    idle_gb: float  # just before the first step, with the model loaded and warmed up


class Runner:
    def __init__(self, name: str, setup: Setup, episodes: int, cap_gb: float) -> None:
        self.setup, self._cap = setup, cap_gb
        self._pipe, theirs = multiprocessing.Pipe()
        arguments = (name, setup, episodes, setup.gradients(name), theirs)
        self._process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=arguments, daemon=True
        )
        self._process.start()
        theirs.close()

    def step(self, work: Batch) -> Timing | None:
        """None if it passed the memory cap."""
        self._pipe.send(work)
        while not self._pipe.poll(0.2):
            if (
                self.setup.device == "cpu"
                and psutil.Process(self._process.pid).memory_info().rss > self._cap * 1e9
            ):
                return None
        timing: Timing | None = self._pipe.recv()
        return timing if timing and timing.peak_gb <= self._cap else None

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(name: str, setup: Setup, episodes: int, gradients: Path, pipe: Connection) -> None:
    contender = importlib.import_module(f"contest.{name}").Contender(setup)
    contender.step(batch(4, [16] * episodes, 0.25, 100))
    idle = _take_peak(setup.device)
    while True:
        work = pipe.recv()
        try:
            # On a GPU, a step with new shapes compiles kernels and plans cuDNN's.
            seconds = min(contender.step(work) for _ in range(3 if setup.device == "cuda" else 1))
        except torch.OutOfMemoryError:
            pipe.send(None)
            return
        timing = Timing(seconds, _take_peak(setup.device, reset=False), idle)
        save_file(
            {key: x.detach().float().cpu().clone() for key, x in contender.gradients().items()}, gradients
        )
        _take_peak(setup.device)
        pipe.send(timing)


def _take_peak(device: str, *, reset: bool = True) -> float:
    """In GB. After a reset, it is what is held now."""
    if device == "cuda":
        torch.cuda.synchronize()
        if reset:
            torch.cuda.reset_peak_memory_stats()
        return torch.cuda.max_memory_allocated() / 1e9
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
