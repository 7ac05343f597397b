import tarfile
from pathlib import Path

import pytest

from faraday import shipped
from faraday.cli import main
from tests.release.commands import MADE_IN

ARCHIVES = sorted(Path(__file__).with_name("frozen").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda file: file.name.partition(".")[0])
def project(request, provider, tmp_path, monkeypatch):
    """The current folder, as a release left it. Stored paths name it, as if all had been made here."""
    (home := tmp_path / "project").mkdir()
    with tarfile.open(request.param) as archive:
        archive.extractall(home, filter="data")
    for file in home.rglob("*"):
        if file.suffix in (".yaml", ".json") and bytes(MADE_IN) in (stored := file.read_bytes()):
            file.write_bytes(stored.replace(bytes(MADE_IN), bytes(home)))
    monkeypatch.chdir(home)
    # A judge whose prompts have changed since is another judge, and rightly scores the rollouts again.
    monkeypatch.setattr(shipped, "JUDGE_PROMPTS", home / "judge_prompts")
    return home


@pytest.fixture
def faraday(project, capsys):
    """Runs a command in the project, checks its exit code, and returns all that it printed."""

    def run(*argv, code=0):
        status = main(list(map(str, argv)))
        printed = "".join(capsys.readouterr())
        assert status == code, printed
        return printed

    return run
