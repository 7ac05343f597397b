"""What the runtimes that start from an image share, the host's CUDA driver included."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from faraday.sandbox import identity, interior
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.guest.wire import WORKSPACE
from faraday.sandbox.namespaces import namespace_fix
from faraday.sandbox.types import Launch, Limits, SandboxError

DRIVER = "/opt/faraday/driver"

_NAME = r"(?:libcuda|libnvidia-(?:ml|nvvm\d*|ptxjitcompiler|gpucomp))\.so\S*"
_LIBRARY = re.compile(rf"^\s+({_NAME}) \(libc6,(?:x86-64|AArch64).*\) => (.+)$", re.MULTILINE)

_REAPER = Path(__file__).with_name("container_reaper.py")
_ANSWER_SECONDS = 120
# What an engine's client needs to find its daemon, storage and settings. None of it goes inside.
_CLIENT_VARIABLES = ("PATH", "HOME", "USER", "TMPDIR", "APPTAINER_TMPDIR", "LD_LIBRARY_PATH")
_CLIENT_PREFIXES = ("XDG_", "DBUS_", "DOCKER_", "CONTAINERS_", "CONTAINERD_")
_OLDEST_PYTHON = (3, 10)
_WORTH_NAMING = (
    *("torch", "torchvision", "jax", "tensorflow", "numpy", "scipy", "pandas", "scikit-learn"),
    *("matplotlib", "seaborn", "pillow", "datasets", "transformers"),
)
_INSPECT_IMAGE = """
import importlib.metadata, json, os, shutil, site, sys
kept = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_HOME", "CONDA_PREFIX", "VIRTUAL_ENV")
print(json.dumps({
    "python": sys.executable,
    "version": sys.version_info[:2],
    "packages": [found.metadata["Name"] or "" for found in importlib.metadata.distributions()],
    "env": {name: os.environ[name] for name in kept if name in os.environ},
    "has_user_site": bool(site.ENABLE_USER_SITE),
    "lacks": [program for program in ("/bin/bash", "git") if not shutil.which(program)],
}))
"""


class Mount(NamedTuple):
    source: Path
    inside: str
    writable: bool = False


@dataclass(frozen=True)
class ContainerSpec:
    """One container, described independently of any engine."""

    name: str
    command: Sequence[str]
    mounts: Sequence[Mount]
    """A folder comes before what is mounted in it."""
    user: tuple[int, int]
    limits: Limits
    folder: Path
    """The engine's own, on the host, for as long as the container lasts."""
    task_image: str | None = None
    """An image in place of the runtime's. Its root is writable, and it's root's to administer."""

    @property
    def devices(self) -> Sequence[str]:
        return self.limits.gpu.devices if self.limits.gpu else ()

    @property
    def memory_ceiling(self) -> int:
        """The engine's memory limit in bytes. It's above ours, since the guest can say why it has killed."""
        return (2 * self.limits.memory_mb + 256) << 20


@dataclass(frozen=True)
class _Contents:
    python: str
    version: list[int]
    packages: list[str]
    env: dict[str, str]
    has_user_site: bool
    lacks: list[str]


