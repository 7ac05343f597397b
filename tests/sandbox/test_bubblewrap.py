import os
import ssl
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

import pytest

from faraday.sandbox import (
    Bubblewrap,
    SandboxError,
    bubblewrap,
    interior,
    namespaces,
    open_sandbox,
    scratch_folder,
)
from tests.sandbox.package_index import serving
from tests.sandbox.shell import fake_program, output_of, python

STANDARD_LIBRARY = Path(os.__file__).parent


@pytest.mark.parametrize(
    ("installer", "command"),
    [("apt-get", "apt-get install -y"), ("dnf", "dnf install -y"), ("pacman", "pacman -S --needed")],
)
def test_a_missing_bwrap_comes_with_its_install_command(tmp_path, monkeypatch, installer, command):
    fake_program(tmp_path, installer, "")
    monkeypatch.setenv("PATH", str(tmp_path))
    (problem,) = Bubblewrap().problems()
    assert problem.endswith(f"{command} bubblewrap")


@pytest.mark.parametrize(
    ("version", "words"), [("0.9.0", "uid map: Permission denied"), ("0.4.0", "0.5 or later")]
)
def test_a_bwrap_that_cannot_work_is_explained(tmp_path, monkeypatch, version, words):
    refusal = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    fake_program(tmp_path, "bwrap", f'[ "$1" = --version ] && echo bubblewrap {version} && exit; {refusal}')
    monkeypatch.setenv("PATH", str(tmp_path))
    (problem,) = Bubblewrap().problems()
    assert words in problem


@pytest.mark.parametrize(
    ("setting", "value", "fix"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", 1, '/bwrap" flags=(unconfined) {\n  userns,'),
        ("kernel/unprivileged_userns_clone", 0, "sysctl -w kernel.unprivileged_userns_clone=1"),
        ("user/max_net_namespaces", 0, "sysctl -w user.max_net_namespaces=15000"),
        ("user/max_user_namespaces", 0, "sysctl -w user.max_user_namespaces=15000"),
    ],
)
def test_refused_namespaces_get_the_narrow_fix_for_their_cause(tmp_path, monkeypatch, setting, value, fix):
    # Ubuntu's rule is on beside every other cause, as it stays on once bwrap is allowed.
    for name, number in {"kernel/apparmor_restrict_unprivileged_userns": 1, setting: value}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{number}\n")
    refusal = "echo 'bwrap: Creating new namespace failed' >&2; exit 1"
    fake_program(tmp_path, "bwrap", f'[ "$1" = --version ] && echo bubblewrap 0.9.0 && exit; {refusal}')
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(namespaces, "SYSCTL", tmp_path)
    monkeypatch.setattr(namespaces, "geteuid", lambda: 1000)
    (problem,) = Bubblewrap().problems()
    assert fix in problem and "apparmor_restrict" not in problem
    assert ("AppArmor" in problem) == ("apparmor" in setting)


def test_a_missing_package_is_named():
    (problem,) = Bubblewrap(packages=["not-installed"]).problems()
    assert "pip install not-installed" in problem


def test_another_system_is_named(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    (problem,) = Bubblewrap().problems()
    assert "need Linux" in problem


async def test_only_named_packages_are_inside(workspace):
    async with open_sandbox(Bubblewrap(packages=["pillow"]), workspace) as sandbox:
        listing = "import importlib.metadata as m; print(*(d.name.lower() for d in m.distributions()))"
        assert await output_of(sandbox, python(listing)) == "pillow"
        folders = " ".join(map(str, bubblewrap.shared_folders()))
        anywhere = f"find {folders} -maxdepth 5 -path '*/lib*/python*/*-packages/*' 2>/dev/null; true"
        assert await output_of(sandbox, anywhere) == ""


async def test_hidden_paths_under_shared_folders_are_masked_even_when_given_by_a_link(workspace, tmp_path):
    folder, file = STANDARD_LIBRARY / "wsgiref", STANDARD_LIBRARY / "this.py"
    (tmp_path / "tasks").symlink_to(folder)
    runtime = Bubblewrap(
        packages=[], hidden=[tmp_path / "tasks", folder / "util.py", file, tmp_path / "absent"]
    )
    async with open_sandbox(runtime, workspace) as sandbox:
        assert await output_of(sandbox, f"ls -A {folder}; cat {file} 2>/dev/null; true") == ""
        assert await output_of(sandbox, f"ls {STANDARD_LIBRARY}/json") != ""


def test_faradays_own_data_is_masked_wherever_it_lies(monkeypatch):
    monkeypatch.setattr(bubblewrap.shipped, "ROOT", STANDARD_LIBRARY / "wsgiref")
    monkeypatch.setattr(bubblewrap, "_always_private", bubblewrap._always_private.__wrapped__)
    assert (STANDARD_LIBRARY / "wsgiref").resolve() in bubblewrap.masked_paths([])


async def test_hiding_python_itself_is_an_error(workspace):
    with pytest.raises(SandboxError, match="holds Python"):
        async with open_sandbox(Bubblewrap(hidden=[bubblewrap.INTERPRETER.parent]), workspace):
            pass


async def test_git_clones_over_https_from_a_server_that_the_host_trusts(workspace, tmp_path, monkeypatch):
    prepare = """
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -keyout site.key -out site.pem
        git init -q work
        git -C work -c user.name=A -c user.email=a@localhost commit --allow-empty -m Theirs
        git clone -q --bare work repo.git && git -C repo.git update-server-info
    """
    subprocess.run(["bash", "-ec", prepare], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    monkeypatch.setattr(interior, "certificates", interior.certificates.__wrapped__)

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with scratch_folder() as doors:
        server = ThreadingUnixStreamServer(str(doors / "git"), partial(Files, directory=tmp_path))
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(tmp_path / "site.pem", tmp_path / "site.key")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        way_out = {"read_only": {"/run/git": doors / "git"}, "ports": {8443: "/run/git"}}
        with serving(server):
            async with open_sandbox(Bubblewrap(), workspace, **way_out) as sandbox:
                clone = "git clone -q https://localhost:8443/repo.git && git -C repo log --format=%s"
                assert await output_of(sandbox, clone) == "Theirs"


async def test_a_sandbox_can_make_a_virtual_environment_of_its_own(workspace):
    async with open_sandbox(Bubblewrap(), workspace) as sandbox:
        prefix = "python -m venv --without-pip env && env/bin/python -c 'import sys; print(sys.prefix)'"
        assert await output_of(sandbox, prefix) == "/workspace/env"
