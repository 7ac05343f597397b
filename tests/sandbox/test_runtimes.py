"""What a container runtime says when it can't work."""

import os

import pytest

from faraday.errors import FaradayError
from faraday.sandbox import SandboxError, make_runtime, open_sandbox
from faraday.sandbox import container as gpu_driver
from faraday.sandbox.container import DRIVER
from tests.sandbox.engines import CONTAINER_RUNTIMES, require
from tests.sandbox.shell import fake_program

RUNTIMES = CONTAINER_RUNTIMES


@pytest.mark.parametrize(
    ("name", "program"),
    [("containerd", "ctr"), ("docker", "docker"), ("podman", "podman"), ("apptainer", "apptainer")],
)
def test_a_missing_program_is_named(name, program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 0 if name == "containerd" else 1000)
    (problem,) = make_runtime(name, image=None, hidden=[], cache=tmp_path).problems()
    assert f"needs the program {program}" in problem


@pytest.mark.containers
@pytest.mark.parametrize(("name", "program"), [("containerd", "ctr"), ("docker", "docker")])
def test_a_daemon_that_does_not_answer_is_named(name, program, tmp_path, monkeypatch):
    require(program)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("CONTAINERD_ADDRESS", f"{tmp_path}/absent.sock")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    (problem,) = make_runtime(name, image=None, hidden=[], cache=tmp_path).problems()
    assert "doesn't answer" in problem and f"systemctl start {name}" in problem


@pytest.mark.parametrize(
    ("name", "uid", "words"), [("containerd", 1000, "needs root"), ("apptainer", 0, "ordinary user")]
)
def test_the_wrong_user_is_told(name, uid, words, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    (problem,) = make_runtime(name, image=None, hidden=[], cache=tmp_path).problems()
    assert words in problem


def test_bubblewrap_does_not_ignore_an_image(tmp_path):
    with pytest.raises(FaradayError, match="can't use the image"):
        make_runtime("bubblewrap", image="research", hidden=[], cache=tmp_path)


async def test_a_missing_image_comes_with_the_command_that_builds_it(runtime, engines, workspace):
    imageless = engines.unchecked(runtime.name, "localhost/absent:latest")
    (problem,) = imageless.problems()
    assert problem.endswith(f"faraday image build --sandbox {runtime.name}")
    with pytest.raises(SandboxError, match="has no image"):
        async with open_sandbox(imageless, workspace):
            pass


def test_the_drivers_libraries_are_found_for_this_processor(tmp_path, monkeypatch):
    listing = """5 libs found in cache
	libnvidia-ml.so.1 (libc6,x86-64) => /lib/64/libnvidia-ml.so.1
	libcudart.so.12 (libc6,x86-64) => /lib/64/libcudart.so.12
	libcuda.so.1 (libc6,x86-64) => /lib/64/libcuda.so.1
	libcuda.so.1 (libc6,x86-64) => /lib/older/libcuda.so.1
	libcuda.so.1 (libc6) => /lib/32/libcuda.so.1"""
    fake_program(tmp_path, "ldconfig", f"echo '{listing}'")
    monkeypatch.setenv("PATH", str(tmp_path))
    found = {inside: str(path) for inside, path in gpu_driver.driver_files.__wrapped__().items()}
    assert found == {f"{DRIVER}/lib/{n}": f"/lib/64/{n}" for n in ("libcuda.so.1", "libnvidia-ml.so.1")}
    fake_program(tmp_path, "ldconfig", "")
    with pytest.raises(SandboxError, match="libcuda"):
        gpu_driver.driver_files.__wrapped__()
