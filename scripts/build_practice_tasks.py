"""Rebuild replica_tasks/practice and replica_tasks/false_claims from replica_tasks/sources.

    python scripts/build_practice_tasks.py [--only false_claims]

Each source's experiment is run and plotted, its paper is typeset around the plot, and the task is cut from
that PDF exactly as it would be from a published one. Each practice task has a twin in false_claims, with the
same experiment and gold plot, whose paper claims a result that the experiment refutes.
"""

import argparse
import io
import json
import re
import runpy
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal
from xml.sax.saxutils import escape

import matplotlib as mpl
import matplotlib.figure
import numpy as np
import pikepdf
import yaml
from pydantic import BaseModel, ConfigDict
from reportlab.lib.enums import TA_CENTER, TA_JUSTIFY
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, KeepTogether, Paragraph, SimpleDocTemplate, Spacer

from faraday.envs.replication.practice.experiment import Experiment
from faraday.envs.replication.task import FigureTask
from faraday.store.task import Split
from faraday.taskgen.cut import add_task

TASKS = Path(__file__).resolve().parents[1] / "replica_tasks"
SEEDS = range(20)
PLOT_WIDTH, PLOT_HEIGHT = 310, 190  # PDF points
LINES = [("#0072b2", "-"), ("#d55e00", "--"), ("#009e73", "-.")]  # distinct without colour, too
PLOT_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}

# The standard PDF fonts need no embedding, which keeps the committed papers small.
BODY = ParagraphStyle("body", fontName="Times-Roman", fontSize=10, leading=12, alignment=TA_JUSTIFY)
TITLE = ParagraphStyle("title", BODY, fontName="Times-Bold", fontSize=16, leading=20, alignment=TA_CENTER)
BYLINE = ParagraphStyle("byline", BODY, alignment=TA_CENTER, spaceBefore=5, spaceAfter=12)
INSET = ParagraphStyle("inset", BODY, fontSize=9, leading=11, leftIndent=30, rightIndent=30)
HEADING = ParagraphStyle(
    "heading", BODY, fontName="Times-Bold", fontSize=11, spaceBefore=9, spaceAfter=3, keepWithNext=True
)


class Paper(BaseModel):
    """A source's `paper.yaml`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str
    year: int
    domain: str
    topic: str
    split: Split
    caption: str
    abstract: str
    sections: dict[str, str]  # heading to text


class FalseClaim(BaseModel):
    """A source's `false_claim.yaml`: what its twin has in place of the true paper's claim and texts."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    claim: list[str]  # replaces FIGURE["claim"]
    title: str
    abstract: str
    sections: dict[Literal["Introduction", "Results", "Limitations"], str]
    note: str  # tells the judge what is true

    def rewrite_paper(self, paper: Paper) -> Paper:
        sections = paper.sections | self.sections
        return paper.model_copy(update={"title": self.title, "abstract": self.abstract, "sections": sections})

    def rewrite_experiment(self, code: str) -> str:
        code, count = re.subn(r'(?<="claim": )\[.*?\]', json.dumps(self.claim), code)
        if count != 1:
            raise ValueError(f'An experiment must have "claim": [...] once, on one line. Found {count}.')
        return code


class PlotSlot(Flowable):
    """Room for the plot. It notes where the layout puts it."""

    def __init__(self) -> None:
        super().__init__()
        self.width, self.height, self.hAlign = PLOT_WIDTH, PLOT_HEIGHT, "CENTER"

    def draw(self) -> None:
        left, bottom = self.canv.absolutePosition(0, 0)
        left, top = round(left), round(A4[1] - bottom - self.height)
        self.page: int = self.canv.getPageNumber()
        self.bbox = (left, top, left + self.width, top + self.height)


