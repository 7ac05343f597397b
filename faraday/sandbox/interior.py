"""What is inside every sandbox, whichever runtime makes it."""

import compileall
import os
import re
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.types import Limits

HOME = "/home/faraday"
GUEST = "/opt/faraday/guest"
# Where further packages are mounted. A task's come before the run's, and both before the runtime's own.
TASK_PACKAGES, RUN_PACKAGES = "/opt/faraday/task-packages", "/opt/faraday/run-packages"

_GUEST_THREADS = 264  # At most: a few of its own, and two for each connection that it relays.
_CERTIFICATES = "/opt/faraday/certificates.pem"
_SITE_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_BUNDLE_VARIABLES = (*_SITE_BUNDLES, "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_GITCONFIG = b"""\
[user]
name = Faraday
email = faraday@localhost
[init]
defaultBranch = main
[safe]
directory = *
"""


def guest_arguments(parent: str = "/opt/faraday") -> tuple[str, ...]:
    """Python's arguments to run the guest, which is mounted in this folder."""
    start = f"import sys; sys.path.append({parent!r}); from guest.server import main; main()"
    return "-I", "-S", "-X", "utf8", "-c", start


def environment(limits: Limits) -> dict[str, str]:
    """A sandbox's environment variables, except PATH, which the runtime sets."""
    return {
        "HOME": HOME,
        "USER": "faraday",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "MPLBACKEND": "Agg",
        "PYTHONUNBUFFERED": "1",  # Or a timeout would lose what the script had printed.
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        **host_variables(limits),
    }


def host_variables(limits: Limits) -> dict[str, str]:
    """The variables that lead to the host's certificates, and to the sandbox's GPU."""
    return {
        **dict.fromkeys(_BUNDLE_VARIABLES if certificates() else (), _CERTIFICATES),
        **({"CUDA_VISIBLE_DEVICES": limits.gpu.uuid} if limits.gpu else {}),
    }


def thread_variables(threads: int) -> dict[str, str]:
    return {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}


def package_folders(mounts: Collection[str]) -> list[str]:
    return [folder for folder in (TASK_PACKAGES, RUN_PACKAGES) if folder in mounts]


def path_file(folders: Sequence[str]) -> str:
    """A .pth file that adds these folders. Unlike PYTHONPATH, no command replaces it by accident."""
    return "".join(f"import site; site.addsitedir({folder!r})\n" for folder in folders)


def own_files(uid: int, gid: int) -> dict[str, bytes]:
    return {
        "/etc/passwd": f"faraday:x:{uid}:{gid}:Faraday:{HOME}:/bin/bash\n".encode(),
        "/etc/group": f"faraday:x:{gid}:\n".encode(),
        "/etc/gitconfig": _GITCONFIG,
        **network_files(),
    }


def network_files() -> dict[str, bytes]:
    return {"/etc/hosts": b"127.0.0.1 localhost sandbox\n", _CERTIFICATES: certificates()}


@contextmanager
def home_folder(workspace: Path, user: tuple[int, int] | None, kept: Path | None) -> Iterator[Path]:
    """A sandbox's home folder: beside the workspace, so its packages take no memory and are in no archive."""
    with nullcontext(kept) if kept else scratch_folder(workspace.parent) as home:
        home.chmod(0o700)
        if user:
            os.chown(home, *user)
        yield home


def memory_folder_bytes(limits: Limits) -> int:
    """The size of /tmp, and of /dev/shm."""
    return (limits.memory_mb << 20) // 4


def task_ceiling(limits: Limits) -> int:
    """A hard limit on processes. It's above ours, since the guest, unlike a failed fork, can explain."""
    return 2 * limits.processes + _GUEST_THREADS


def describe_software(python_version: str, packages: Sequence[str]) -> str:
    python = "Python " + ".".join(python_version.split(".")[:2])
    names = [name for name in packages if name != "pip"]
    return f"{python} with {listed(names)}" if names else python


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


@cache
def guest_folder() -> Path:
    folder = Path(__file__).resolve().parent / "guest"
    compileall.compile_dir(folder, quiet=2)  # The guest can't write its own bytecode.
    return folder


@cache
def certificates() -> bytes:
    """The authorities that the host trusts, a site's own among them, and nothing else that the files hold."""
    named = (*map(os.environ.get, _SITE_BUNDLES), ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES)
    files = [path for path in map(Path, filter(None, named)) if path.is_file()]
    found = dict.fromkeys(block for file in files for block in _CERTIFICATE.findall(file.read_bytes()))
    return b"".join(block + b"\n" for block in found)
