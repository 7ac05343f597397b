"""The Codex and Claude Code binaries: which versions are tested, and where they are on this machine."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from faraday.config.paths import cache_folder
from faraday.config.settings import ApiSettings
from faraday.errors import FaradayError

ProgramName = Literal["codex", "claude"]


class Release(NamedTuple):
    title: str
    version: str
    wheel: str  # the makers' own, which holds the native binary
    package: str
    binary: str  # within the package


TESTED: dict[ProgramName, Release] = {
    "codex": Release("Codex", "0.169.0", "openai-codex-cli-bin==0.169.0", "codex_cli_bin", "bin/codex"),
    "claude": Release(
        "Claude Code", "2.1.358", "claude-agent-sdk==0.2.205", "claude_agent_sdk", "_bundled/claude"
    ),
}


def find_program(name: ProgramName, api: ApiSettings, *, install: bool) -> Path:
    """The native binary that `api` names, or else the tested version, from the cache."""
    if own := getattr(api, name):
        return _native(name, own)
    release = TESTED[name]
    # Machines of two kinds may share one home folder.
    folder = cache_folder() / "programs" / f"{name}-{release.version}-{os.uname().machine}"
    binary = folder / release.binary
    if binary.is_file():
        return binary
    if not install:
        raise FaradayError(
            f"{release.title} {release.version} is not in {folder.parent} yet. A run installs it there as it "
            f"starts. On a machine that shares no cache with that one, set api.{name} to a copy of it."
        )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{name}.lock"):
            if not binary.is_file():
                _install(name, folder)
    except OSError as error:
        raise FaradayError(
            f"Could not install {release.title}: {error}. Set XDG_CACHE_HOME to a folder with 1 GB free."
        ) from error
    return binary


def program_version(name: ProgramName, binary: Path) -> str:
    """The version that the binary reports. The tested one is `TESTED[name].version`."""
    with tempfile.TemporaryDirectory() as home:  # It must not find the user's own login or settings.
        try:
            said = subprocess.run(
                [binary, "--version"], env={"HOME": home}, cwd=home, capture_output=True, timeout=60
            ).stdout.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired) as error:
            said = str(error)
        else:
            if name in said.lower() and (version := re.search(r"\d+\.\d+\.\d+\S*", said)):
                return version[0]
    raise FaradayError(
        f"{binary} doesn't run as {TESTED[name].title} ({said.strip()[:200] or 'it gave no version'}). "
        f"Set api.{name} to a build for this machine."
    )


def _install(name: ProgramName, folder: Path) -> None:
    release = TESTED[name]
    staging = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        command = [*_installer(name), "--no-deps", "--only-binary", ":all:", "--target", str(staging)]
        done = subprocess.run([*command, release.wheel], capture_output=True, text=True, errors="replace")
        if done.returncode != 0 or not (staging / release.package / release.binary).is_file():
            reason = done.stderr.strip().rpartition("\n")[2] or "it holds no binary for this machine"
            raise FaradayError(
                f"Could not install {release.wheel} ({reason}). Let pip reach its index, or set api.{name} "
                f"to the path of your own {release.title}."
            )
        for path in staging.rglob("*"):  # A sandbox may run as another user, whatever the umask.
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        shutil.rmtree(folder, ignore_errors=True)
        (staging / release.package).rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _installer(name: ProgramName) -> list[str]:
    # By its metadata: looking for the module switches off setuptools' distutils, which Megatron then needs.
    if any(distributions(name="pip")):
        return [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]
    if uv := shutil.which("uv"):  # Its environments have no pip. Links would share files with its cache.
        return [uv, "pip", "install", "--python", sys.executable, "--link-mode", "copy"]
    raise FaradayError(f"Installing {TESTED[name].title} needs pip. Run: {sys.executable} -m ensurepip")


def _native(name: ProgramName, given: Path) -> Path:
    """The native binary behind a path. Sandboxes have no Node.js, so npm's launcher won't do."""
    path = given.resolve()
    if not path.is_file():
        raise FaradayError(f"api.{name} is {given}, which is not a file. Give the program's path.")
    candidates = [path]
    if path.name == "codex.js":
        package, binary = path.parents[1], f"codex-linux-*/vendor/{os.uname().machine}-*/bin/codex"
        candidates += [*package.glob(f"node_modules/@openai/{binary}"), *package.parent.glob(binary)]
    for candidate in candidates:
        if os.access(candidate, os.R_OK | os.X_OK):
            with candidate.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    return candidate
    raise FaradayError(
        f"api.{name} is {given}, which is not an executable Linux binary. A script can't start in a sandbox: "
        f"give the binary that it starts, or leave api.{name} unset for the tested version."
    )
