"""Hashes are stored formats. If one moves, users' folders are no longer found, and are paid for again."""

import json
from pathlib import Path

import pytest

from faraday.envs.replication.env import shipped_prompts
from faraday.store.judge_history import ShippedPrompts
from tests.release.pins import KINDS

RELEASES = sorted(Path(__file__).with_name("frozen").glob("*.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_as_the_release_had_it(kind, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    then, now = json.loads(release.read_bytes())[kind.__name__], kind()
    assert {asked: now[asked] for asked in then} == then


def test_the_judges_prompts_are_the_released_ones():
    """An edit makes users pay to score their stored rollouts again, so it needs a line in the changelog."""
    assert shipped_prompts() == ShippedPrompts()
