"""Building the folder of a requirements file or a virtual environment."""

import io
import json
import subprocess
import sys
import tarfile
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest

from faraday.errors import FaradayError
from faraday.sandbox.interior import RUN_PACKAGES
from faraday.sandbox.packages import read_packages
from tests.sandbox.package_index import offer_wheels, wheel
from tests.sandbox.shell import output_of

RUNTIMES = ["bubblewrap"]
PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def requirements(tmp_path):
    def read(text, name="requirements.txt"):
        (tmp_path / name).write_text(text)
        return read_packages(tmp_path / name)

    return read


def test_two_builders_share_one_folder_which_goes_by_content_and_python(requirements, tmp_path, monkeypatch):
    wheels = offer_wheels(monkeypatch, tmp_path, wheel(needs=["other"]), wheel("other"))
    packages = requirements("# Ours\ngreeting >= 1  # any\n")
    with ThreadPoolExecutor() as pool:
        [folder] = set(pool.map(lambda _: packages.build(tmp_path, PYTHON), range(2)))
    assert packages.names == ["greeting"] and (folder / "other.py").exists()

    wheels.rename(tmp_path / "gone")
    assert requirements("greeting>=1", "copy.txt").build(tmp_path, PYTHON) == folder
    with pytest.raises(FaradayError, match=r"(?s)for Python 3\.99:.*No matching distribution.* greeting"):
        packages.build(tmp_path, "3.99")
    assert [path for path in folder.parent.iterdir() if path.is_dir()] == [folder]


@pytest.mark.parametrize(
    "line",
    ["-e .", "--no-binary :all:", "./local", "a @ file:///tmp/a", "git+https://host/a", "a===/../a.zip"],
)
def test_an_option_a_path_or_a_url_is_refused_by_its_line(requirements, line):
    with pytest.raises(FaradayError, match=r"requirements\.txt, line 2: .* Options, paths and URLs"):
        requirements(f"numpy\n{line}\n")


@pytest.mark.parametrize("marker", ['os_name ~= "posix"', '"x" in extras'])
def test_a_marker_that_cannot_be_evaluated_is_refused_by_its_line(requirements, marker):
    with pytest.raises(FaradayError, match=r"requirements\.txt, line 1"):
        requirements(f"numpy; {marker}")


@pytest.mark.parametrize("line", ["source", "source-1.0.tar.gz"])
def test_no_setup_py_runs_on_the_host(requirements, tmp_path, monkeypatch, line):
    wheels, setup = offer_wheels(monkeypatch, tmp_path), f"open('{tmp_path}/ran', 'w')".encode()
    with tarfile.open(wheels / "source-1.0.tar.gz", "w:gz") as archive:
        (member := tarfile.TarInfo("source-1.0/setup.py")).size = len(setup)
        archive.addfile(member, io.BytesIO(setup))
    monkeypatch.chdir(wheels)
    monkeypatch.setenv("PIP_NO_BUILD_ISOLATION", "0")  # which turns isolation off, so that it could build
    with pytest.raises(FaradayError, match="Only wheels are installed"):
        requirements(line).build(tmp_path, PYTHON)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [(["faraday/a.py"], "brings Faraday"), (["set/a/gold.png", "set/a/caption.md"], "the task in set/a")],
)
def test_a_package_that_holds_answers_is_refused(requirements, tmp_path, monkeypatch, files, message):
    offer_wheels(monkeypatch, tmp_path, wheel(files=dict.fromkeys(files, "")))
    with pytest.raises(FaradayError, match=message):
        requirements("greeting").build(tmp_path, PYTHON)


async def test_an_environment_brings_its_packages_and_not_faraday(start, tmp_path, monkeypatch):
    ours = wheel("faraday", files={"faraday/_shipped/task/gold.png": ""})
    offer_wheels(monkeypatch, tmp_path, wheel(needs=["other"]), wheel("other"), wheel("mine"), ours)
    venv.create(env := tmp_path / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", env / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "greeting", "mine", "faraday"], check=True, umask=0o077)
    site = env / f"lib/python{PYTHON}/site-packages"
    (site / "mine-1.0.dist-info/direct_url.json").write_text(json.dumps({"dir_info": {"editable": True}}))
    (site / "rubric.md").write_text("No package lists this file.")
    script = (env / "bin/greet").read_bytes()

    packages = read_packages(env)
    sandbox = await start(read_only={RUN_PACKAGES: packages.build(tmp_path, PYTHON)})

    assert packages.names == ["greeting"]
    assert await output_of(sandbox, "greet && python -c 'import other'") == "hello"
    listing = await output_of(sandbox, f"find {RUN_PACKAGES} -printf '%P\\n'")
    assert not any(word in listing for word in ("farad", "gold", "mine", "rubric"))
    assert (env / "bin/greet").read_bytes() == script and (site / "other.py").stat().st_mode & 0o077 == 0
    with pytest.raises(FaradayError, match=f"is for Python {PYTHON}, and sandboxes have Python 3.99"):
        packages.build(tmp_path, "3.99")
    with pytest.raises(FaradayError, match="is not a virtual environment"):
        read_packages(site)
