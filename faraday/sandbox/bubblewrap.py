"""The bubblewrap runtime: Linux namespaces over the host's own programs, with no image and no daemon."""

import compileall
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from faraday.sandbox import host_files, identity, seccomp
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.guest.wire import WORKSPACE
from faraday.sandbox.host_files import INTERPRETER
from faraday.sandbox.types import Launch, Limits, SandboxError

_GUEST = Path(__file__).resolve().parent / "guest"
_START_GUEST = "import sys; sys.path.append('/opt/faraday'); from guest.server import main; main()"
_VENV = "/opt/faraday/venv"
_ORDINARY_USER = (1000, 1000)
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_ENV = {
    "PATH": f"{_VENV}/bin:{_SYSTEM_PATH}",
    "HOME": "/tmp/home",
    "USER": "faraday",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "MPLBACKEND": "Agg",
    "PYTHONUNBUFFERED": "1",  # Or a timeout would lose what the script had printed.
}
_GITCONFIG = """\
[user]
name = Faraday
email = faraday@localhost
[init]
defaultBranch = main
[safe]
directory = *
"""
_INSTALLERS = {"apt-get": "apt-get install -y", "dnf": "dnf install -y", "pacman": "pacman -S --needed"}


class Bubblewrap:
    """Sandboxes that have `packages` and their dependencies, and can't see `hidden`.

    It finds the packages once, on first use, so keep one for the whole run.
    """

    def __init__(
        self, packages: Sequence[str] = ("numpy", "pillow", "matplotlib"), hidden: Sequence[Path] = ()
    ) -> None:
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
            host_files.package_files(self._packages)
            return found or self._trial()
        except SandboxError as error:
            return [*found, str(error)]

    def _trial(self) -> list[str]:
        with scratch_folder() as workspace, self.launch(workspace, {}, Limits()) as launch:
            # With nothing to read, the guest starts and ends at once.
            trial = subprocess.run(launch.argv, input=b"", capture_output=True, env={}, pass_fds=launch.fds)
            if trial.returncode != 0:
                return [f"bubblewrap can't start a sandbox ({trial.stderr.decode().strip()}). {_cure()}"]
            (workspace / "probe").touch()
            if launch.user and not (workspace / "probe").stat().st_mode & 0o004:
                return [
                    "Sandboxes run as another user, whom root's umask keeps from their files. Run: umask 022"
                ]
        return []

    @contextmanager
    def launch(self, workspace: Path, read_only: Mapping[str, Path], limits: Limits) -> Iterator[Launch]:
        bwrap, version = self._program
        workspace = workspace.resolve()
        ids = identity.spare_ids()
        user = identity.hand_over(workspace, read_only, ids) if ids else None

        argv = [bwrap, "--die-with-parent", "--as-pid-1", "--hostname", "sandbox", "--cap-drop", "ALL"]
        argv += ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
        if user:  # The guest uses these to stop being root, and then drops them.
            argv += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP"]
        else:
            argv += ["--unshare-user", "--uid", str(_ORDINARY_USER[0]), "--gid", str(_ORDINARY_USER[1])]

        argv += ["--proc", "/proc", "--dev", "/dev"]
        size = ["--size", str((limits.memory_mb << 20) // 4)] if version >= (0, 7) else []
        for folder in ("/tmp", "/dev/shm"):
            argv += [*size, "--perms", "1777", "--tmpfs", folder]
        argv += ["--perms", "0777", "--dir", _ENV["HOME"], *self._system]
        # Each time, since a hidden folder may have been made since the last.
        for private in host_files.masked_paths(self._hidden):
            empty_folder = ["--tmpfs", str(private), "--remount-ro", str(private)]
            argv += empty_folder if private.is_dir() else ["--ro-bind", os.devnull, str(private)]
        argv += ["--bind", str(workspace), WORKSPACE]
        for inside, source in sorted(read_only.items()):
            argv += _bind(source.resolve(), inside)

        with ExitStack() as stack:
            fds: list[int] = []

            def passed(content: bytes) -> str:
                fds.append(os.memfd_create("sandbox-file"))
                stack.callback(os.close, fds[-1])
                os.pwrite(fds[-1], content, 0)
                return str(fds[-1])

            for path, text in _own_files(*user or _ORDINARY_USER).items():
                argv += [
                    "--dir",
                    str(Path(path).parent),
                    "--perms",
                    "0644",
                    "--file",
                    passed(text.encode()),
                    path,
                ]
            if rules := seccomp.program():
                argv += ["--seccomp", passed(rules)]
            argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
            argv += ["--", str(INTERPRETER), "-I", "-S", "-X", "utf8", "-c", _START_GUEST]
            # Before Linux 5.14, the count would take in all that this user runs on the host. It is set above
            # the limit because the guest, unlike a failed fork, can tell the policy what happened.
            counts_apart = user is not None or _version(platform.release()) >= (5, 14)
            yield Launch(argv, _ENV, fds, user, 2 * limits.processes + 8 if counts_apart else None)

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
        shared = host_files.shared_folders()
        argv = [word for folder in shared for word in _bind(folder, str(folder))]
        for link in filter(Path.is_symlink, host_files.SYSTEM):
            argv += ["--symlink", str(link.resolve()), str(link)]
        # Where a prefix is reached through a link, programs may have either name built in.
        prefix = Path(sys.base_prefix)
        if prefix != prefix.resolve() and not any(map(prefix.is_relative_to, (*shared, *host_files.SYSTEM))):
            argv += ["--dir", str(prefix.parent), "--symlink", str(prefix.resolve()), str(prefix)]
        for path in filter(Path.exists, (Path("/etc/alternatives"), Path("/etc/ld.so.cache"))):
            argv += _bind(path, str(path))

        compileall.compile_dir(_GUEST, quiet=2)  # The guest can't write its own bytecode.
        argv += _bind(_GUEST, "/opt/faraday/guest")
        argv += ["--dir", f"{_VENV}/bin"]
        for name in ("python", "python3"):
            argv += ["--symlink", str(INTERPRETER), f"{_VENV}/bin/{name}"]
        site_packages = "{}/lib/python{}.{}/site-packages".format(_VENV, *sys.version_info)
        for name, path in host_files.package_files(self._packages).items():
            argv += _bind(path, f"{site_packages}/{name}")
        return argv


def _bind(source: Path, inside: str) -> list[str]:
    # Folders that bubblewrap makes unasked are closed to all but their owner.
    return ["--dir", str(Path(inside).parent), "--ro-bind", str(source), inside]


def _own_files(uid: int, gid: int) -> dict[str, str]:
    return {
        "/etc/passwd": f"faraday:x:{uid}:{gid}:Faraday:{_ENV['HOME']}:/bin/bash\n",
        "/etc/group": f"faraday:x:{gid}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n",
        # Without this, importing matplotlib prints an error.
        "/etc/fonts/fonts.conf": '<fontconfig><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>\n',
        "/etc/gitconfig": _GITCONFIG,
        f"{_VENV}/pyvenv.cfg": f"home = {INTERPRETER.parent}\ninclude-system-site-packages = false\n",
    }


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _missing(package: str) -> str:
    known = [command for program, command in _INSTALLERS.items() if shutil.which(program)]
    sudo = "" if os.geteuid() == 0 else "sudo "
    commands = " or ".join(f"{sudo}{command} {package}" for command in known or _INSTALLERS.values())
    return f"Sandboxes need {package}, which is not installed. Run: {commands}"


def _cure() -> str:
    for setting, refusing, allowing in (
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
    ):
        file = Path("/proc/sys", *setting.split("."))
        if file.exists() and file.read_text().strip() == refusing:
            return (
                f"User namespaces are refused here. To allow them, run: sudo sysctl -w {setting}={allowing}"
            )
    return "It must be allowed to create namespaces. In Docker, start the container with --privileged."