class ContainerRuntime(ABC):
    """A runtime that starts sandboxes from an image. A subclass supplies only its command lines.

    It inspects its image once, on first use, so keep one for the whole run.
    """

    name: str
    program: str
    install_advice: str
    starts_as_root = False
    """True if the engine leaves it to the guest to become `ContainerSpec.user`."""

    def __init__(self, image: str) -> None:
        self.image = image
        self._env = {
            name: value
            for name, value in os.environ.items()
            if name in _CLIENT_VARIABLES or name.startswith(_CLIENT_PREFIXES)
        }

    @abstractmethod
    def check_engine(self) -> None:
        """Raises SandboxError, with the fix, unless the engine can be used."""

    @abstractmethod
    def has_image(self) -> bool: ...

    @abstractmethod
    def run_arguments(self, spec: ContainerSpec) -> list[str]:
        """Run the container in the foreground, with standard input open, and remove it when it ends."""

    @abstractmethod
    def remove_arguments(self, name: str) -> list[list[str]]:
        """Commands that end and remove a container, whatever its state. They may fail."""

    def own_user(self) -> tuple[int, int]:
        """The ids inside that stand for the ordinary user who runs Faraday."""
        return os.getuid(), os.getgid()

    def start_fix(self, failure: str) -> str | None:
        """The fix for a container that failed to start with these words, if the cause is known."""
        return namespace_fix(self.program, None, failure)

    def problems(self) -> list[str]:
        if sys.platform != "linux":
            return ["Sandboxes need Linux. On a Mac, run all of Faraday in Docker: see docs/sandbox.md."]
        try:
            self.software()
        except SandboxError as error:
            return [str(error)]
        return []

    def software(self) -> str:
        present = set(map(canonicalize_name, self._contents.packages))
        return interior.describe_software(self.python_version(), [n for n in _WORTH_NAMING if n in present])

    def python_version(self) -> str:
        return ".".join(map(str, self._contents.version))

    @contextmanager
    def launch(
        self, workspace: Path, read_only: Mapping[str, Path], limits: Limits, home: Path | None = None
    ) -> Iterator[Launch]:
        image = self._contents
        # Where the image's packages can't be written to, pip installs under the home folder.
        env = image.env | interior.environment(limits) | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}
        for folder in reversed(interior.package_folders(read_only)):
            _prepend(env, "PATH", f"{folder}/bin")
            if not image.has_user_site:  # its Python is a virtual environment
                _prepend(env, "PYTHONPATH", folder)
        _prepend(env, "PATH", f"{interior.HOME}/.local/bin")
        if limits.gpu:
            read_only = {**read_only, **add_driver(env)}
        guest = [image.python, *interior.guest_arguments()]
        with self._container(guest, workspace.resolve(), read_only, limits, home) as (argv, user):
            ceiling = interior.task_ceiling(limits) if self.counts_tasks_apart() else None
            yield Launch(argv, env, user=user if self.starts_as_root else None, task_ceiling=ceiling)

    def counts_tasks_apart(self) -> bool:
        """Whether RLIMIT_NPROC would count one sandbox's processes alone."""
        return identity.counts_tasks_apart()

    def ask(self, *arguments: str, seconds: float = _ANSWER_SECONDS) -> subprocess.CompletedProcess[str]:
        return self._finish([self.executable, *arguments], seconds)

    def command_line(self, spec: ContainerSpec) -> list[str]:
        """What runs the container, and removes it however it ends."""
        commands = {
            "run": [self.executable, *self.run_arguments(spec)],
            "remove": [[self.executable, *words] for words in self.remove_arguments(spec.name)],
            "env": self._env,
        }
        (spec.folder / "commands.json").write_text(json.dumps(commands))
        return [sys.executable, "-I", "-S", str(_REAPER), str(spec.folder / "commands.json")]

    @cached_property
    def executable(self) -> str:
        if not (found := shutil.which(self.program, path=self._env.get("PATH"))):
            raise SandboxError(
                f"sandbox.name={self.name} needs the program {self.program}, which is not installed. "
                f"{self.install_advice}"
            )
        return found

    @contextmanager
    def _container(
        self,
        command: Sequence[str],
        workspace: Path,
        read_only: Mapping[str, Path],
        limits: Limits,
        kept: Path | None = None,
    ) -> Iterator[tuple[list[str], tuple[int, int]]]:
        ids = identity.spare_ids()
        spare = identity.chown_to_spare_user(workspace, read_only, ids) if ids else None
        user = spare or self.own_user()
        with interior.home_folder(workspace, spare, kept) as home, scratch_folder(workspace.parent) as folder:
            # The host writes nothing where sandboxed code has left anything.
            if (packages := interior.package_folders(read_only)) and not any(home.iterdir()):
                _add_to_user_site(home, self.python_version(), packages, spare)
            mounts = [
                Mount(workspace, WORKSPACE, writable=True),
                Mount(home, interior.HOME, writable=True),
                Mount(interior.guest_folder(), interior.GUEST),
                *(Mount(source.resolve(), inside) for inside, source in sorted(read_only.items())),
            ]
            mounts += file_mounts(interior.own_files(*user), folder)
            yield self.command_line(ContainerSpec(new_name(), command, mounts, user, limits, folder)), user

    @cached_property
    def _contents(self) -> _Contents:
        """What the image holds. It's run as a sandbox would be, which also shows that the engine works."""
        self.check_engine()
        if not self.has_image():
            raise SandboxError(
                f"{self.name} has no image {self.image}. Set sandbox.image to one that it has, "
                f"or run: faraday image build --sandbox {self.name}"
            )
        with (
            scratch_folder() as workspace,
            self._container(["python3", "-c", _INSPECT_IMAGE], workspace, {}, Limits()) as (argv, _),
        ):
            inspection = self._finish(argv)
        if inspection.returncode != 0:
            words = inspection.stderr.strip()
            fix = self.start_fix(words) or (
                "An image needs Python, bash and git. If it has them, fix the engine or choose another "
                "sandbox.name."
            )
            raise SandboxError(f"{self.name} can't run python3 in {self.image} ({words}). {fix}")
        found = _Contents(**json.loads(inspection.stdout.splitlines()[-1]))
        too_old = ["Python {}.{} or later".format(*_OLDEST_PYTHON)] * (tuple(found.version) < _OLDEST_PYTHON)
        if lacks := found.lacks + too_old:
            raise SandboxError(
                f"The image {self.image} lacks {' and '.join(lacks)}. To add what it needs, run: "
                f"faraday image build --sandbox {self.name} --base {self.image}"
            )
        return found

    def _finish(
        self, argv: Sequence[str], seconds: float = _ANSWER_SECONDS
    ) -> subprocess.CompletedProcess[str]:
        line, held = os.pipe()  # The reaper stops at the end of its input.
        try:
            return subprocess.run(
                argv, stdin=line, capture_output=True, errors="replace", env=self._env, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(
                f"{self.name} did not answer in {seconds:g} s. Restart it, or try again when the "
                "machine is less busy."
            ) from None
        finally:
            os.close(line)
            os.close(held)


def new_name() -> str:
    return f"faraday-{uuid.uuid4().hex}"


def file_mounts(files: Mapping[str, bytes], folder: Path) -> list[Mount]:
    """Write files into a folder of the host, and mount each at its path inside."""
    mounts = [Mount(folder / Path(inside).name, inside) for inside in files]
    for file, inside, _ in mounts:
        file.write_bytes(files[inside])
        file.chmod(0o644)
    return mounts


def add_driver(env: dict[str, str]) -> dict[str, Path]:
    """Lead a sandbox's variables to the host's CUDA driver, and return the mounts that it needs."""
    _prepend(env, "PATH", f"{DRIVER}/bin")
    _prepend(env, "LD_LIBRARY_PATH", f"{DRIVER}/lib")
    return driver_files()


@cache
def driver_files() -> dict[str, Path]:
    """The host's half of CUDA, as read-only mounts. It must match the kernel, so no image can bring it.

    With these and a GPU's device files, an engine needs no NVIDIA toolkit.
    """
    ldconfig = shutil.which("ldconfig", path=f"{os.environ.get('PATH', '')}:/sbin:/usr/sbin")
    listing = subprocess.run([ldconfig, "-p"], capture_output=True, text=True).stdout if ldconfig else ""
    # The loader takes the first of a name.
    files = {f"{DRIVER}/lib/{name}": Path(path) for name, path in reversed(_LIBRARY.findall(listing))}
    if f"{DRIVER}/lib/libcuda.so.1" not in files:
        raise SandboxError(
            "Sandboxes are to have GPUs, but `ldconfig -p` doesn't list libcuda.so.1. "
            "Install NVIDIA's driver and run ldconfig, or set sandbox.gpu=none."
        )
    if nvidia_smi := shutil.which("nvidia-smi"):
        files[f"{DRIVER}/bin/nvidia-smi"] = Path(nvidia_smi)
    return files


def mount_option(*fields: str) -> list[str]:
    """A `--mount` option. Every engine reads it as CSV, so a comma or a quote stays part of a path."""
    row = io.StringIO()
    csv.writer(row).writerow(fields)
    return ["--mount", row.getvalue().removesuffix("\r\n")]


def _add_to_user_site(home: Path, python: str, packages: Sequence[str], user: tuple[int, int] | None) -> None:
    (site := home / ".local" / "lib" / f"python{python}" / "site-packages").mkdir(parents=True)
    (site / "packages.pth").write_text(interior.path_file(packages))
    if user:
        for path in home.rglob("*"):
            os.chown(path, *user)


def _prepend(env: dict[str, str], variable: str, folder: str) -> None:
    env[variable] = ":".join(filter(None, [folder, env.get(variable)]))
