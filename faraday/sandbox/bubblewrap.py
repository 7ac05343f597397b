"""The bubblewrap runtime: Linux namespaces over the host's own programs, with no image and no daemon.

Of the host's files, a sandbox sees the system, this Python and a few named packages.
"""

import importlib.metadata
import os
import platform
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from faraday import shipped
from faraday.sandbox import identity, interior
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.guest.wire import WORKSPACE
from faraday.sandbox.namespaces import namespace_fix
from faraday.sandbox.types import Launch, Limits, SandboxError

INTERPRETER = Path(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info)).resolve()
SYSTEM = [Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")]
PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "sympy", "torch", "pillow", "matplotlib", "pip")

_PREFIXES = {Path(sys.base_prefix).resolve(), INTERPRETER.parent.parent}
_PACKAGE_FOLDERS = ["lib*/*/site-packages", "lib*/*/dist-packages"]
_SOURCE_TREES = [Path("/usr/src"), Path("/usr/local/src")]

_PACKAGES = "/opt/faraday/packages"
_ORDINARY_USER = (1000, 1000)
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Without this, importing matplotlib prints an error.
_FONTS = {"/etc/fonts/fonts.conf": b'<fontconfig><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>\n'}
_GENERAL_FIX = (
    "It must be allowed to create namespaces. For the flags that Docker needs, see docs/sandbox.md."
)
_INSTALLERS = {"apt-get": "apt-get install -y", "dnf": "dnf install -y", "pacman": "pacman -S --needed"}