@mpl.rc_context(PLOT_STYLE)
def plot(experiment: Path) -> bytes:
    """Each method's mean over the seeds, in a band that holds four fifths of them, as a vector PDF."""
    figure = Experiment.read(experiment).figure
    functions = runpy.run_path(str(experiment))
    x = np.array(figure.x_values(scale=1))
    canvas = matplotlib.figure.Figure(figsize=(PLOT_WIDTH / 72, PLOT_HEIGHT / 72), layout="constrained")
    axes = canvas.subplots()
    for index, (method, label) in enumerate(figure.methods.items()):
        colour, dashes = LINES[index]
        curves = np.array([functions[method](np.random.default_rng(seed), x) for seed in SEEDS])
        axes.fill_between(x, *np.quantile(curves, [0.1, 0.9], axis=0), color=colour, alpha=0.15, linewidth=0)
        axes.plot(x, curves.mean(axis=0), color=colour, linestyle=dashes, label=label)
    axes.set(xlabel=figure.x_label, ylabel=figure.y_label, yscale="log" if figure.log_y else "linear")
    axes.legend()
    pdf = io.BytesIO()
    canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def typeset(paper: Paper, plot_pdf: bytes, out: Path) -> PlotSlot:
    slot = PlotSlot()
    story: list[Flowable] = [
        Paragraph(escape(paper.title), TITLE),
        Paragraph("Faraday practice paper", BYLINE),
        Paragraph(f"<b>Abstract.</b> {escape(paper.abstract)}", INSET),
    ]
    for number, (heading, text) in enumerate(paper.sections.items(), start=1):
        story += [Paragraph(f"{number}. {escape(heading)}", HEADING), Paragraph(escape(text), BODY)]
        if heading == "Results":
            caption = Paragraph(escape(paper.caption), ParagraphStyle("caption", INSET, alignment=TA_CENTER))
            story.append(KeepTogether([Spacer(0, 10), slot, Spacer(0, 6), caption]))
    text_pdf = io.BytesIO()
    SimpleDocTemplate(
        text_pdf, pagesize=A4, topMargin=54, bottomMargin=54, title=paper.title, author="", invariant=True
    ).build(story)
    with pikepdf.open(text_pdf) as document, pikepdf.open(io.BytesIO(plot_pdf)) as drawing:
        left, top, right, bottom = slot.bbox
        area = pikepdf.Rectangle(left, A4[1] - bottom, right, A4[1] - top)
        document.pages[slot.page - 1].add_overlay(drawing.pages[0], area)
        document.save(out, deterministic_id=True)
    return slot


def read_paper(source: Path) -> Paper:
    return Paper.model_validate(yaml.safe_load((source / "paper.yaml").read_bytes()))


def add_paper(paper: Paper, experiment: Path, out: Path, *, task_id: str, paper_id: str) -> FigureTask:
    """Typeset the paper around its experiment's plot, and cut that figure as a task of the set in `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        pdf = Path(scratch) / "paper.pdf"
        slot = typeset(paper, plot(experiment), pdf)
        return add_task(
            pdf,
            out,
            page=slot.page,
            bbox=slot.bbox,
            caption=paper.caption,
            label="Figure 1",
            task_id=task_id,
            paper_id=paper_id,
            year=paper.year,
            domain=paper.domain,
            topic=paper.topic,
            split=paper.split,
            experiment=experiment,
        )


def add_practice_task(source: Path, out: Path) -> FigureTask:
    paper = read_paper(source)
    return add_paper(paper, source / "experiment.py", out, task_id=source.name, paper_id=source.name)


def add_twin(source: Path, out: Path) -> FigureTask:
    false_claim = FalseClaim.model_validate(yaml.safe_load((source / "false_claim.yaml").read_bytes()))
    paper = false_claim.rewrite_paper(read_paper(source))
    with tempfile.TemporaryDirectory() as scratch:
        experiment = Path(scratch) / "experiment.py"
        code = false_claim.rewrite_experiment((source / "experiment.py").read_text(encoding="utf-8"))
        experiment.write_text(code, encoding="utf-8")
        twin = add_paper(paper, experiment, out, task_id=f"{source.name}-b", paper_id=source.name)
    twin.note.write_text(f"{false_claim.note}\n", encoding="utf-8")
    # A plot's pixels vary with its place on the page, and a PDF's metadata with the version that cut it.
    original = TASKS / "practice" / source.name
    shutil.copyfile(original / "gold.png", twin.gold_plot)
    copy_metadata(original / "paper.pdf", twin.paper)
    return twin


def copy_metadata(original: Path, twin: Path) -> None:
    """Give the twin's PDF all of the original's metadata but the title, so that it can't tell them apart."""
    with pikepdf.open(original) as source, pikepdf.open(twin, allow_overwriting_input=True) as target:
        for key, value in source.docinfo.items():
            if key != "/Title":
                target.docinfo[key] = value
        if "/PageMode" in source.Root:
            target.Root.PageMode = source.Root.PageMode
        target.save(deterministic_id=True)


def build_set(name: str, add: Callable[[Path, Path], FigureTask]) -> None:
    # The old set stays until the new one is complete.
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch) / name
        for description in sorted(TASKS.glob("sources/*/paper.yaml")):
            task = add(description.parent, built)
            print(f"{task.split:<10} {task.year} {task.id}")
        for file in (".lock", ".gitignore"):  # only writers need them, and they would be committed
            (built / file).unlink()
        if (TASKS / name).exists():
            shutil.rmtree(TASKS / name)
        shutil.move(built, TASKS / name)


def main() -> None:
    sets = {"practice": add_practice_task, "false_claims": add_twin}  # a twin copies from its practice task
    parser = argparse.ArgumentParser(description="Rebuild the shipped task sets from replica_tasks/sources.")
    parser.add_argument("--only", choices=sets, help="rebuild this set and leave the other as it is")
    only = parser.parse_args().only
    for name in [only] if only else sets:
        build_set(name, sets[name])


if __name__ == "__main__":
    main()
