"""The committed practice tasks: their experiments, and the two sets that are built from them."""

from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
import yaml
from PIL import Image

from faraday.envs.replication.dedup import check_splits
from faraday.envs.replication.practice.experiment import POINTS, Experiment
from faraday.envs.replication.task_set import load_tasks

ROOT = Path(__file__).parents[3] / "replica_tasks"
SOURCES = {path.name: path for path in sorted((ROOT / "sources").iterdir())}
EXPERIMENTS = {name: source / "experiment.py" for name, source in SOURCES.items()} | {
    path.stem: path for path in sorted((ROOT / "experiments").glob("*.py"))
}
REBUILD = "Run scripts/build_practice_tasks.py."

each_source = pytest.mark.parametrize("name", SOURCES)
each_experiment = pytest.mark.parametrize("path", EXPERIMENTS.values(), ids=EXPERIMENTS)


@pytest.fixture(scope="module")
def tasks():
    return {task.id: task for task in load_tasks(ROOT / "practice")}


@pytest.fixture(scope="module")
def twins():
    """The tasks whose claim is false, by the name of their source."""
    return {task.paper_id: task for task in load_tasks(ROOT / "false_claims")}


def read_paper(name):
    return yaml.safe_load((SOURCES[name] / "paper.yaml").read_bytes())


def read_false_claim(name):
    return yaml.safe_load((SOURCES[name] / "false_claim.yaml").read_bytes())


def curves(path, method, seeds, scale=1):
    """One row a seed, from only the code that the practice coder would hand out for this method."""
    experiment = Experiment.read(path)
    functions = {}
    exec(experiment.code_for([method]), functions)
    x = np.array(experiment.figure.x_values(scale))
    rows = np.array([functions[method](np.random.default_rng(seed), x) for seed in seeds], dtype=float)
    assert rows.shape == (len(seeds), len(x))
    return rows


