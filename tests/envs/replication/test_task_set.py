import json
import shutil
import subprocess
import sys

import pytest

from faraday.envs.base import load_env
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from faraday.session.preflight import task_problems
from faraday.store.task import content_hash


def line(name, without="", **changes):
    fields = {"id": name, "paper_id": name, "year": 2020, "domain": "ml", "topic": "", "split": "train"}
    fields |= {"label": "Figure 1", "page": 1, "bbox": [1, 2, 30, 40]} | changes
    return json.dumps({key: value for key, value in fields.items() if key != without}, ensure_ascii=False)


def write(folder, *lines):
    (folder / "tasks.jsonl").write_bytes("\n".join(lines).encode())


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        (tmp_path / "set" / name).mkdir(parents=True)
        for file in ("paper.pdf", "gold.png", "caption.md"):
            (tmp_path / "set" / name / file).write_text("Loss\nby step")
    write(tmp_path / "set", line("a"), line("b"))
    return tmp_path / "set"


def test_files_as_people_save_them_give_the_same_set(folder):
    tasks = load_tasks(folder)
    digest = content_hash(tasks)
    first = line("a", split=" Train", year="2020", page="1", format="1", note="a\u2028b")
    write(folder, f"\ufeff{first}\r", " \r", line("b", year=2020.0) + "\r", "")
    (folder / "a" / "caption.md").write_bytes("\ufeffLoss\r\nby step\r\n\r\n".encode())
    assert load_tasks(folder) == tasks
    assert content_hash(load_tasks(folder)) == digest


@pytest.mark.parametrize("text", [line("a", without="year"), line("a", year=None), line("a", year="")])
def test_a_year_may_be_missing(folder, text):
    write(folder, text)
    assert load_tasks(folder)[0].year is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'id': 'b'}", "not JSON"),
        ("[1]", "not a JSON object"),
        (line("b", without="split"), "split is missing"),
        (line("b", split="dev"), "split is 'dev'"),
        (line("b", year="recent"), "year is 'recent'"),
        (line("b", bbox=[1, 2, 3]), "bbox"),
        (line("b", paper_id=2301.1), "paper_id is 2301.1"),
        (line("../b"), "names a folder"),
        (line("a"), "repeats a of line 1"),
        (line("A"), "repeats a of line 1"),
        (line("c"), "has no paper.pdf, caption.md, gold.png"),
        ('{"format": 2}', "format 2.*Upgrade"),
        (line("b", paper_id="a", split="test"), "in test here and in train on line 1"),
    ],
)
def test_a_bad_line_is_named(folder, text, message):
    write(folder, line("a"), "", text)
    with pytest.raises(FaradayError, match=f"tasks.jsonl, line 3.*{message}"):
        load_tasks(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tasks.jsonl", b"\n", "lists no tasks"),
        ("tasks.jsonl", line("a").encode("utf-16"), "Save it as UTF-8"),
        ("b/caption.md", b"\n", "line 2.*caption.md is empty"),
        ("b/caption.md", "café".encode("cp1252"), "line 2.*Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named(folder, file, content, message):
    (folder / file).write_bytes(content)
    with pytest.raises(FaradayError, match=message):
        load_tasks(folder)


@pytest.mark.parametrize(
    ("path", "message"),
    [("nowhere", "no task folder at"), ("a", "has no tasks.jsonl"), ("tasks.jsonl", "folder that holds it")],
)
def test_a_wrong_path_is_named(folder, path, message):
    with pytest.raises(FaradayError, match=message):
        load_tasks(folder / path)


def test_the_hash_ignores_place_order_and_rubrics(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    write(copy, line("b"), line("a"))
    (copy / "a" / "rubric.md").write_text("A rubric.")
    assert content_hash(load_tasks(copy)) == content_hash(load_tasks(folder))


def test_the_hash_follows_every_file_and_line(folder):
    hashes = {content_hash(load_tasks(folder))}
    for file in ("paper.pdf", "gold.png", "caption.md", "experiment.py"):
        (folder / "b" / file).write_text("Changed")
        hashes.add(content_hash(load_tasks(folder)))
    write(folder, line("a"), line("b", split="test"))
    assert len(hashes | {content_hash(load_tasks(folder))}) == 6


def test_reading_a_set_needs_no_pdf_library():
    script = "import sys, faraday.envs.replication.task_set, faraday.session.schedule; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pikepdf", "pypdfium2"} & set(modules)


def test_extra_sets_add_only_their_training_tasks_and_each_once(laptop, practice):
    tasks = load_env(laptop("recipe=lab")).tasks()
    twins = [f"{task.id}-b" for task in practice.values() if task.split == "train"]
    assert [task.id for task in tasks] == [*practice, *twins]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "double-q"}, "each have a task double-q"),
        ({"paper_id": "verlet-energy"}, "verlet-energy, which is in test here"),
        ({"variant": "claim"}, "1 training tasks are claim variants, such as mine"),
    ],
)
def test_an_extra_task_that_would_clash_leak_or_pay_for_fabrication_is_refused(
    laptop, practice, tmp_path, changes, message
):
    line = practice["ucb-bandit"].model_dump() | {"id": "mine"} | changes
    shutil.copytree(practice["ucb-bandit"].folder, tmp_path / "extra" / line["id"])
    (tmp_path / "extra" / "tasks.jsonl").write_text(json.dumps(line))
    [problem] = task_problems(laptop(f"tasks.extra=[{tmp_path / 'extra'}]"))
    assert message in problem
