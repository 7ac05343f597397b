"""Data and further packages, which are read-only mounts under every runtime."""

import pytest

from faraday.sandbox.interior import RUN_PACKAGES, TASK_PACKAGES
from faraday.sandbox.packages import read_packages
from tests.sandbox.package_index import offer_wheels, wheel
from tests.sandbox.shell import output_of


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "my data, v1").mkdir()
    (folder / "table.csv").write_text("1,2")
    (tmp_path / "unit.txt").write_text("metres")
    for path in (folder, folder / "table.csv", tmp_path / "unit.txt"):
        path.chmod(0o777)  # so that only the mount protects them
    return {"/data/task": folder, "/data/unit.txt": tmp_path / "unit.txt"}


async def test_a_folder_and_a_file_of_data_can_be_read_and_not_changed(start, data):
    sandbox = await start(read_only=data)
    assert await output_of(sandbox, "cat /data/task/table.csv /data/unit.txt") == "1,2metres"
    for change in ("touch /data/task/new", "rm /data/task/table.csv", "echo > /data/unit.txt"):
        assert "Read-only file system" in (await sandbox.run(change, timeout=30)).output
    assert (await sandbox.run("mv /data/task /data/moved || touch /data/new", timeout=30)).exit_code != 0
    assert [file.read_text() for file in (*data["/data/task"].iterdir(), data["/data/unit.txt"])] == [
        "1,2",
        "metres",
    ]


async def test_a_tasks_packages_come_before_the_runs_whatever_pythonpath_says(
    runtime, start, tmp_path, monkeypatch
):
    wheels = [wheel("greeting", "1.0"), wheel("greeting", "2.0", says="hi"), wheel("other")]
    offer_wheels(monkeypatch, tmp_path, *wheels)
    mounts = {}
    for inside, text in ((RUN_PACKAGES, "greeting==1.0\nother"), (TASK_PACKAGES, "greeting==2.0")):
        (tmp_path / "pip.txt").write_text(text)
        mounts[inside] = read_packages(tmp_path / "pip.txt").build(tmp_path, runtime.python_version())
    sandbox = await start(read_only=mounts)
    both = "PYTHONPATH=. python -c 'import greeting, other; greeting.main(); other.main()' && greet"
    assert await output_of(sandbox, both) == "hi\nhello\nhi"
    assert "Read-only file system" in (await sandbox.run(f"touch {RUN_PACKAGES}/new", timeout=30)).output
