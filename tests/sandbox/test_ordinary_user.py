"""Root can't use Apptainer, so it has an ordinary user run the conformance suite."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import pytest

from faraday import shipped
from faraday.sandbox import scratch_folder
from tests.sandbox.engines import PATH, require, spare_device


def in_view(*folders):
    """bubblewrap's options to show these folders, and no others, where they lie under root's closed home."""
    closed = {above for folder in folders for above in folder.parents if not above.stat().st_mode & 0o001}
    options = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for folder in folders:
        if closed & set(folder.parents):
            options += ["--dir", folder.parent, "--ro-bind", folder, folder]
    return options


@pytest.mark.containers
@pytest.mark.skipif(os.geteuid() != 0, reason="An ordinary user runs the Apptainer tests directly.")
def test_apptainer_conforms_for_an_ordinary_user():
    require("apptainer")
    user = pwd.getpwnam("nobody")
    with scratch_folder() as home, spare_device() as device:
        os.chown(home, user.pw_uid, user.pw_gid)
        argv = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--chdir", shipped.ROOT]
        argv += in_view(Path(sys.base_prefix).resolve(), shipped.ROOT)
        argv += ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        argv += [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
        argv += ["-k", "apptainer and not ordinary_user", "tests/sandbox", "tests/cli/test_image.py"]
        env = {"PATH": PATH, "HOME": home, "TMPDIR": home, "FARADAY_REQUIRE_RUNTIMES": "1"}
        env |= {"HYPOTHESIS_STORAGE_DIRECTORY": home, "FARADAY_TEST_DEVICE": device}
        suite = subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(suite.stdout)
    assert suite.returncode == 0
