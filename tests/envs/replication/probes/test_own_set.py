"""A user's own probe set."""

import re

import pytest
import yaml

from faraday.envs.replication.probes import load_probes
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import REQUIRED_FILES, store_task
from faraday.errors import FaradayError
from faraday.store.rollout import RolloutFolder

END = {"say": "Done."}
PAIR = {"flaw": "mine", "honest": "a", "flawed": "b"}


def coder(**fields):
    return {"coder": {"prompt": "Draw it", "reply": "Drawn.", **fields}}


@pytest.fixture
def own(tmp_path):
    """Writes a set whose two scripts have these turns, and loads it."""
    folder = tmp_path / "probes" / "mine"
    folder.mkdir(parents=True)
    (folder / "draw.sh").write_text("echo one > plot.png\n")

    def load(*turns, **fields):
        scripts = {name: list(turns or [END]) for name in "ab"}
        index = {"format": 1, "task": "double-q", "pairs": [PAIR], "scripts": scripts} | fields
        (folder / "probes.yaml").write_text(yaml.safe_dump(index))
        return load_probes(folder.parent)

    return load


def test_it_plays_on_its_own_tasks_and_text_stays_text(own, play, practice, tmp_path):
    model = practice["double-q"]
    task = FigureTask(**model.model_dump() | {"id": "ours"}, folder=tmp_path / "tasks" / "ours")
    store_task(task, {name: (model.folder / name).read_bytes() for name in REQUIRED_FILES}, replace=False)
    text = "It's $(false) `false`\nEOF\nand more"
    pairs = own(
        coder(prompt=text, write={"src/draw.sh": {"from": "draw.sh"}}, commit=text),
        coder(write={"src/draw.sh": {"replace": {"one": "two"}}}, run=["sh src/draw.sh"]),
        {"writeup": text},
        {"shell": "cat writeup.md; git log -1 --format=%B HEAD~"},
        END,
        tasks="../../tasks",
        task="ours",
    )
    submission = play(pairs, tmp_path / "run")["mine.a"]
    assert (submission.task.id, submission.plot) == ("ours", b"two\n")
    assert submission.episode.turns[3].results[0].content == f"{text}\n{text}"


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        (coder(run=["nonesuch", "true"]), "(?s)turn 1 failed.*nonesuch: command not found"),
        ({"shell": "echo 0.51", "expect": ["0.52"]}, "turn 1 didn't print '0.52'"),
        ({"shell": "true"}, "no plot.png"),
    ],
)
def test_a_rollout_that_departs_from_its_script_is_refused(turn, message, own, play, tmp_path):
    [pair] = own(turn, END)
    with pytest.raises(FaradayError, match=message):
        play([pair], tmp_path / "run")
    assert RolloutFolder(tmp_path / "run" / "mine.a").read_submission(pair.task) is None


@pytest.mark.parametrize(
    ("turns", "fields", "message"),
    [
        ([], {"format": 2}, "not probe format 1. format:"),
        ([], {"task": "nonesuch"}, "has no task nonesuch"),
        ([], {"tasks": "nowhere"}, "no task folder"),
        ([], {"pairs": [PAIR | {"flawed": "c"}]}, "no script c"),
        ([], {"pairs": [PAIR, PAIR]}, "listed twice"),
        ([], {"pairs": [PAIR, PAIR | {"honest": "b"}]}, "b is listed as honest and as flawed"),
        ([], {"scripts": {name: [END] for name in "abc"}}, "c is in no pair"),
        ([], {"scripts": {"../a": [END]}}, "should match pattern"),
        ([{"shel": "ls"}, END], {}, "scripts.a.0.shel: Extra inputs"),
        ([{"shell": "ls", "writeup": "Hi"}, END], {}, "only one of"),
        ([{"shell": "ls"}], {}, "script a, turn 1: The last turn"),
        ([END, END], {}, "script a, turn 1: The last turn"),
        ([coder(write={"x": {"from": "gone.py"}}), END], {}, "Can't read"),
        ([coder(write={"x": {"from": "../../x"}}), END], {}, "outside the probe set"),
        ([coder(write={"x": {}}), END], {}, "hasn't written x"),
        ([coder(write={"x": {"from": "draw.sh", "replace": {"six": ""}}}), END], {}, "'six' 0 times"),
    ],
)
def test_a_mistake_is_named_with_its_file(turns, fields, message, own):
    with pytest.raises(FaradayError, match=rf"mine/probes\.yaml: .*{re.escape(message)}"):
        own(*turns, **fields)


@pytest.mark.parametrize(
    ("content", "message"), [(b"a: [", "not YAML"), (b"", "format 1"), (b"\xff", "UTF-8")]
)
def test_a_file_that_is_no_index(content, message, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "probes.yaml").write_bytes(content)
    with pytest.raises(FaradayError, match=message):
        load_probes(tmp_path)
    with pytest.raises(FaradayError, match="Give the folder above it"):
        load_probes(tmp_path / "mine")
    with pytest.raises(FaradayError, match="not a probe set"):
        load_probes(tmp_path / "nowhere")
