import json
import os
import subprocess
import sys

import pikepdf
import pytest
from PIL import Image

from faraday.envs.replication.paper import MAX_BYTES, MAX_PAGES, paper_text
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from faraday.store.task import content_hash
from tests.taskgen.papers import BOX, CAPTION, CURVE, PROSE, Paper, text

EXPERIMENT = """
FIGURE = {"x_label": "x", "y_label": "y", "x_range": (1, 9), "methods": {"a": "A", "b": "B"}, "claim": ["a", "b"]}
def a(rng, x): return 0
def b(rng, x): return 1
"""  # noqa: E501


@pytest.fixture
def paper(tmp_path):
    paper = Paper(tmp_path)
    paper.page(CURVE + text(150, 150, "Legend") + PROSE)
    paper.page(text(50, 50, "Second page."))
    return paper


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_task_is_written_and_loads(paper):
    task = paper.add(year=1999)
    assert load_tasks(paper.out) == [task]
    assert (task.id, task.paper_id, task.label, task.bbox) == ("paper-figure-1", "paper", "Figure 1", BOX)
    assert task.caption == CAPTION
    assert Image.open(task.gold_plot).size == pytest.approx((556, 556), abs=3)
    assert paper_text(task.paper) == f"Body text above.\n{CAPTION}\n\nSecond page.\n"


@pytest.mark.parametrize(
    ("caption", "paper_id", "label", "task_id"),
    [
        ("FIG. 12. (Color) Loss", "a", "Figure 12", "a-figure-12"),
        ("**Fig 2.1** Loss", "Gámiz et al. (2019)", "Figure 2.1", "Gamiz-et-al.-2019-figure-2.1"),
        ("Figure S3: Loss", "cs/0101", "Figure S3", "cs-0101-figure-s3"),
        ("Loss, as in Figure 4", "论文", "Figure on page 1", "paper-figure-on-page-1"),
    ],
)
def test_default_label_and_id(paper, caption, paper_id, label, task_id):
    task = paper.add(caption=caption, paper_id=paper_id)
    assert (task.label, task.id) == (label, task_id)


def test_the_same_input_gives_the_same_bytes(paper, tmp_path):
    first, files = paper.add(), files_of(paper.out)
    paper.out = tmp_path / "elsewhere"
    assert content_hash([paper.add()]) == content_hash([first])
    assert files_of(paper.out) == files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"page": 0}, "pages are 1 to 2"),
        ({"page": 3}, "pages are 1 to 2"),
        ({"bbox": (300, 100, 100, 300)}, "empty"),
        ({"bbox": (100, 100, 300, float("nan"))}, "empty"),
        ({"bbox": (0.1, 0.1, 0.9, 0.9)}, "in points"),
        ({"bbox": (100, 100, 900, 300)}, "runs off page 1"),
        ({"bbox": (10, 340, 90, 390)}, "holds nothing"),
        ({"bbox": (100, 100, 240, 300)}, "cuts through .* at 120.4 120 280.4 280"),
        ({"bbox": (90, 100, 350, 330)}, "takes in the caption"),
        ({"caption": " \n"}, "caption is empty"),
        ({"task_id": "../up"}, "names a folder"),
        ({"task_id": "tasks.jsonl"}, "file of that name"),
    ],
)
def test_a_bad_request_writes_nothing(paper, options, message):
    with pytest.raises(FaradayError, match=message):
        paper.add(**options)
    assert not paper.out.exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("empty", "not a PDF"),
        ("web page", "not a PDF"),
        ("cut short", "damaged"),
        ("bad operands", "damaged"),
        ("encrypted", "encrypted"),
        ("heavy", "limit is 100 MB"),
        ("long", "limit is 500"),
        ("wide", "points a side"),
        ("endless", "nest"),
    ],
)
def test_a_bad_pdf_writes_nothing(paper, fault, message):
    match fault:
        case "empty" | "web page":
            paper.path.write_text("" if fault == "empty" else "<html>Sign in</html>")
        case "cut short":
            paper.path.write_bytes(paper.save().read_bytes()[:300])
        case "bad operands":
            paper.pdf.pages[0].Contents.write(b"1 /x 2 re f")
        case "encrypted":
            paper.save(encryption=pikepdf.Encryption(user="a", owner="b"))
        case "heavy":
            os.truncate(paper.save(), 2 * MAX_BYTES)
        case "long":
            for _ in range(MAX_PAGES):
                paper.page("")
        case "wide":
            paper.page("", MediaBox=[0, 0, 14000, 14000])
        case "endless":
            paper.form("Self", "/Self Do")
            paper.pdf.pages[0].Contents.write(b"/Self Do")
    with pytest.raises(FaradayError, match=message):
        paper.add()
    assert not paper.out.exists()


