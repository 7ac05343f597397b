"""The work on one PDF. These functions run in a process of their own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from faraday.envs.replication.dedup import shows_title
from faraday.envs.replication.paper import page_text, read_paper, render
from faraday.errors import FaradayError
from faraday.store.task import sketch
from faraday.taskgen.box import Figure
from faraday.taskgen.build.source import ListedFigure
from faraday.taskgen.build.state import Finding
from faraday.taskgen.cut import TaskCutter, default_task_id
from faraday.taskgen.figures import find_figures, scanned_pages
from faraday.taskgen.figures.doubts import figures_referred_to
from faraday.taskgen.figures.laboratory import with_laboratory_flaws
from faraday.taskgen.figures.panels import panel_of

BY_HAND = "`faraday tasks add` cuts a figure by its box."
KINDS = {"diagram": "a diagram", "photo_or_sample": "a photo or sample", "other": "not a results plot"}


@dataclass(frozen=True)
class Survey:
    figures: list[Figure]
    scanned_pages: list[int]
    sketch: list[int]
    title_unchecked: bool
    referred_to: int  # figures, by its text


def survey(pdf: Path, title: str | None) -> Survey:
    """Find a PDF's figures, and check that it has the expected title."""
    paper = read_paper(pdf)
    with pdfium.PdfDocument(paper) as document:
        pages = [page_text(page) for page in document]
    legible = sum(map(str.isalpha, pages[0])) >= 50
    if title and legible and not shows_title(pages[0], title):
        opening = " ".join(pages[0].split())[:80]
        raise FaradayError(
            f"Its first page doesn't show the title {title!r}, and begins {opening!r}. Fix the list's row."
        )
    text, is_unchecked = "\n".join(pages), bool(title) and not legible
    figures = with_laboratory_flaws(find_figures(paper), text)
    return Survey(figures, scanned_pages(paper), sketch(text), is_unchecked, figures_referred_to(text))


def name_figures(paper_id: str, kept: list[Figure], rejected: list[tuple[Figure, str]]) -> list[Finding]:
    """Give each figure a task id, in the paper's order. A label that a supplement repeats gets a suffix."""
    findings, seen = [], Counter[str]()
    figures = [*((figure, "") for figure in kept), *rejected]
    for figure, reason in sorted(figures, key=lambda pair: pair[0].page):
        seen[name := default_task_id(paper_id, figure.label)] += 1
        name = name if seen[name] == 1 else f"{name[:115]}_{seen[name]}"
        findings.append(Finding(id=name, figure=figure, cause="model" if reason else None, reason=reason))
    return findings


def choose_figures(pdf: Path, findings: list[Finding], listed: Sequence[ListedFigure]) -> list[Finding]:
    """Leave out all but these figures and panels. Raises if one of them can't be found."""
    by_number = {_number(finding.figure.label): finding for finding in reversed(findings)}
    chosen = {}
    for wanted in listed:
        number = _number(wanted.number)
        if finding := by_number.get(number):
            name, figure = finding.id, finding.figure
        elif number[-1:].isalpha() and (finding := by_number.get(number[:-1])):
            try:
                name, figure = finding.id + number[-1], panel_of(read_paper(pdf), finding.figure, number[-1])
            except FaradayError as error:
                raise FaradayError(
                    f"Can't take a panel of {finding.figure.label}: {error}. {BY_HAND}"
                ) from None
        else:
            raise FaradayError(f"{pdf} has no figure {wanted.number}. {found_figures(findings)}")
        needs_data = wanted.needs_data or figure.needs_data
        figure = replace(figure, kind="results_plot", flaw="", checked_by=wanted.by, needs_data=needs_data)
        chosen[name] = finding.model_copy(update={"id": name, "figure": figure})
    others = (finding for finding in findings if finding.id not in chosen)
    left_out = (Finding(id=f.id, figure=f.figure, cause="unlisted", reason="not in the list") for f in others)
    return [*chosen.values(), *left_out]


def found_figures(findings: list[Finding]) -> str:
    rows = (f"  page {f.figure.page:<4}{shorten(f.figure.caption, 90, placeholder='…')}\n" for f in findings)
    return f"These were found:\n{''.join(rows)}{BY_HAND}"


def _number(label: str) -> str:
    return re.sub(
        r"^fig(ure)?(s\b)?\.?|(?<!\d)\s+|\s+(?![\d\s])|[()]|(?<=[a-z])\.|\.0$", "", label.strip().lower()
    )


def cut_figures(
    pdf: Path, findings: list[Finding], into: Path, all_figures: bool = True, appendix: bool = True
) -> list[Finding]:
    """Write a folder for each figure: a task's files, or only the picture of one that is left out."""
    paper = read_paper(pdf)
    cutter, done = TaskCutter(paper), []
    # A manuscript may put all of its figures after the references.
    appendix = appendix or all(finding.figure.in_appendix for finding in findings)
    for finding in findings:
        figure, files = finding.figure, {}
        if finding.cause not in ("model", "unlisted"):
            finding = Finding(id=finding.id, figure=figure)
            if not all_figures and figure.kind != "results_plot":
                finding.cause, finding.reason = "kind", KINDS[figure.kind]
            elif not all_figures and figure.flaw:
                finding.cause, finding.reason = "flaw", figure.flaw
            elif figure.in_appendix and not appendix:
                finding.cause, finding.reason = "appendix", "in an appendix"
            else:
                try:
                    files = cutter.cut(figure.page, figure.box, figure.caption)
                except FaradayError as error:
                    finding.cause, finding.reason = "redaction", str(error)
        (folder := into / finding.id).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        if not files:
            _save_picture(paper, figure, folder / "gold.png")
        done.append(finding)
    return done


def _save_picture(paper: bytes, figure: Figure, path: Path) -> None:
    with pdfium.PdfDocument(paper) as document:
        page = document[figure.page - 1]
        box = figure.box if figure.box.area >= 100 else None  # the page, if there is no box to speak of
        render(page, min(2, 1600 / max(page.get_size())), box).save(path)
