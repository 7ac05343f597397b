"""Which of the host's files a bubblewrap sandbox sees: the system, this Python, and a few named packages."""

import importlib.metadata
import site
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from faraday import shipped
from faraday.sandbox.guest.wire import WORKSPACE
from faraday.sandbox.types import SandboxError

INTERPRETER = Path(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info)).resolve()
SYSTEM = [Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")]

_PREFIXES = {Path(sys.base_prefix).resolve(), INTERPRETER.parent.parent}
_PACKAGE_FOLDERS = ["lib*/*/site-packages", "lib*/*/dist-packages"]
_SOURCE_TREES = [Path("/usr/src"), Path("/usr/local/src")]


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
