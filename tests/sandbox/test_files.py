import io
import random
import tarfile

import pytest

from faraday.sandbox import Limits, ToolError
from tests.sandbox.shell import output_of

RUNTIMES = ["bubblewrap"]  # No runtime changes any of this.


def names_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive.data)) as tar:
        return tar.getnames()


async def test_read_file_numbers_lines_and_says_how_to_go_on(sandbox):
    await sandbox.write_files({"a.txt": b"one\ntwo\r\nthree", "empty": b"", "wide": b"x" * 10**6 + b"\nnext"})
    assert await sandbox.read_file("a.txt") == "1\tone\n2\ttwo\n3\tthree"
    assert await sandbox.read_file("/workspace/a.txt", offset=2, limit=1) == (
        "2\ttwo\n[More lines follow. Continue with offset=3.]"
    )
    assert await sandbox.read_file("a.txt", offset=3, limit=1) == "3\tthree"
    assert await sandbox.read_file("empty") == "[The file is empty.]"
    assert await sandbox.read_file("wide") == f"1\t{'x' * 2000} [... line cut]\n2\tnext"
    with pytest.raises(ToolError, match="has 3 lines"):
        await sandbox.read_file("a.txt", offset=4)


async def test_read_file_refuses_what_is_not_text(sandbox):
    await output_of(sandbox, "mkfifo fifo; printf 'a\\0b' >binary; ln -s loop loop")
    reasons = {
        "absent": "No such file",
        ".": "a folder",
        "fifo": "not a regular file",
        "/dev/zero": "not a regular file",
        "binary": "binary",
        "loop": "symbolic links",
        "a\0b": "null",
        "x" * 10_000: "too long",
    }
    for path, reason in reasons.items():
        with pytest.raises(ToolError, match=reason):
            await sandbox.read_file(path)


async def test_file_tools_keep_to_the_output_limit(start):
    sandbox = await start(limits=Limits(output_bytes=500))
    await output_of(sandbox, "seq 1000 >numbers; touch $(seq 1000)")
    assert len(await sandbox.read_file("numbers")) < 600
    assert len(await sandbox.list_dir(".")) < 600
    assert len(await sandbox.grep_files(".", limit=1000)) < 600


async def test_list_dir_shows_a_tree_without_following_links(sandbox):
    await output_of(sandbox, "mkdir -p a/b/c .git/objects; touch a/x $'\\xff'; ln -s / root")
    assert await sandbox.list_dir(".") == ".git/\na/\n  b/\n  x\nroot@\n?"
    assert await sandbox.list_dir("a", depth=1) == "b/\nx"
    with pytest.raises(ToolError, match="Not a directory"):
        await sandbox.list_dir("a/x")


async def test_grep_finds_lines_in_text_files(sandbox):
    await sandbox.write_files(
        {"a.py": b"x\nseed = 1\n", "d/b.md": b"seed 2\n", "c": b"seed\0", ".git/x": b"seed"}
    )
    await output_of(sandbox, "mkfifo fifo")
    assert await sandbox.grep_files(r"se+d\b") == "a.py:2:seed = 1\nd/b.md:1:seed 2"
    assert await sandbox.grep_files("seed", include="*.md") == "d/b.md:1:seed 2"
    assert await sandbox.grep_files("1$", "a.py") == "a.py:2:seed = 1"
    assert "More than 1 matches" in await sandbox.grep_files("seed", limit=1)
    assert await sandbox.grep_files("absent") == "[No matches.]"
    with pytest.raises(ToolError, match="regular expression"):
        await sandbox.grep_files("(")
    with pytest.raises(ToolError, match="No such file"):
        await sandbox.grep_files("seed", "absent")


async def test_a_catastrophic_pattern_is_cut_off(sandbox):
    await sandbox.write_files({"a": b"a" * 100 + b"b"})
    with pytest.raises(ToolError, match="took over"):
        await sandbox.grep_files("(a+)+$")
    assert await output_of(sandbox, "echo fine") == "fine"


async def test_bytes_go_in_and_out_unchanged(sandbox):
    noise = random.Random(0).randbytes(3_000_000)
    await sandbox.write_files(
        {"a/b/noise": noise, "empty": b"", "go": b"#!/bin/sh\necho ran"}, executable=["go"]
    )
    assert await sandbox.read_bytes("a/b/noise", limit=len(noise)) == noise
    assert await sandbox.read_bytes("a/b/noise", limit=len(noise) - 1) is None
    assert await sandbox.read_bytes("empty", limit=0) == b""
    assert await output_of(sandbox, "./go") == "ran"
    await output_of(sandbox, "ln -s go link; ln -s a linked; mkfifo fifo")
    for path in ("link", "linked/b/noise", "fifo", "a", "absent"):
        assert await sandbox.read_bytes(path, limit=10**7) is None


