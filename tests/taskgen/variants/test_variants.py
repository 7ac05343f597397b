import json
import shutil

import pytest

from faraday.cli import run_command
from faraday.envs.replication.paper import paper_text
from faraday.envs.replication.task_set import load_tasks, remove_task, update_lines
from faraday.errors import FaradayError
from faraday.taskgen.variants.rewrite import MAX_DRAFTS
from tests.support.model_server import Fail, ModelServer, Refuse, Say
from tests.taskgen.papers import CURVE, PROSE, Paper, text
from tests.taskgen.variants.drafts import panel, series

BODY = [
    "We train a small network on MNIST, which has 60,000 digits, with and without momentum.",
    "The loss falls faster with momentum, so we recommend it for all work on MNIST.",
]
DRAFTS = {
    "dataset": {
        "retired": ["MNIST"],
        "caption": "Figure 1: Loss on SVHN.",
        "edits": [{"old": "60,000", "new": "73,257"}],
        "renames": [{"old": "MNIST", "new": "SVHN"}],
    },
    "claim": {
        "retired": ["faster with momentum"],
        "caption": "Figure 1: The loss falls more slowly with momentum.",
        "edits": [{"old": "faster with momentum, so we recommend", "new": "more slowly, so we avoid"}],
        "renames": [],
    },
}


def draft(kind, **changes):
    plot = {"columns": 1, "panels": [panel(series())]}
    whole = {"original": "Old.", "counterfactual": "New.", "plot": plot} | DRAFTS[kind] | changes
    return Say(json.dumps({"obstacle": None, "draft": whole}))


def audit(*faults):
    return Say(json.dumps({"plot_shows": "A line.", "faults": faults}))


def writer(request):
    if "faults" in request.schema["properties"]:
        return audit()
    return draft("dataset" if "The change: another dataset" in request.text else "claim")


def run(folder, script, *words, out="out"):
    with ModelServer(script) as server:
        options = ["--out", str(folder / out), *words, f"builder.endpoint={server.url}"]
        run_command(["tasks", "variants", str(folder / "set"), *options])
    return server.requests


def source_paper(folder):
    paper = Paper(folder)
    paper.page("".join(text(5, 380 - 20 * i, line) for i, line in enumerate(BODY)))
    paper.page(PROSE + CURVE)
    return paper


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    source_paper(folder).add(page=2, split="test", year=2015, task_id="t")
    return folder, run(folder, writer, "--model", "pen")


@pytest.fixture
def made(first_run, tmp_path):
    shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def fresh(made):
    shutil.rmtree(made / "out")
    return made


def variants(folder):
    return {task.id: task for task in load_tasks(folder / "out")}


def test_plot_caption_and_paper_change_together(first_run):
    folder, requests = first_run
    (source,), tasks = load_tasks(folder / "set"), variants(folder)
    assert {request.model for request in requests} == {"pen"}
    audited = [request.images for request in requests if "faults" in request.schema["properties"]]
    for kind, gone, new in (
        ("dataset", "MNIST", "SVHN, which has 73,257"),
        ("claim", "faster", "we avoid it"),
    ):
        task = tasks.pop(f"t-{kind}")
        assert (task.paper_id, task.split, task.year, task.page) == (source.paper_id, "test", 2015, 2)
        assert task.caption == DRAFTS[kind]["caption"]
        words = paper_text(task.paper)
        assert new in words
        assert task.caption in words
        assert source.caption not in words
        assert gone not in words
        assert [source.gold_plot.read_bytes(), task.gold_plot.read_bytes()] in audited
    assert not tasks


def test_variants_follow_their_paper_to_another_split_at_no_cost(made, capsys):
    update_lines(made / "set", {"split": "train", "topic": "optimisers"}, paper_id="paper")
    assert not run(made, [], "--kind", "claim")
    assert [(task.split, task.topic) for task in variants(made).values()] == [("train", "optimisers")] * 2
    assert "t-dataset has left test" in capsys.readouterr().out


def test_a_changed_task_is_rewritten_unless_a_review_rejected_its_variant(made):
    remove_task(variants(made)["t-claim"])
    (made / "out/.rejected/t-claim").mkdir(parents=True)
    (made / "set/t/caption.md").write_text("Figure 1: The loss falls faster")
    assert len(run(made, [draft("dataset", caption="Figure 1: Anew."), audit()])) == 2
    assert {name: task.caption for name, task in variants(made).items()} == {"t-dataset": "Figure 1: Anew."}


def test_traces_of_the_original_and_the_audits_faults_go_back_to_the_writer(fresh):
    in_plot = {"columns": 1, "panels": [panel(series("mnist"))]}
    script = [draft("dataset", renames=[]), draft("dataset", plot=in_plot), draft("dataset")]
    script += [audit("The size is wrong."), draft("dataset", caption="Figure 1: Fixed."), audit()]
    requests = run(fresh, script, "--kind", "dataset")
    assert "'MNIST' is still in the paper" in requests[1].last
    assert "'MNIST' is still in the plot" in requests[2].last
    assert "The size is wrong." in requests[4].last
    assert variants(fresh)["t-dataset"].caption == "Figure 1: Fixed."


@pytest.mark.parametrize(
    "script",
    [[Say('{"obstacle": "No good.", "draft": null}')], [draft("claim"), audit("No good.")] * MAX_DRAFTS],
)
def test_a_declined_variant_is_not_stored_nor_paid_for_twice(fresh, script):
    assert len(run(fresh, script, "--kind", "claim")) == len(script)
    assert "No good." in json.loads((fresh / "out/.declined/t-claim.json").read_text())["reason"]
    assert not (fresh / "out/t-claim").exists()
    assert not run(fresh, [], "--kind", "claim")


def test_one_failure_spares_the_rest_and_is_tried_again(fresh):
    with pytest.raises(FaradayError, match="1 of 2 variants failed"):
        run(fresh, lambda request: Refuse("No.") if "another claim" in request.text else writer(request))
    assert list(variants(fresh)) == ["t-dataset"]
    assert len(run(fresh, writer)) == 2


def test_a_wrong_setting_stops_everything(fresh):
    with pytest.raises(FaradayError, match=r"builder\.model"):
        run(fresh, lambda _: Fail(400))
    assert not (fresh / "out/.declined").exists()


def test_a_scanned_page_without_text_is_not_silently_lost(tmp_path, capsys):
    paper = source_paper(tmp_path)
    paper.image("Scan")
    paper.page("400 0 0 400 0 0 cm /Scan Do")
    paper.add(page=2)
    assert not run(tmp_path, [])
    assert "page 3 is a scan without text" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "out", "fault"),
    [
        ((), "set", "kept apart"),
        ((), "copy", "t, which is not a variant"),
        (("--task", "u"), "out", "has no task u"),
        (("--split", "train"), "out", "has no task in train"),
        (("judge.model=x",), "out", "no use for judge.model"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(fresh, words, out, fault):
    shutil.copytree(fresh / "set", fresh / "copy")
    with pytest.raises(FaradayError, match=fault):
        run(fresh, lambda _: pytest.fail("The model was asked."), *words, out=out)
