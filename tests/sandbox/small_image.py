"""A root file system made from this machine's own files, so that the tests need no registry."""

import os
import re
import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from faraday.sandbox.bubblewrap import INTERPRETER

PROGRAMS = """
bash cat chmod cp cut dirname env find getopt git grep head ln ls mkdir mkfifo mktemp mv prlimit rm sed seq
setsid sh sleep stat test timeout touch true unshare
"""
_UNUSED = shutil.ignore_patterns(
    *(
        "test",
        "idlelib",
        "tkinter",
        "_tkinter*",
        "lib2to3",
        "ensurepip",
        "config-3*",
        "*-packages",
        "*.opt-?.pyc",
    )
)


def make_root(root):
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "etc", "dev", "proc", "sys", "tmp", "var/tmp", "root"):
        (root / folder).mkdir(parents=True)
    (root / "usr/share/git-core/templates").mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")

    programs = {name: shutil.which(name, path="/usr/bin:/bin") for name in PROGRAMS.split()}
    for name, path in programs.items():
        shutil.copy(path, root / "usr/bin" / name)

    # Python keeps its own path, which may be built into it.
    library = Path(os.__file__).parent
    _copy(INTERPRETER, root)
    shutil.copytree(library, _inside(library, root), ignore=_UNUSED)
    for name in ("python", "python3"):
        (root / "usr/bin" / name).symlink_to(INTERPRETER)
    packages = _inside(Path(_ask_python("import site; print(site.getsitepackages()[0])")), root)
    pip = Path(distribution("pip").locate_file("pip"))  # importing it would break Megatron's setuptools
    for source in (pip, *pip.parent.glob("pip-*.dist-info")):
        shutil.copytree(source, packages / source.name)
    (root / "usr/bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
    (root / "usr/bin/pip").chmod(0o755)

    binaries = [*programs.values(), INTERPRETER, *_inside(library, root).glob("lib-dynload/*.so")]
    needs = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    # libc loads libgcc_s only when a thread ends.
    found = {Path(path) for path in re.findall(r"(/\S+) \(0x", needs)}
    for path in found | {extra for beside in found for extra in beside.parent.glob("libgcc_s.so.1")}:
        _copy(path, root)
    for path in (root, *root.rglob("*")):
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o1777 if path.name == "tmp" else 0o755)


def _ask_python(source):
    base = subprocess.run([INTERPRETER, "-c", source], capture_output=True, text=True, check=True)
    return base.stdout.strip()


def _inside(path, root):
    return root / path.relative_to("/")


def _copy(path, root):
    _inside(path, root).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, _inside(path, root))
