import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.sandbox import ToolError
from faraday.sandbox.guest import patch_format
from faraday.sandbox.guest.wire import Refusal
from tests.sandbox.shell import output_of

RUNTIMES = ["bubblewrap"]  # No runtime changes any of this.


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])


def update(text, *lines):
    (section,) = patch_format.parse(patch("*** Update File: f", *lines))
    return patch_format.updated(section, text)


@pytest.mark.parametrize(
    ("before", "lines", "after"),
    [
        pytest.param("a\nb\nc\n", [" a", "-b", "+B"], "a\nB\nc\n", id="no @@"),
        pytest.param("a\nb\nc\n", ["@@", "-a", "+A", "", "@@", "-c", "+C"], "A\nb\nC\n", id="two hunks"),
        pytest.param("f:\nx\ng:\nx\n", ["@@ g:", "-x", "+y"], "f:\nx\ng:\ny\n", id="anchor"),
        pytest.param("f\nx\nB\nx\nf\nx\n", ["@@ B", "@@ f", "-x"], "f\nx\nB\nx\nf\n", id="nested anchors"),
        pytest.param("x\nx\n", ["-x", "+y", "*** End of File"], "x\ny\n", id="end of file"),
        pytest.param("a\n", ["@@", "+b"], "a\nb\n", id="no context appends"),
        pytest.param("", ["+a"], "a\n", id="empty file"),
        pytest.param("a\n\nb", [" a", "", "-b", "+c"], "a\n\nc\n", id="blank context"),
        pytest.param("  a \n  b\n", [" a", "-b", "+  c"], "  a \n  c\n", id="loose match keeps context"),
        pytest.param(" x\nx\n", ["-x", "+y"], " x\ny\n", id="exact match wins"),
        pytest.param("“a” – b\n", ['-"a" - b', "+c"], "c\n", id="typography"),
        pytest.param("a\r\nb\r\n", ["-a", "+c"], "c\r\nb\r\n", id="CRLF"),
        pytest.param(
            "*** Add File: x\na\n", [" *** Add File: x", "-a"], "*** Add File: x\n", id="marker as text"
        ),
    ],
)
def test_update(before, lines, after):
    assert update(before, *lines) == after


some_lines = st.lists(st.text(" +-@*ab\x0c", max_size=4), max_size=5)


@settings(derandomize=True, deadline=None)
@given(some_lines, some_lines, some_lines, some_lines)
def test_a_hunk_replaces_exactly_its_lines(head, old, new, tail):
    before, after = ("\n".join([*head, "unique", *middle, *tail, ""]) for middle in (old, new))
    assert update(before, " unique", *(f"-{line}" for line in old), *(f"+{line}" for line in new)) == after


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["+a", "+", "++b"], "a\n\n+b\n"),
        (["a", "", "b", "+c", ""], "a\n\nb\n+c\n"),
        (["a", "+b", "+", "+c"], "a\nb\n\nc\n"),
        (["List:", "+ a", "+ b"], "List:\n+ a\n+ b\n"),
        (["@@", "+a", "*** End of File"], "a\n"),
        (["@@ -0,0 +1 @@", "a", "", "*** End of File"], "a\n"),
        (["+a", "b"], "a\nb\n"),
        ([], ""),
    ],
)
def test_the_plus_of_an_added_file_is_optional(lines, text):
    (section,) = patch_format.parse(patch("*** Add File: f", *lines))
    assert patch_format.added(section) == text


@pytest.mark.parametrize(
    "lines", [["a", "", "+b"], ["a", "b", "c", "+d"], ["+a", "@@", "+b"], ["+if a:", "    b"], ["+a", "-b"]]
)
def test_an_added_file_that_reads_two_ways_is_refused(lines):
    (section,) = patch_format.parse(patch("*** Add File: f.py", *lines))
    with pytest.raises(Refusal, match="Start every line"):
        patch_format.added(section)


TWO_FUNCTIONS = "def a():\n    x = 1 \n    return x\n\ndef b():\n    x = 1\n    y = 2\n\nmain()\n"


