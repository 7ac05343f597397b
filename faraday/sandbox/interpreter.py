"""A copy of this machine's Python with its own loader and libraries, which runs the guest in any image."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from faraday.sandbox.bubblewrap import INTERPRETER
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.interior import guest_arguments
from faraday.sandbox.types import SandboxError

# It's at the top, since root could rename a folder above a mount, and put its own code in that place.
INSIDE = "/.faraday"
GUEST_COMMAND = (
    *(f"{INSIDE}/loader", "--library-path", f"{INSIDE}/libraries", f"{INSIDE}/bin/python"),
    *guest_arguments(INSIDE),
)

_UNUSED = shutil.ignore_patterns(
    *("test", "idlelib", "tkinter", "_tkinter*", "lib2to3", "ensurepip", "pydoc_data"),
    *("config-3*", "*-packages", "*.opt-?.pyc", "sitecustomize.py"),
)


@cache
def portable_python(cache_folder: Path) -> Path:
    """The folder to mount at `INSIDE`. It's made once for each build of Python."""
    digest = hashlib.sha256(f"{INTERPRETER} {sys.version}".encode()).hexdigest()[:16]
    if not (folder := cache_folder / "interpreters" / digest).is_dir():
        with scratch_folder(folder.parent) as scratch:
            _copy_python(draft := scratch / "draft")
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # or another process was quicker
                    raise
    return folder


def _copy_python(folder: Path) -> None:
    standard = Path(os.__file__).parent
    library = folder / sys.platlibdir / standard.name
    shutil.copytree(standard, library, ignore=_UNUSED, ignore_dangling_symlinks=True)
    (library / "lib-dynload").mkdir(exist_ok=True)  # Python finds its prefix by it.
    for name in ("bin", "libraries", "guest"):
        (folder / name).mkdir()
    shutil.copy(INTERPRETER, folder / "bin" / "python")
    binaries = [INTERPRETER, *standard.glob("lib-dynload/*.so")]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    if not (loader := re.search(r"^\s+(?:\S+ => )?(/\S*/ld[-.\d]\S+) \(0x", listing, re.MULTILINE)):
        raise SandboxError(
            f"`ldd {INTERPRETER}` names no loader, so this Python can't run in a task's image."
        )
    shutil.copy(loader[1], folder / "loader")
    libraries = dict(re.findall(r"^\s+([^/\s]+) => (/.+) \(0x", listing, re.MULTILINE))
    for name, path in libraries.items():
        shutil.copy(path, folder / "libraries" / name)