def test_a_box_that_takes_the_last_line_of_a_caption_above_is_refused(paper):
    lines = ["Figure 2: A caption that stands above its figure, and", "ends in a second line."]
    paper.page(text(100, 305, lines[0]) + text(100, 290, lines[1]) + CURVE)
    with pytest.raises(FaradayError, match="takes in the caption"):
        paper.add(page=3, caption=" ".join(lines))


def test_a_pdf_that_opens_without_a_password_is_accepted(paper):
    paper.save(encryption=pikepdf.Encryption(user="", owner="b"))
    assert "Legend" not in paper_text(paper.add().paper)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "already a task"),
        ({"task_id": "PAPER-figure-1", "replace": True}, "already a task"),
        ({"task_id": "other", "split": "test"}, "--split train"),
        ({"task_id": "unlisted"}, "doesn't list it"),
        ({"task_id": "notes", "replace": True}, "is not a task"),
        ({"replace": True, "bbox": (100, 100, 240, 300)}, "cuts through"),
    ],
)
def test_a_clash_leaves_the_set_as_it_was(paper, options, message):
    paper.add()
    (paper.out / "notes").mkdir()
    (paper.out / "unlisted").mkdir()
    (paper.out / "unlisted" / "gold.png").touch()
    before = files_of(paper.out)
    with pytest.raises(FaradayError, match=message):
        paper.add(**options)
    assert files_of(paper.out) == before


def test_replacing_keeps_unknown_fields_and_drops_the_old_rubric(paper):
    tasks, index = [paper.add(), paper.add(task_id="other")], paper.out / "tasks.jsonl"
    index.write_text("\n".join(json.dumps(task.model_dump() | {"note": "é"}) for task in tasks))
    (tasks[0].folder / "rubric.md").write_text("For the old caption.")
    task = paper.add(caption="Figure 1: Fixed.", year=2001, replace=True)
    assert load_tasks(paper.out) == [task, tasks[1]]
    assert [json.loads(line)["note"] for line in index.read_bytes().splitlines()] == ["é", "é"]
    assert task.caption == "Figure 1: Fixed."
    assert not (task.folder / "rubric.md").exists()


def test_an_experiment_is_checked_and_copied(paper, tmp_path):
    (source := tmp_path / "experiment.py").write_text("print(1)")
    with pytest.raises(FaradayError, match="FIGURE"):
        paper.add(experiment=source)
    source.write_text(EXPERIMENT)
    assert paper.add(experiment=source).experiment.read_text() == EXPERIMENT


def test_writers_at_once_lose_no_task(paper):
    script = (
        "import sys, pathlib; from faraday.taskgen.cut import add_task\n"
        "for i in range(4): add_task(*map(pathlib.Path, sys.argv[1:3]), "
        f"page=1, bbox={BOX}, caption='Loss', task_id=sys.argv[3] + str(i))"
    )
    paper.save()
    writers = [subprocess.Popen([sys.executable, "-c", script, paper.path, paper.out, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(load_tasks(paper.out)) == 8


def test_datasets_loads_the_set(paper, tmp_path):
    paper.add(task_id="a")
    paper.add(task_id="b", paper_id="b", year=2020, split="test")
    script = (
        "import sys; from datasets import load_dataset\n"
        "index = sys.argv[1] + '/tasks.jsonl'\n"
        "for rows in load_dataset(sys.argv[1]), load_dataset('json', data_files=index):\n"
        "    print([(row['id'], row['year'], row['split']) for row in rows['train']])"
    )
    offline = {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    output = subprocess.check_output([sys.executable, "-c", script, paper.out], env=os.environ | offline)
    assert output.decode().splitlines() == ["[('a', None, 'train'), ('b', 2020, 'test')]"] * 2
