"""Sandboxes that start from a task's own image, under Docker or Podman."""

import json
import shlex
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faraday.sandbox import interior, interpreter
from faraday.sandbox.container import ContainerSpec, Mount, add_driver, file_mounts, new_name
from faraday.sandbox.docker import Docker
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.types import Launch, Launcher, Limits, Runtime, SandboxError
from faraday.store.task import Image

ENTRYPOINT = "FARADAY_ENTRYPOINT"
"""The variable that holds the image's ENTRYPOINT as shell words. The guest runs in its place."""

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LOG_CHARS = 1500


class TaskImages:
    """Finds and builds tasks' images with a runtime's engine. Any thread may call it."""

    def __init__(self, runtime: Runtime, name: str, cache: Path) -> None:
        self._runtime, self._name, self._cache = runtime, name, cache
        self._configs: dict[str, dict[str, Any]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def problems(self) -> list[str]:
        try:
            self._engine.check_engine()
        except SandboxError as error:
            return [str(error)]
        return []

    def has(self, image: Image) -> bool:
        if image.name not in self._configs:
            found = self._engine.ask("image", "inspect", "--format", "{{json .Config}}", "--", image.name)
            if found.returncode == 0:
                self._configs[image.name] = json.loads(found.stdout) or {}
        return image.name in self._configs

    def build(self, image: Image) -> None:
        if image.context is None:
            pull = shlex.join([self._name, "pull", image.name])
            raise SandboxError(f"{self._name} has no image {image.name}. Run: {pull}")
        arguments = "build", "--force-rm", "--tag", image.name, str(image.context)
        try:
            built = self._engine.ask(*arguments, seconds=image.build_seconds)
        except SandboxError:
            raise SandboxError(f"Building {image.context} took over {image.build_seconds:g} s.") from None
        if built.returncode != 0 or not self.has(image):
            log = (built.stdout + built.stderr).strip()[-_LOG_CHARS:]
            raise SandboxError(f"{self._name} could not build {image.context}:\n{log}")

    def launcher(self, image: Image) -> Launcher:
        """What starts sandboxes from this image, which is built first if need be."""
        with self._locks[image.name]:
            if not self.has(image):
                self.build(image)
        with self._locks[""]:
            python = interpreter.portable_python(self._cache)
        return _ImageLauncher(self._engine, image, self._configs[image.name], python)

    @property
    def _engine(self) -> Docker:
        if not isinstance(self._runtime, Docker):
            raise SandboxError(
                f"sandbox={self._name} can't run a task's own image. Set sandbox=docker or sandbox=podman."
            )
        return self._runtime


@dataclass(frozen=True)
class _ImageLauncher:
    engine: Docker
    image: Image
    config: dict[str, Any]
    python: Path

    @contextmanager
    def launch(
        self, workspace: Path, read_only: Mapping[str, Path], limits: Limits, home: Path | None = None
    ) -> Iterator[Launch]:
        """Neither folder is mounted, so that root inside can write to nothing of the host's."""
        env = self._variables(limits)
        if limits.gpu:
            read_only = {**read_only, **add_driver(env)}
        with scratch_folder(workspace.parent) as folder:
            mounts = [
                Mount(self.python, interpreter.INSIDE),
                Mount(interior.guest_folder(), f"{interpreter.INSIDE}/guest"),
                *(Mount(source.resolve(), inside) for inside, source in sorted(read_only.items())),
                *file_mounts(interior.network_files(), folder),
            ]
            command, name = interpreter.GUEST_COMMAND, self.image.name
            spec = ContainerSpec(new_name(), command, mounts, (0, 0), limits, folder, name)
            start = {
                "user": self.config.get("User") or "root",
                "workdir": self.image.workdir or self.config.get("WorkingDir") or "/",
            }
            yield Launch(self.engine.command_line(spec), env, image=start)

    def _variables(self, limits: Limits) -> dict[str, str]:
        own = dict(pair.partition("=")[::2] for pair in self.config.get("Env") or ())
        if entrypoint := self.config.get("Entrypoint"):
            own[ENTRYPOINT] = shlex.join(entrypoint)
        return {"PATH": _USUAL_PATH} | interior.host_variables(limits) | own | dict(self.image.env)
