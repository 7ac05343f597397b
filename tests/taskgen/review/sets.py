"""A small set as a build leaves it."""

import json
import shutil

from faraday.envs.replication.task_set import load_tasks
from faraday.store.task import content_hash
from faraday.taskgen.review.entries import read_entries
from faraday.taskgen.review.server import View
from tests.taskgen.papers import BOX, CAPTION, CURVE, PROSE, Paper

WIDER = (95, 95, 305, 305)


def make_set(folder):
    """Tasks a, b and c, and d, which the builder turned down. All are of one paper."""
    paper = Paper(folder)
    paper.page(PROSE + CURVE)
    for name in "abcd":
        task = paper.add(task_id=name)
    root = paper.out
    lines = (root / "tasks.jsonl").read_text().splitlines()[:3]
    lines[1] = json.dumps(json.loads(lines[1]) | {"note": "a user's own field"})
    (root / "tasks.jsonl").write_text("".join(f"{line}\n" for line in lines))
    (root / ".sources").mkdir(exist_ok=True)
    shutil.copy(paper.path, root / ".sources/paper.pdf")
    (turned_down := root / ".rejected/d").mkdir(parents=True)
    shutil.copy(task.gold_plot, turned_down)
    about = {"caption": CAPTION, "bbox": BOX, "kind": "diagram", "reason": "a diagram", "by": "build"}
    (turned_down / "figure.json").write_text(json.dumps(task.model_dump() | about))
    shutil.rmtree(task.folder)
    return root


def entry(root, name):
    return read_entries(root)[name]


def statuses(root):
    return {task["id"]: task["status"] for task in View(root).listing()}


def set_hash(root):
    return content_hash(load_tasks(root))


def files_of(root):
    """Without locks and the review's own notes."""
    files = (f for f in root.rglob("*") if f.is_file() and f.name not in (".lock", ".review.json"))
    return {str(file.relative_to(root)): file.read_bytes() for file in files}
