"""The report of an evaluation or a comparison: report.html, results.csv, tables and plots."""

import json
from collections.abc import Sequence
from pathlib import Path

from faraday.analysis.audit import MARGIN, Audit
from faraday.analysis.candidates import Candidate, pool
from faraday.analysis.report.contents import Contents
from faraday.analysis.report.latex import latex
from faraday.analysis.report.spreadsheet import HEADER_STARTS, spreadsheet
from faraday.analysis.report.summary import summary_json, summary_text
from faraday.analysis.report.tables import TABLES
from faraday.store.evaluation import Evaluation, EvaluationFolder
from faraday.store.files import write_atomically
from faraday.store.ownership import discard, file_start


def publish(folder: EvaluationFolder, evaluation: Evaluation) -> str:
    """Writes the report and results.json, and returns the table to print."""
    contents = _contents(pool([evaluation]), None)
    try:
        for file in foreign_files(folder.path):
            discard(file)
        _write(folder.path, contents)
    finally:  # last, since it marks the folder finished, and even if a plot failed
        record = evaluation.model_dump(mode="json")
        record = {"format": record["format"], "summary": summary_json(contents)} | record
        write_atomically(folder.results, json.dumps(record, indent=1) + "\n")
    return summary_text(contents)


def write_report(folder: Path, candidates: Sequence[Candidate], audit: Audit | None = None) -> Path:
    """Writes results.csv, report.html, tables/*.tex and plots/*.pdf, and returns the page's path.

    `audit` is of these candidates, and only a lone one can do without.
    """
    return _write(folder, _contents(candidates, audit))


def foreign_files(folder: Path) -> list[Path]:
    """The files that a report would replace or delete, and that aren't part of an earlier report."""
    from faraday.analysis.report.plots import PLOTS

    def has(name: str, mark: str) -> bool:
        return mark.encode() in file_start(folder / name, -1)

    page = file_start(folder / "report.html", -1)
    is_report = b'<p class="kind">Faraday ' in page
    is_own = {
        "report.html": True,
        "results.csv": any(has("results.csv", start) for start in HEADER_STARTS),
        **{f"tables/{name}.tex": has(f"tables/{name}.tex", rf"}}\label{{tab:{name}}}") for name in TABLES},
        **{f"plots/{name}.pdf": f'<figure id="plot-{name}">'.encode() in page for name in PLOTS},
    }
    return [folder / n for n in is_own if (folder / n).exists() and not (is_report and is_own[n])]


def _contents(candidates: Sequence[Candidate], audit: Audit | None) -> Contents:
    if audit is None:
        (lone,) = candidates
        audit = Audit(lone.name, lone.name, MARGIN, [])
    return Contents(candidates, audit)


def _write(folder: Path, contents: Contents) -> Path:
    from faraday.analysis.report.page import page
    from faraday.analysis.report.plots import (
        PLOTS,
        draw,  # matplotlib is slow to import
    )

    if contents.evaluations:  # or else the scores came from a CSV file, which may be this one
        write_atomically(folder / "results.csv", spreadsheet(contents.candidates))
    tables = {name: table for name, build in TABLES.items() if (table := build(contents)) and table.rows}
    plots = {name: plot for name, build in PLOTS.items() if (plot := draw(build, contents))}
    for name in TABLES:
        _replace(folder / "tables" / f"{name}.tex", latex(name, tables[name]) if name in tables else None)
    for name in PLOTS:
        _replace(folder / "plots" / f"{name}.pdf", plots[name].pdf if name in plots else None)
    write_atomically(folder / "report.html", page(contents, tables, plots))
    return folder / "report.html"


def _replace(path: Path, content: str | bytes | None) -> None:
    """An earlier report's file must not pass for this one's."""
    if content is None:
        path.unlink(missing_ok=True)
    else:
        write_atomically(path, content)