@pytest.mark.parametrize(
    ("lines", "old", "new"),
    [
        (["@@ def a():", "-    x = 1", "+    x = 9"], "x = 1 \n", "x = 9\n"),
        (["@@ def b():", " def b():", "+    z = 0"], "def b():\n", "def b():\n    z = 0\n"),
        (["@@ def b():", "-main()", "+run()"], "main", "run"),
        (["@@     y = 2", "+    z = 0"], "y = 2\n", "y = 2\n    z = 0\n"),
    ],
)
def test_a_hunk_applies_under_its_anchor(lines, old, new):
    assert update(TWO_FUNCTIONS, *lines) == TWO_FUNCTIONS.replace(old, new)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["@@ def a():", "-    y = 2", "+    y = 3"], "Could not find these lines under 'def a"),
        (["@@ def a():", "+    seed(0)"], "where under 'def a"),
        (["-y = 2", "+y = 3"], "indentation"),
        ([" return x", "+print(x)"], "indentation"),
    ],
)
def test_a_hunk_that_would_break_the_code_is_refused(lines, reason):
    with pytest.raises(Refusal, match=reason):
        update(TWO_FUNCTIONS, *lines)


async def test_a_patch_keeps_encoding_marks_and_line_ends(sandbox):
    files = {
        "marked": "\ufeffa\nb\n".encode(),
        "utf16": "\ufeffa\r\nb\r\n".encode("utf-16-le"),
        "mixed": b"a\r\nb\nc\rd\r\n",
        "mac": b"a\rb\r",
        "latin": b"a\nb\n\xe9\x0c\x85",
    }
    await sandbox.write_files(files)
    await sandbox.apply_patch(patch(*(f"*** Update File: {name}\n-a\n+A\n b" for name in files)))
    for name, content in files.items():
        assert await sandbox.read_bytes(name, limit=100) == content.replace(b"a", b"A"), name


async def test_a_move_replaces_a_file_only_if_the_patch_deletes_it(sandbox):
    await sandbox.write_files({"a": b"a\n", "b": b"b\n"})
    move = ["*** Update File: a", "*** Move to: b"]
    with pytest.raises(ToolError, match="which exists"):
        await sandbox.apply_patch(patch(*move))
    assert await output_of(sandbox, "cat a b") == "a\nb"
    await sandbox.apply_patch(patch("*** Delete File: b", *move))
    assert await output_of(sandbox, "ls; cat b") == "b\na"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "must start"),
        ("*** Begin Patch\n*** Add File: f\n+cut sho", "must end"),
        (patch(), "no file"),
        (patch("--- a/f"), "Expected"),
        (patch("*** Add File:"), "needs a path"),
        (patch("*** Add File: a") + patch("*** Add File: b"), "in the middle"),
    ],
)
def test_a_malformed_patch_is_refused(text, reason):
    with pytest.raises(Refusal, match=reason):
        patch_format.parse(text)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([], "empty"),
        (["a"], "must start with"),
        (["-c"], "Could not find"),
        (["-a", "*** End of File"], "end of"),
    ],
)
def test_an_update_that_does_not_fit_is_refused(lines, reason):
    with pytest.raises(Refusal, match=reason):
        update("a\nb\n", *lines)


async def test_a_patch_adds_moves_and_deletes(sandbox):
    await sandbox.write_files({"go": b"echo old\n", "gone": b"\0", "notes": b"old"}, executable=["go"])
    summary = await sandbox.apply_patch(
        patch(
            *("*** Add File: notes", "+draft", "*** Update File: ./notes", "-draft", "+final"),
            *(
                "*** Update File: go",
                "*** Move to: bin/go",
                "-echo old",
                "+echo new",
                "*** Delete File: gone",
            ),
        )
    )
    assert summary.splitlines()[1:] == ["A notes", "M ./notes", "M bin/go", "D gone"]
    assert (await output_of(sandbox, "cat notes; bin/go; ls -A")).split() == ["final", "new", "bin", "notes"]


@pytest.mark.parametrize(
    "failing",
    [
        ["*** Update File: b", "-absent"],
        ["*** Delete File: absent"],
        ["*** Delete File: new"],
        ["*** Add File: /usr/file", "+x"],
        ["*** Add File: b/file", "+x"],
    ],
)
async def test_a_patch_that_fails_changes_nothing(sandbox, failing):
    await sandbox.write_files({"a": b"a\n", "b": b"b\n", "c": b"c\n"})
    working = ["*** Update File: a", "-a", "+A", "*** Add File: new/deep/d", "+d", "*** Delete File: c"]
    with pytest.raises(ToolError):
        await sandbox.apply_patch(patch(*working, *failing))
    assert (await output_of(sandbox, "ls -A; cat a b c")).split() == ["a", "b", "c"] * 2


async def test_concurrent_patches_lose_no_update(sandbox):
    await sandbox.write_files({"f": "".join(f"old {n}\n" for n in range(30)).encode()})
    patches = [patch("*** Update File: f", f"-old {n}", f"+new {n}") for n in range(30)]
    await asyncio.gather(*map(sandbox.apply_patch, patches))
    assert (await output_of(sandbox, "cat f")).splitlines() == [f"new {n}" for n in range(30)]