async def test_a_link_is_read_only_if_it_stays_in_the_given_folder(start, tmp_path):
    (tmp_path / "mounted").write_text("the host's")
    sandbox = await start(read_only={"/workspace/logs": tmp_path})
    await output_of(
        sandbox,
        "mkdir figs; printf mine | tee figs/a >/tmp/a; ln -s figs/a near; ln -s $PWD/near far;"
        "ln -s figs dir; ln -s /tmp/a out; ln -s out around; ln -s logs/mounted mount; ln -s /tmp tmp;"
        "ln -s loop loop",
    )
    for path in ("near", "far", "dir/a"):
        assert await sandbox.read_bytes(path, limit=100, links_within=".") == b"mine"
    for path in ("out", "around", "mount", "tmp/a", "loop", "dir"):
        assert await sandbox.read_bytes(path, limit=100, links_within=".") is None


async def test_changed_files_reports_each_change_once(start, tmp_path):
    sandbox = await start(read_only={"/workspace/logs": tmp_path})
    (tmp_path / "1.txt").touch()
    await output_of(sandbox, "mkdir -p d/__pycache__; touch a b d/c d/__pycache__/c.pyc; git init -q")
    assert await sandbox.changed_files() == ["a", "b", "d/c"]
    await output_of(sandbox, "cat a b")
    assert await sandbox.changed_files() == []
    await output_of(sandbox, "echo more >a; rm b; git add a; git commit -qm A")
    assert await sandbox.changed_files() == [".git/logs/HEAD", "a", "b"]
    await output_of(sandbox, "touch z; cd d; touch $(seq 1500)")
    changed = await sandbox.changed_files()
    assert len(changed) == 1000 and "z" in changed


async def test_an_archive_unpacks_to_the_same_workspace(start, tmp_path):
    (tmp_path / "1.txt").touch()
    first, second = await start(read_only={"/workspace/logs": tmp_path}), await start()
    await output_of(
        first,
        "mkdir empty skipped; touch skipped/x; echo 'echo ran' >go; chmod +x go; ln -s /etc/passwd link;"
        "git init -q; git add go link; git commit -qm Work; mkfifo fifo; touch locked; chmod 0 locked",
    )
    archive = await first.archive(limit=10**6, exclude=["skipped"])
    assert sorted(archive.omitted) == ["fifo", "locked"]
    assert [name for name in names_in(archive) if not name.startswith(".git")] == ["empty", "go", "link"]
    await second.unpack(archive.data)
    seen = await output_of(second, "./go; readlink link; git log --format=%s; git status --short")
    assert seen.split() == ["ran", "/etc/passwd", "Work"]


async def test_an_archive_leaves_out_the_largest_files(sandbox):
    sizes = {"small": 100, "medium": 40_000, "large": 70_000, "huge": 500_000}
    await sandbox.write_files({name: random.Random(0).randbytes(size) for name, size in sizes.items()})
    archive = await sandbox.archive(limit=100_000)
    assert (names_in(archive), archive.omitted) == (["medium", "small"], ["huge", "large"])
    assert len(archive.data) <= 100_000


async def test_an_archive_survives_a_tree_deeper_than_any_path(sandbox):
    await output_of(sandbox, "touch top; mkdir -p $(printf 'folder-of-some-length/%.0s' $(seq 400))")
    archive = await sandbox.archive(limit=10**7)
    assert "top" in names_in(archive) and len(archive.omitted) == 1


async def test_unpack_refuses_a_bad_archive(sandbox):
    escaping = io.BytesIO()
    with tarfile.open(fileobj=escaping, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../tmp/x"))
    with pytest.raises(ToolError, match="outside the workspace"):
        await sandbox.unpack(escaping.getvalue())
    with pytest.raises(ToolError, match="not a readable"):
        await sandbox.unpack(b"not an archive")


async def test_a_data_set_of_small_files_does_not_push_the_code_out_of_the_archive(sandbox):
    files = {f"work/data/{n}.txt": b"x" for n in range(300)}
    await sandbox.write_files(files | {"work/run.py": b"x" * 5000, "writeup.md": b"x" * 40_000})
    omitted = (await sandbox.archive(limit=100_000)).omitted
    assert omitted and all(path.startswith("work/data/") for path in omitted)


async def test_a_data_file_is_left_out_of_the_archive_before_a_smaller_repository_is_broken(sandbox):
    objects = {f".git/objects/{n:02x}/object": b"x" * 2000 for n in range(20)}
    await sandbox.write_files(objects | {".git/HEAD": b"x", ".git/config": b"x", "data.bin": b"x" * 90_000})
    assert (await sandbox.archive(limit=120_000)).omitted == ["data.bin"]
