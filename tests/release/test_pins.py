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


def test_the_judges_prompts_are_those_that_the_changelog_announces():
    """An edit makes users pay to score their stored rollouts again, so it needs a line in the changelog."""
    pinned = ShippedPrompts(agent_judge="50d6e7d5cdc6", single_judge="1cd912143e41", evidence_judge="2")
    assert shipped_prompts() == pinned


def test_a_folder_that_stored_no_hashes_is_taken_to_have_the_first_releases_prompts():
    assert (ShippedPrompts().agent_judge, ShippedPrompts().single_judge) == ("bd586bf7c1c9", "b7d793017f9a")