class Bubblewrap:
    """A runtime whose sandboxes have `packages` and their dependencies, and can't see `hidden`.

    It finds the packages once, on first use, so keep one for the whole run.
    """

    def __init__(self, packages: Sequence[str] = PACKAGES, hidden: Sequence[Path] = ()) -> None:
        self._packages = tuple(packages)
        self._hidden = tuple(path.absolute() for path in hidden)

    def problems(self) -> list[str]:
        if sys.platform != "linux":
            return [
                f"Sandboxes need Linux, and this is {platform.system()}. Use a Linux machine, a VM or WSL 2."
            ]
        found = []
        if not shutil.which("bwrap"):
            found.append(_missing("bubblewrap"))
        if not shutil.which("git", path=_SYSTEM_PATH):
            found.append(_missing("git"))
        try:
            package_files(self._packages)
            return found or self._self_test()
        except SandboxError as error:
            return [*found, str(error)]

    def software(self) -> str:
        return interior.describe_software(platform.python_version(), self._packages)

    def python_version(self) -> str:
        return "{}.{}".format(*sys.version_info)

    def _self_test(self) -> list[str]:
        with scratch_folder() as workspace, self.launch(workspace, {}, Limits()) as launch:
            # With nothing to read, the guest starts and ends at once.
            trial = subprocess.run(launch.argv, input=b"", capture_output=True, env={}, pass_fds=launch.fds)
            if trial.returncode != 0:
                words = trial.stderr.decode().strip()
                fix = namespace_fix("bwrap", os.path.realpath(launch.argv[0]), words) or _GENERAL_FIX
                return [f"bubblewrap can't start a sandbox ({words}). {fix}"]
            (workspace / "probe").touch()
            if launch.user and not (workspace / "probe").stat().st_mode & 0o004:
                return [
                    "Sandboxes run as another user, whom root's umask keeps from their files. Run: umask 022"
                ]
        return []

    @contextmanager
    def launch(
        self, workspace: Path, read_only: Mapping[str, Path], limits: Limits, home: Path | None = None
    ) -> Iterator[Launch]:
        bwrap, version = self._program
        workspace = workspace.resolve()
        ids = identity.spare_ids()
        user = identity.chown_to_spare_user(workspace, read_only, ids) if ids else None

        argv = [bwrap, "--die-with-parent", "--as-pid-1", "--hostname", "sandbox", "--cap-drop", "ALL"]
        argv += ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
        if user:  # The guest uses these to stop being root, and then drops them.
            argv += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP"]
        else:
            argv += ["--unshare-user", "--uid", str(_ORDINARY_USER[0]), "--gid", str(_ORDINARY_USER[1])]

        argv += ["--proc", "/proc", "--dev", "/dev"]
        if limits.gpu:  # The driver's libraries are under /usr already.
            argv += _bind(Path("/sys"), "/sys")
            for device in limits.gpu.devices:
                argv += ["--dir", str(Path(device).parent), "--dev-bind", device, device]
        size = ["--size", str(interior.memory_folder_bytes(limits))] if version >= (0, 7) else []
        for folder in ("/tmp", "/dev/shm"):
            argv += [*size, "--perms", "1777", "--tmpfs", folder]
        argv += self._system
        # Each time, since a hidden folder may have been made since the last.
        for private in masked_paths(self._hidden):
            empty_folder = ["--tmpfs", str(private), "--remount-ro", str(private)]
            argv += empty_folder if private.is_dir() else ["--ro-bind", os.devnull, str(private)]

        packages = interior.package_folders(read_only)
        with ExitStack() as stack:
            home = stack.enter_context(interior.home_folder(workspace, user, home))
            if not any(home.iterdir()):  # The host writes nothing where sandboxed code has left anything.
                _make_venv(home / ".venv", user, [*packages, _PACKAGES])
            argv += ["--dir", "/home", "--bind", str(home), interior.HOME]
            argv += ["--bind", str(workspace), WORKSPACE]
            for inside, source in sorted(read_only.items()):
                argv += _bind(source.resolve(), inside)

            fds: list[int] = []

            def passed(content: bytes) -> str:
                fds.append(os.memfd_create("sandbox-file"))
                stack.callback(os.close, fds[-1])
                os.pwrite(fds[-1], content, 0)
                return str(fds[-1])

            for path, content in (interior.own_files(*user or _ORDINARY_USER) | _FONTS).items():
                argv += ["--dir", str(Path(path).parent), "--perms", "0644", "--file", passed(content), path]
            argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
            argv += ["--", str(INTERPRETER), *interior.guest_arguments()]
            ceiling = interior.task_ceiling(limits) if identity.counts_tasks_apart() else None
            programs = [f"{folder}/bin" for folder in (f"{interior.HOME}/.venv", *packages)]
            env = interior.environment(limits) | {"PATH": ":".join([*programs, _SYSTEM_PATH])}
            yield Launch(argv, env, fds, user, ceiling)

    @cached_property
    def _program(self) -> tuple[str, tuple[int, ...]]:
        if not (bwrap := shutil.which("bwrap")):
            raise SandboxError(_missing("bubblewrap"))
        banner = subprocess.run([bwrap, "--version"], capture_output=True, text=True).stdout.strip()
        if _version(banner) < (0, 5):
            raise SandboxError(
                f"Sandboxes need bubblewrap 0.5 or later, not '{banner}'. conda-forge has one."
            )
        return bwrap, _version(banner)

    @cached_property
    def _system(self) -> list[str]:
        """The part of the file system that is the same in every sandbox."""
        shared = shared_folders()
        argv = [word for folder in shared for word in _bind(folder, str(folder))]
        for link in filter(Path.is_symlink, SYSTEM):
            argv += ["--symlink", str(link.resolve()), str(link)]
        # Where a prefix is reached through a link, programs may have either name built in.
        prefix = Path(sys.base_prefix)
        if prefix != prefix.resolve() and not any(map(prefix.is_relative_to, (*shared, *SYSTEM))):
            argv += ["--dir", str(prefix.parent), "--symlink", str(prefix.resolve()), str(prefix)]
        for path in filter(Path.exists, (Path("/etc/alternatives"), Path("/etc/ld.so.cache"))):
            argv += _bind(path, str(path))

        argv += _bind(interior.guest_folder(), interior.GUEST)
        for name, path in package_files(self._packages).items():
            argv += _bind(path, f"{_PACKAGES}/{name}")
        return argv


@cache
def shared_folders() -> list[Path]:
    """Real folders that appear inside at their own paths."""
    if INTERPRETER.is_relative_to(WORKSPACE):
        raise SandboxError(
            f"Python is under {WORKSPACE}, where a sandbox has its own files. Install it elsewhere."
        )
    # Not a whole prefix, which may be a home folder, or hold conda's tokens and other environments.
    python = [prefix / name for prefix in _PREFIXES for name in ("bin", "include", "lib", "lib64")]
    return _outermost(path.resolve() for path in (*SYSTEM, *python) if path.is_dir())


