"""Hashes are stored formats. If one moves, users' folders are no longer found, and are paid for again."""

import json
from pathlib import Path

import pytest

from tests.release.pins import KINDS

RELEASES = sorted(Path(__file__).with_name("frozen").glob("*.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_as_the_release_had_it(kind, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    then, now = json.loads(release.read_bytes())[kind.__name__], kind()
    assert {asked: now[asked] for asked in then} == then