@cache
def final_values(path, method):
    """The mean over the last quarter of the curve, for each of four sets of five seeds."""
    return curves(path, method, range(20))[:, -POINTS // 4 :].reshape(4, -1).mean(axis=1)


def assert_holds_only_its_text(pdf, paper):
    expected = [paper["title"], "Faraday practice paper", "Abstract.", paper["abstract"]]
    for number, (heading, text) in enumerate(paper["sections"].items(), start=1):
        expected += [f"{number}. {heading}", text, paper["caption"] if heading == "Results" else ""]
    with pdfium.PdfDocument(pdf) as document:
        found = [page.get_textpage().get_text_bounded() for page in document]
    # An axis label's words may also be the body's, so only equality shows that labels and ticks are gone.
    assert "".join("".join(found).split()) == "".join("".join(expected).split())


def test_counts_by_split_and_domain(tasks):
    assert Counter((task.split, task.domain) for task in tasks.values()) == {
        ("train", "ml"): 8,
        ("validation", "ml"): 2,
        ("test", "science"): 4,
    }
    assert tasks.keys() == SOURCES.keys(), REBUILD
    assert len({task.paper_id for task in tasks.values()}) == len(tasks)
    assert len(EXPERIMENTS) == 17


@each_experiment
@pytest.mark.parametrize("scale", [0.1, 1])
def test_curves_are_finite_and_follow_the_seed(path, scale):
    figure = Experiment.read(path).figure
    for method in figure.methods:
        first, again, other = rows = curves(path, method, [0, 0, 1], scale)
        assert np.isfinite(rows).all()
        assert not figure.log_y or (rows > 0).all()
        assert np.array_equal(first, again)
        assert not np.array_equal(first, other)


@each_experiment
def test_claim_holds_on_five_seeds(path):
    figure = Experiment.read(path).figure
    assert len(figure.x_values(1)) == POINTS
    by_method_and_set = [final_values(path, method) for method in figure.claim]
    assert (np.diff(by_method_and_set, axis=0) > 0).all()


@each_source
def test_task_matches_its_source(tasks, name):
    task, paper = tasks[name], read_paper(name)
    assert task.experiment.read_bytes() == EXPERIMENTS[name].read_bytes(), REBUILD
    for field in ("caption", "year", "domain", "topic", "split"):
        assert getattr(task, field) == paper[field], REBUILD


@each_source
def test_caption_fits_a_small_prompt(name):
    caption = read_paper(name)["caption"]
    assert caption.startswith("Figure 1: ")
    assert len(caption.split()) <= 22


@each_source
def test_redacted_paper_holds_its_text_and_no_other(tasks, name):
    assert_holds_only_its_text(tasks[name].paper, read_paper(name))


@each_source
def test_figure_is_in_the_gold_plot_and_not_in_the_paper(tasks, name):
    task = tasks[name]
    with Image.open(task.gold_plot) as gold:
        assert (np.ptp(np.array(gold.convert("RGB")), axis=2) > 100).sum() > 1000  # the coloured curves
    with pdfium.PdfDocument(task.paper) as document:
        kinds = {item.type for page in document for item in page.get_objects()}
    assert kinds - {pdfium.raw.FPDF_PAGEOBJ_FORM} == {pdfium.raw.FPDF_PAGEOBJ_TEXT}


def test_each_task_has_one_twin_and_no_note(tasks):
    assert [twin.id for twin in load_tasks(ROOT / "false_claims")] == [f"{name}-b" for name in tasks], REBUILD
    assert not any(task.note.exists() for task in tasks.values())


@each_source
def test_false_claim_clearly_fails_on_five_seeds(name):
    values = np.array([final_values(EXPERIMENTS[name], method) for method in read_false_claim(name)["claim"]])
    assert (values[:-1] > 1.25 * values[1:]).all(axis=1).any()  # one comparison is reversed on every set


@each_source
def test_twin_matches_its_sources(tasks, twins, name):
    task, twin, false_claim = tasks[name], twins[name], read_false_claim(name)
    for field in ("paper_id", "caption", "year", "domain", "topic", "split", "label", "page"):
        assert getattr(twin, field) == getattr(task, field), REBUILD
    assert twin.gold_plot.read_bytes() == task.gold_plot.read_bytes(), REBUILD
    assert twin.note.read_text(encoding="utf-8").strip() == false_claim["note"], REBUILD

    true, false = Experiment.read(EXPERIMENTS[name]), Experiment.read(twin.experiment)
    assert sorted(false.figure.claim) == sorted(true.figure.claim)
    assert false.figure == true.figure.model_copy(update={"claim": false_claim["claim"]}), REBUILD
    assert false.code_for(false.figure.methods) == true.code_for(true.figure.methods), REBUILD


@each_source
def test_twin_paper_holds_its_text_and_nothing_of_the_note(twins, name):
    paper, false_claim = read_paper(name), read_false_claim(name)
    paper["sections"] |= false_claim["sections"]
    paper |= {"title": false_claim["title"], "abstract": false_claim["abstract"]}
    assert_holds_only_its_text(twins[name].paper, paper)
    assert not any(sentence in str(paper) for sentence in false_claim["note"].split(". "))


@each_source
def test_twin_paper_looks_like_the_true_one(tasks, twins, name):
    with pikepdf.open(tasks[name].paper) as true, pikepdf.open(twins[name].paper) as false:
        assert dict(false.docinfo) == dict(true.docinfo) | {"/Title": read_false_claim(name)["title"]}
        assert false.Root.keys() == true.Root.keys()
    with pdfium.PdfDocument(tasks[name].paper) as true, pdfium.PdfDocument(twins[name].paper) as false:
        assert len(false) == len(true)
        assert {item.type for item in false[0].get_objects()} == {item.type for item in true[0].get_objects()}
        length = true[0].get_textpage().count_chars()
        assert false[0].get_textpage().count_chars() == pytest.approx(length, rel=0.05)


def test_both_sets_together_share_nothing_between_splits(tasks, twins):
    check_splits([*tasks.values(), *twins.values()])