def masked_paths(hidden: Sequence[Path]) -> list[Path]:
    """What lies under the shared folders and must not be seen."""
    real = [path.resolve() for path in (*hidden, *_always_private()) if path.exists()]
    masked = _outermost(path for path in real if any(map(path.is_relative_to, shared_folders())))
    for path in masked:
        if INTERPRETER.is_relative_to(path):
            raise SandboxError(f"{path} must be hidden from sandboxes but holds Python. Move one of the two.")
    return masked


@cache
def _always_private() -> list[Path]:
    private = [Path(shipped.__file__).parent, shipped.ROOT, *map(Path, site.getsitepackages())]
    if sys.prefix != sys.base_prefix:
        private.append(Path(sys.prefix))
    for prefix in {Path("/usr"), Path("/usr/local"), *_PREFIXES}:
        private += [path for pattern in _PACKAGE_FOLDERS for path in prefix.glob(pattern)]
    return private + [tree for tree in _SOURCE_TREES if not INTERPRETER.is_relative_to(tree)]


def package_files(names: Sequence[str]) -> dict[str, Path]:
    """The entries of site-packages that make up these distributions and their dependencies."""
    found: dict[str, Path] = {}
    seen = set()
    waiting = [Requirement(name) for name in names]
    while waiting:
        wanted = waiting.pop()
        key = (canonicalize_name(wanted.name), frozenset(wanted.extras))
        if key in seen:
            continue
        seen.add(key)
        try:
            distribution = importlib.metadata.distribution(wanted.name)
        except importlib.metadata.PackageNotFoundError:
            raise SandboxError(
                f"The sandbox's package {wanted.name} is not installed. "
                f"Run: {sys.executable} -m pip install {wanted.name}"
            ) from None
        found |= _top_level(distribution)
        for needed in map(Requirement, distribution.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *wanted.extras)):
                waiting.append(needed)
    return found


def _top_level(distribution: importlib.metadata.Distribution) -> dict[str, Path]:
    names = {file.parts[0] for file in distribution.files or ()} - {"..", "/", "__pycache__"}
    if not names or "faraday" in names:
        raise SandboxError(
            f"The package {distribution.name} can't go in a sandbox: it "
            + ("holds Faraday's own files." if names else "doesn't list its files. Install it with pip.")
        )
    paths = {name: Path(str(distribution.locate_file(name))).resolve() for name in sorted(names)}
    return {name: path for name, path in paths.items() if path.exists()}


def _outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not any(path.is_relative_to(outer) for outer in kept):
            kept.append(path)
    return kept


def _bind(source: Path, inside: str) -> list[str]:
    # Folders that bubblewrap makes unasked are closed to all but their owner.
    return ["--dir", str(Path(inside).parent), "--ro-bind", str(source), inside]


def _make_venv(venv: Path, user: tuple[int, int] | None, packages: Sequence[str]) -> None:
    """An environment for pip to install into, ahead of the host's packages. `venv` would take far longer."""
    site_packages = venv / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    site_packages.mkdir(parents=True)
    (site_packages / "host.pth").write_text(interior.path_file(packages))
    (venv / "pyvenv.cfg").write_text(f"home = {INTERPRETER.parent}\ninclude-system-site-packages = false\n")
    (venv / "bin").mkdir()
    for suffix in ("", "3"):
        (venv / "bin" / f"python{suffix}").symlink_to(INTERPRETER)
        pip = venv / "bin" / f"pip{suffix}"
        pip.write_text(f'#!/bin/sh\nexec {interior.HOME}/.venv/bin/python -P -m pip "$@"\n')
        pip.chmod(0o755)
    if user:
        for path in (venv, *venv.rglob("*")):
            os.chown(path, *user, follow_symlinks=False)


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _missing(package: str) -> str:
    known = [command for program, command in _INSTALLERS.items() if shutil.which(program)]
    sudo = "" if os.geteuid() == 0 else "sudo "
    commands = " or ".join(f"{sudo}{command} {package}" for command in known or _INSTALLERS.values())
    return f"Sandboxes need {package}, which is not installed. Run: {commands}"
