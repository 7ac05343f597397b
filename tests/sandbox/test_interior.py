"""What every sandbox has: a home, pip, certificates, the host's programs where mounted, and its own GPU."""

import io
import os
import random
import shutil
import socketserver
import tarfile
from pathlib import Path

import pytest

from faraday.sandbox import Gpu, Limits, container, interior, open_sandbox, scratch_folder
from faraday.sandbox.container import DRIVER
from tests.sandbox.engines import spare_device
from tests.sandbox.package_index import Index, serving
from tests.sandbox.shell import output_of, python


async def test_pip_installs_through_a_proxy_into_a_private_home(runtime, start, workspace):
    with (
        serving(socketserver.ThreadingUnixStreamServer(str(workspace / "proxy"), Index)),
        scratch_folder() as scratch,
    ):
        (scratch / "work").mkdir()
        async with open_sandbox(
            runtime,
            scratch / "work",
            read_only={"/run/proxy.sock": workspace / "proxy"},
            ports={3128: "/run/proxy.sock"},
            env={"http_proxy": "http://127.0.0.1:3128", "PIP_INDEX_URL": "http://localhost:1/simple"},
        ) as sandbox:
            await output_of(sandbox, "pip install greeting")
            assert await output_of(sandbox, "greet") == "hello"
            place = await output_of(sandbox, python("import greeting; print(greeting.__file__)"))
            assert place.startswith("/home/faraday/") and len(list(scratch.rglob("greeting.py"))) == 1
            archive = await sandbox.archive(limit=10**6)
            with tarfile.open(fileobj=io.BytesIO(archive.data)) as archived:
                assert archived.getnames() == []
            assert (await (await start()).run("greet", timeout=30)).exit_code == 127
        assert list(scratch.iterdir()) == [scratch / "work"]


async def test_the_hosts_certificates_are_inside_and_no_key_is(start, tmp_path, monkeypatch):
    certificate = "-----BEGIN CERTIFICATE-----\nc2l0ZQ==\n-----END CERTIFICATE-----\n"
    (tmp_path / "site.pem").write_text(certificate + certificate.replace("CERTIFICATE", "PRIVATE KEY"))
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "site.pem"))
    monkeypatch.setattr(interior, "certificates", interior.certificates.__wrapped__)
    sandbox = await start()
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"):
        bundle = await output_of(sandbox, f"cat ${variable}") + "\n"
        assert certificate in bundle and "PRIVATE KEY" not in bundle


async def test_a_large_program_runs_from_a_mount_with_an_awkward_name(start, tmp_path):
    program = tmp_path / 'a, "b": c'
    shutil.copy("/bin/bash", program)
    os.truncate(program, 300 << 20)
    sandbox = await start(read_only={"/opt/agents/bin/agent": program})
    assert await output_of(sandbox, "/opt/agents/bin/agent -c 'echo ran'") == "ran"


async def test_any_bytes_survive_the_engines_streams(sandbox):
    detach_keys = b"\x10\x11"
    content = detach_keys + random.Random(0).randbytes(5_000_000) + detach_keys
    await sandbox.write_files({"noise": content})
    assert await sandbox.read_bytes("noise", limit=len(content)) == content


async def test_the_software_named_is_the_software_inside(runtime, sandbox):
    version = await output_of(sandbox, python("import sys; print(*sys.version_info[:2], sep='.')"))
    has_numpy = (await sandbox.run(python("import numpy"), timeout=60)).exit_code == 0
    assert runtime.software().startswith(f"Python {version}")
    assert ("numpy" in runtime.software()) == has_numpy


@pytest.fixture
def device():
    """Stands in for a card: a device file that any user may open, and that no runtime brings unasked."""
    if os.geteuid() != 0:
        if not (given := os.environ.get("FARADAY_TEST_DEVICE")):
            pytest.skip("Only root can make a device file.")
        yield given
        return
    with spare_device() as path:
        yield path


async def test_a_sandbox_has_the_devices_of_its_own_gpu_alone(start, device, tmp_path, monkeypatch):
    (tmp_path / "libcuda.so.1").write_text("driver")
    driver = {f"{DRIVER}/lib/libcuda.so.1": tmp_path / "libcuda.so.1"}
    monkeypatch.setattr(container, "driver_files", lambda: driver)
    seated, unseated = await start(limits=Limits(gpu=Gpu("GPU-1", "a card", (device,)))), await start()
    seen = await output_of(
        seated, f"echo $CUDA_VISIBLE_DEVICES; head -c1 <>{device}; ls {Path(device).parent}"
    )
    assert seen == "GPU-1\n\0card0"
    assert await output_of(unseated, f"test -e {device} || echo none") == "none"
    if libraries := await output_of(seated, "echo $LD_LIBRARY_PATH"):
        assert await output_of(seated, f"cat {libraries.split(':')[0]}/libcuda.so.1") == "driver"
