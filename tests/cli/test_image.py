"""`faraday image build`, on a base made from this machine's files and with an index on loopback."""

import os

import pytest

from faraday.cli import run_command
from faraday.errors import FaradayError
from faraday.sandbox import make_runtime, open_sandbox, scratch_folder
from tests.sandbox.engines import CONTAINER_RUNTIMES, private_engines
from tests.sandbox.package_index import index_on_loopback
from tests.sandbox.shell import output_of


@pytest.fixture
def engines(pytestconfig):
    return private_engines(pytestconfig)


@pytest.fixture
def build(engines, tmp_path, monkeypatch):
    for name, value in (engines.env | {"XDG_CACHE_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)

    def build(name, *options, packages="greeting"):
        base = engines.runtime(name).image
        with index_on_loopback() as index:
            (tmp_path / "pip.txt").write_text(f"--index-url http://127.0.0.1:{index.server_port}\n{packages}")
            lists = ["--requirements", str(tmp_path / "pip.txt"), "--system-packages", os.devnull]
            run_command(["image", "build", "--sandbox", name, "--base", base, *lists, *options])

    return build


@pytest.mark.containers
@pytest.mark.parametrize("name", CONTAINER_RUNTIMES)
async def test_a_runtime_finds_the_image_that_was_built_for_it(build, name, tmp_path, capsys):
    build(name)
    assert capsys.readouterr().out.endswith(f"Use it with: sandbox.name={name}\n")
    if name in ("podman", "apptainer"):
        with pytest.raises(FaradayError, match="build` failed"):
            build(name, packages="greeting==2")
    runtime = make_runtime(name, image=None, hidden=[], cache=tmp_path / "faraday")
    with scratch_folder() as workspace:
        async with open_sandbox(runtime, workspace) as sandbox:
            assert await output_of(sandbox, "python -c 'import greeting as g; g.main()'") == "hello"
            assert await output_of(sandbox, "ls /opt") == "faraday"


@pytest.mark.containers
@pytest.mark.skipif("apptainer" not in CONTAINER_RUNTIMES, reason="test_ordinary_user.py runs this for root.")
def test_apptainer_replaces_nothing_but_an_image(build, tmp_path):
    (tmp_path / "thesis").mkdir()
    with pytest.raises(FaradayError, match="not an Apptainer image"):
        build("apptainer", "--name", str(tmp_path / "thesis"))
    assert (tmp_path / "thesis").is_dir()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--sandbox", "bubblewrap"], "needs no image"),
        (["--sandbox", "podman"], "needs the program podman"),
        ([], "No container runtime works here"),
        (["--sandbox", "podman", "--base", "debian\nRUN true"], "one image's name"),
    ],
)
def test_what_cannot_be_built_is_explained(options, words, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FaradayError, match=words):
        run_command(["image", "build", *options])
