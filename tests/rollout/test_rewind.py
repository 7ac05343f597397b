from dataclasses import replace

import pytest

from faraday.envs.replication.judges.judge_input import JudgeInput, read_history
from faraday.rollout.rewind import LostCommit, rewind
from faraday.session.timeline import spread
from faraday.store.episode import Activity, AgentStep, Sighting, Visit
from faraday.store.rollout import read_workspace

COMMIT = "git add -A && git commit -qm"


async def at(harness, submission, seen):
    return await rewind(harness.sitting().sandboxes, harness.scenario, submission, seen, 8)


async def test_nothing_later_reaches_the_judge_of_a_commit_whatever_its_date(harness):
    whole = await harness.play(
        f"echo early > run.py && GIT_COMMITTER_DATE=2090-01-01T00:00 {COMMIT} Early && touch loose",
        f"echo LATER | tee plot.png > run.py && {COMMIT} LATER --amend && git tag LATER",
        "printf '[core]\\n fsmonitor = touch LATER' >> .git/config",
    )
    first, second = whole.activity.commits
    ends = [turn.seconds for turn in whole.episode.turns]
    assert ends[0] < first.seconds < ends[1] < second.seconds < ends[2]

    steps = [AgentStep(seconds=s, kind="message", text=t) for s, t in [(0, "sooner"), (ends[1], "LATER")]]
    whole = replace(
        whole, activity=Activity(steps=steps, visits=[Visit(seconds=ends[1], host="LATER", port=1)])
    )
    early = await at(harness, whole, first)
    history = await read_history(harness.sitting().sandboxes, early)
    assert "LATER" not in repr(JudgeInput.of(early)) + history and "Early" in history
    assert "sooner" in JudgeInput.of(early).trace[0].text and (early.plot, len(early.episode.turns)) == (
        None,
        1,
    )
    paths = [entry.path for entry in read_workspace(early.workspace)]
    assert [path for path in paths if not path.startswith(".git/")] == ["run.py"]
    assert sum(path.startswith(".git/objects/") for path in paths) == 3  # a commit, its tree and its file
    assert (await at(harness, whole, second)).plot == b"LATER\n"


async def test_a_commit_in_the_middle_of_a_turn_is_seen_without_that_turn(harness, monkeypatch):
    monkeypatch.setattr("faraday.rollout.commits._EVERY_SECONDS", 0.02)
    whole = await harness.play(f"touch a && {COMMIT} A && sleep 1 && touch LATER && {COMMIT} LATER")
    first, _ = whole.activity.commits
    early = await at(harness, whole, first)
    assert "LATER" not in repr(JudgeInput.of(early)) and len(early.episode.turns) == 1


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        # Later work, stored under the name of the early file.
        "echo LATER > b && object() { echo .git/objects/$(git hash-object -w $1 | sed 's|..|&/|'); } && "
        "cp -f $(object b) $(object a)",
    ],
    ids=["deleted", "swapped"],
)
async def test_a_commit_that_the_repository_no_longer_holds_is_lost(harness, damage):
    whole = await harness.play(f"echo early > a && {COMMIT} A", damage)
    with pytest.raises(LostCommit):
        await at(harness, whole, whole.activity.commits[0])


async def test_a_commit_too_large_to_write_is_lost(harness):
    grow = 't=$(for i in $(seq 60); do printf "$kind $t\\t$i\\n"; done | git mktree); kind="040000 tree"'
    whole = await harness.play(
        f'kind="100644 blob"; t=$(echo | git hash-object -w --stdin); for _ in 1 2 3 4; do {grow}; done; '
        "git update-ref HEAD $(git commit-tree -m Large $t)"
    )
    with pytest.raises(LostCommit):
        await at(harness, whole, whole.activity.commits[0])


def test_commits_are_spread_over_time_and_a_larger_limit_only_adds():
    seen = [Sighting(seconds=s, commit=f"{s:040}") for s in (1, 2, 3, 4, 30, 58, 59, 60)]
    assert [[s.seconds for s in spread(seen, n)] for n in (1, 2, 3)] == [[60], [60, 1], [60, 1, 30]]
    assert len(spread(seen, 99)) == len(seen) and spread([], 3) == []
