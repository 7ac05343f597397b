"""Rebuild replica_tasks/practice from replica_tasks/sources.

Each source's experiment is run and plotted, its paper is typeset around the plot, and the task is cut from
that PDF exactly as it would be from a published one.
"""

import io
import runpy
import shutil
import tempfile
from pathlib import Path
from typing import Any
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


def main() -> None:
    # The old set stays until the new one is complete.
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch) / "practice"
        for description in sorted(TASKS.glob("sources/*/paper.yaml")):
            source = description.parent
            paper = Paper.model_validate(yaml.safe_load(description.read_bytes()))
            pdf = Path(scratch) / f"{source.name}.pdf"
            slot = typeset(paper, plot(source / "experiment.py"), pdf)
            task = add_task(
                pdf,
                built,
                page=slot.page,
                bbox=slot.bbox,
                caption=paper.caption,
                label="Figure 1",
                task_id=source.name,
                year=paper.year,
                domain=paper.domain,
                topic=paper.topic,
                split=paper.split,
                experiment=source / "experiment.py",
            )
            print(f"{task.split:<10} {task.year} {task.id}")
        (built / ".lock").unlink()  # only writers need it, and it would be committed
        if (TASKS / "practice").exists():
            shutil.rmtree(TASKS / "practice")
        shutil.move(built, TASKS / "practice")


if __name__ == "__main__":
    main()
