import hashlib
import subprocess
import zlib

import pytest

from faraday.viewer.git_history import GitHistory


@pytest.fixture
def repository(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *words], cwd=tmp_path, text=True).strip()

    def history():
        files = filter(lambda file: file.is_file(), tmp_path.rglob("*"))
        return GitHistory({str(file.relative_to(tmp_path)): file.read_bytes() for file in files})

    git("init", "-q")
    (tmp_path / "src").mkdir()
    for message, files in [
        ("Begin", {"src/a b.py": "x = 1\n", "old.txt": "gone\n"}),
        ("Go on\n\nWith a reason.", {"src/a b.py": "x = 2\n", "plot.png": "\0"}),
    ]:
        (tmp_path / "old.txt").unlink(missing_ok=True)
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        git("add", "-A")
        git("commit", "-qm", message)
    return git, history


def test_it_reads_what_git_wrote(repository):
    git, history = repository[0], repository[1]()
    commits = history.commits()
    assert [commit.name for commit in commits] == git("rev-list", "HEAD").split()
    assert commits[0].message == "Go on\n\nWith a reason."
    changes, is_whole = history.changes(commits[0])
    assert is_whole and [(change.path, change.how, change.lines) for change in changes] == [
        ("old.txt", "deleted", ["@@ -1 +0,0 @@", "-gone"]),
        ("plot.png", "added", None),
        ("src/a b.py", "changed", ["@@ -1 +1 @@", "-x = 1", "+x = 2"]),
    ]


def test_a_packed_repository_is_recognised(repository):
    git, history = repository
    git("gc", "-q")
    assert history().is_packed and history().commits() == []


def test_loops_and_bombs_end():
    commit, tree, blob = (hashlib.sha1(word).hexdigest() for word in (b"commit", b"tree", b"blob"))
    entries = [(b"100644 big", blob), (b"40000 a", tree), (b"40000 b", tree)]
    objects = {
        commit: f"commit 1\0tree {tree}\nparent {commit}\n\nRound".encode(),
        tree: b"tree 1\0" + b"".join(name + b"\0" + bytes.fromhex(target) for name, target in entries),
        blob: b"blob 1\0" + b"a" * (8 << 20),
    }
    files = {f".git/objects/{name[:2]}/{name[2:]}": zlib.compress(data) for name, data in objects.items()}
    history = GitHistory(files | {".git/HEAD": commit.encode()})
    (only,) = history.commits()
    changes, is_whole = history.changes(type(only)(commit, tree, None, ""))
    assert not is_whole and changes and all(change.lines is None for change in changes)
