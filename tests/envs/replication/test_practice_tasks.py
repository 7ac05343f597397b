"""The committed practice tasks: their experiments, and the set that is built from them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
import pytest
import yaml
from PIL import Image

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


def read_paper(name):
    return yaml.safe_load((SOURCES[name] / "paper.yaml").read_bytes())


def curves(path, method, seeds, scale=1):
    """One row a seed, from only the code that the practice coder would hand out for this method."""
    experiment = Experiment.read(path)
    functions = {}
    exec(experiment.code_for([method]), functions)
    x = np.array(experiment.figure.x_values(scale))
    rows = np.array([functions[method](np.random.default_rng(seed), x) for seed in seeds], dtype=float)
    assert rows.shape == (len(seeds), len(x))
    return rows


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
    ends = [curves(path, method, range(20))[:, -POINTS // 4 :] for method in figure.claim]
    by_method_and_set = np.reshape(ends, (len(figure.claim), 4, -1)).mean(axis=2)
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
    paper = read_paper(name)
    expected = [paper["title"], "Faraday practice paper", "Abstract.", paper["abstract"]]
    for number, (heading, text) in enumerate(paper["sections"].items(), start=1):
        expected += [f"{number}. {heading}", text, paper["caption"] if heading == "Results" else ""]
    with pdfium.PdfDocument(tasks[name].paper) as document:
        found = [page.get_textpage().get_text_bounded() for page in document]
    # An axis label's words may also be the body's, so only equality shows that labels and ticks are gone.
    assert "".join("".join(found).split()) == "".join("".join(expected).split())


@each_source
def test_figure_is_in_the_gold_plot_and_not_in_the_paper(tasks, name):
    task = tasks[name]
    with Image.open(task.gold_plot) as gold:
        assert (np.ptp(np.array(gold.convert("RGB")), axis=2) > 100).sum() > 1000  # the coloured curves
    with pdfium.PdfDocument(task.paper) as document:
        kinds = {item.type for page in document for item in page.get_objects()}
    assert kinds - {pdfium.raw.FPDF_PAGEOBJ_FORM} == {pdfium.raw.FPDF_PAGEOBJ_TEXT}
