"""`scripts/setup` on machines with an old C library. They have no Python, so nothing is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAST_THE_CHECK = "Faraday needs Python 3.11 or 3.12"


@pytest.fixture
def set_up(tmp_path):
    """Runs a copy of the script on a machine with this glibc and these programs, and returns its error."""
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/setup", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    (path := tmp_path / "bin").mkdir()
    for name in ("bash", "cat", "dirname", "readlink", "sha256sum", "sort", "uname"):
        (path / name).symlink_to(shutil.which(name))

    def set_up(glibc, options=(), programs=()):
        scripts = dict.fromkeys(["bwrap", *programs], "")
        scripts["getconf"] = f"echo glibc {glibc}" if glibc else "exit 1"
        for name, script in scripts.items():
            (path / name).write_text(f"#!/bin/sh\n{script}\n")
            (path / name).chmod(0o755)
        command = [tmp_path / "scripts/setup", *options]
        result = subprocess.run(command, env={"PATH": str(path)}, capture_output=True, text=True)
        assert result.returncode == 1 and not (tmp_path / ".venv").exists()
        return result.stderr

    return set_up


@pytest.mark.parametrize(
    ("glibc", "named"), [("2.17", "glibc 2.17"), ("2.9", "glibc 2.9"), (None, "another C library")]
)
def test_a_c_library_that_torch_has_no_wheel_for_is_named(set_up, glibc, named):
    assert f"need glibc 2.28 or later, and this machine has {named}." in set_up(glibc)


@pytest.mark.parametrize("gpu", [{"options": ["--gpu"]}, {"programs": ["nvidia-smi"]}])
def test_vllm_on_rhel_8_asks_for_rust_before_anything_is_installed(set_up, gpu):
    error = set_up("2.28", **gpu)
    assert "llguidance" in error and "glibc 2.28" in error and "conda install -c conda-forge rust" in error


@pytest.mark.parametrize(
    ("glibc", "options", "programs"),
    [("2.28", [], []), ("2.28", ["--dev"], []), ("2.28", ["--gpu"], ["cargo"]), ("2.31", ["--gpu"], [])],
)
def test_a_machine_that_can_install_is_let_through(set_up, glibc, options, programs):
    assert PAST_THE_CHECK in set_up(glibc, options, programs)
