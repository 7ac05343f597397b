"""Source and history reach the judge, however much data lies beside them."""

from functools import partial

import pytest

from faraday.envs.replication.judges.judge_input import JudgeInput, read_history
from faraday.rollout.rewind import rewind
from faraday.store.rollout import read_workspace
from faraday.viewer.git_history import GitHistory
from tests.sandbox.shell import output_of, python
from tests.support.scripted_episodes import open_harness

COMMIT = "git add -A && git commit -qm"
SOURCE = "src/models/deep/net.py"


@pytest.fixture
async def harness(laptop, practice, tmp_path):
    roomy = partial(laptop, "sandbox.files=500000", "sandbox.file_mb=4096", "sandbox.disk_mb=4096")
    async with open_harness(roomy, practice["momentum-descent"], tmp_path) as harness:
        yield harness


def many_files(count):
    """Hard links, which are far quicker to make than files."""
    script = f"""
import os
os.mkdir("data")
for n in range({count}):
    if n % 1000:
        os.link(first, f"data/{{n}}.txt")
    else:
        print(n, file=open(first := f"data/{{n}}.txt", "w"), flush=True)
"""
    return f"echo data >.gitignore && {python(script)}"


def stored(submission):
    return {entry.path: entry.content for entry in read_workspace(submission.workspace)}


async def test_120_000_ignored_files_hide_neither_source_nor_history(harness):
    whole = await harness.play(
        many_files(120_000),
        f"mkdir -p $(dirname {SOURCE}) && echo 'depth = 3' >{SOURCE} && {COMMIT} Model",
        settings=["sandbox.archive_mb=1"],
    )
    assert ".gitignore" in whole.episode.turns[0].changed_files
    assert whole.episode.turns[1].changed_files == [".git/logs/HEAD", SOURCE]
    assert stored(whole)[SOURCE] == b"depth = 3\n"
    assert JudgeInput.of(whole).files[SOURCE] == "1| depth = 3"
    assert "+depth = 3" in await read_history(harness.sitting().sandboxes, whole)
    (omitted,) = whole.omitted
    assert omitted.startswith("data/ [11")


async def test_new_and_edited_source_is_noticed_among_25_000_files(harness):
    write = f"mkdir -p $(dirname {SOURCE}) && echo 1 | tee -a data/load.py >>{SOURCE}"
    whole = await harness.play(f"{many_files(25_000)} && {write}", write)
    first, second, _ = (turn.changed_files for turn in whole.episode.turns)
    assert {"data/load.py", SOURCE} <= set(first)
    assert second == ["data/load.py", SOURCE]


@pytest.mark.parametrize(
    ("data", "limit_mb", "lacking"),
    [
        ("head -c 70M /dev/urandom >big.bin", 64, "big.bin"),
        (f"head -c 2M /dev/urandom >big.bin && {COMMIT} Data && git gc -q", 1, "big.bin"),
        ("mkdir rows && seq 300000 | split -l 1500 -a 3 - rows/", 1, "rows/ ["),
    ],
    ids=["a 70 MB file", "packed", "many files"],
)
async def test_committed_data_costs_only_its_own_history(harness, data, limit_mb, lacking):
    whole = await harness.play(
        f"git config core.compression 0 && echo early >run.py && {data} && echo 1 >n.csv && {COMMIT} First",
        f"echo LATER >run.py && {COMMIT} Second",
        "git log --format=%H >hashes.txt",
        settings=[f"sandbox.archive_mb={limit_mb}"],
    )
    assert whole.omitted[0].startswith(f"[from the git history] {lacking}")
    sandboxes = harness.sitting().sandboxes
    history = await read_history(sandboxes, whole)
    assert "First" in history and "Second" in history and "fatal" not in history
    assert stored(whole)["n.csv"] == b"1\n"
    assert GitHistory(stored(whole)).commits()[0].message == "Second"

    async with sandboxes.fresh() as resumed:
        await resumed.unpack(whole.workspace)
        assert (
            await output_of(resumed, "git log --format=%H | diff - hashes.txt; git show @~:run.py") == "early"
        )
        await output_of(
            resumed, "echo more >run.py && git commit -qm Third run.py && git log --patch >/dev/null"
        )

    first = stored(whole)["hashes.txt"].decode().split()[1]
    seen = next(seen for seen in whole.activity.commits if seen.commit == first)
    early = await rewind(sandboxes, harness.scenario, whole, seen, 8)
    assert stored(early)["run.py"] == b"early\n"
    assert "LATER" not in await read_history(sandboxes, early)


async def test_a_large_repository_that_is_damaged_costs_no_other_file(harness):
    whole = await harness.play(
        f"echo 1 >run.py && {COMMIT} First && mkdir -p .git/objects/ff",
        "head -c 2M /dev/urandom >.git/objects/ff/$(printf 'f%.0s' $(seq 38))",
        settings=["sandbox.archive_mb=1"],
    )
    assert stored(whole)["run.py"] == b"1\n"
    assert "First" in await read_history(harness.sitting().sandboxes, whole)
