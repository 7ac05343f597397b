"""Build a task set from labelled papers with no model, and audit what was found, kept, leaked and lost.

The folder holds PDFs and `figures.json`, which maps each file's stem to its figures: page, label and kind.
The audit shares no code with the finder or with the check that a build runs. Exits with 1 on a missed target.
"""

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium  # type: ignore[import-untyped]

from faraday.taskgen.box import Box, Figure, display_matrix
from faraday.taskgen.build.state import Finding, State

PR_SET_CHILD_SUBREAPER = 36
SCALE = 2  # pixels a point
HALO = 10  # points around a box in which a piece of its figure is looked for
WORD = re.compile(r"[A-Za-z]{2,}")


@dataclass(frozen=True)
class Row:
    """A line of text as PDFium breaks it."""

    text: str
    box: Box
    size: float
    first_letter: Box


class Page:
    """A page in the coordinates that it is displayed in."""

    def __init__(self, document: pdfium.PdfDocument, number: int) -> None:
        self._page = document[number - 1]
        self._to_display = display_matrix(Box(*self._page.get_bbox()), self._page.get_rotation()).shorthand
        self._text = self._page.get_textpage()
        self.grey = np.asarray(self._page.render(SCALE, draw_annots=False).to_pil().convert("L"), dtype=int)
        self.rows = list(self._rows())

    def _shown(self, box: tuple[float, ...]) -> Box:
        a, b, c, d, e, f = self._to_display
        return Box.around((a * x + c * y + e, b * x + d * y + f) for x, y in (box[:2], box[2:]))

    def _rows(self) -> Iterator[Row]:
        self.letters: list[tuple[str, Box]] = []
        self._places: list[int] = []
        count = self._text.count_chars()
        text = "".join(chr(pdfium.raw.FPDFText_GetUnicode(self._text, index)) for index in range(count))
        for line in re.finditer(r"\S[^\r\n\x02]*", text):
            places = [index for index in range(*line.span()) if not text[index].isspace()]
            boxes = [self._shown(self._text.get_charbox(index)) for index in places]
            self.letters += [(text[index], box) for index, box in zip(places, boxes, strict=True)]
            self._places += places
            hull = Box.around(corner for box in boxes for corner in (box[:2], box[2:]))
            yield Row(line[0], hull, statistics.median(box.y1 - box.y0 for box in boxes), boxes[0])

    def embedded_letters(self) -> set[tuple[str, Box]]:
        """Those of included graphics, which are not the page's own text."""

        def address(handle: ctypes.c_void_p) -> int | None:
            return ctypes.cast(handle, ctypes.c_void_p).value

        embedded = {address(item.raw) for item in self._page.get_objects(max_depth=15) if item.level}
        return {
            letter
            for index, letter in zip(self._places, self.letters, strict=True)
            if address(pdfium.raw.FPDFText_GetTextObject(self._text, index)) in embedded
        }

    def graphics(self) -> Iterator[Box]:
        for item in self._page.get_objects(max_depth=15):
            if item.type not in (pdfium.raw.FPDF_PAGEOBJ_TEXT, pdfium.raw.FPDF_PAGEOBJ_FORM):
                box, form = item.get_bounds(), item.container
                while form is not None:
                    box, form = form.get_matrix().on_rect(*box), form.container
                yield self._shown(box)


def window(box: Box) -> tuple[slice, slice]:
    x0, y0, x1, y1 = (max(0, round(SCALE * edge)) for edge in box)
    return slice(y0, y1), slice(x0, x1)


def texts(document: pdfium.PdfDocument) -> list[str]:
    return [page.get_textpage().get_text_range() for page in document]


def leaks(after: Page, figure: Figure, neighbours: list[Box]) -> Iterator[str]:
    inside = figure.box.grown(-2)
    if np.ptp(after.grey[window(inside)]) > 8:
        yield "the box is not blank"
    if letters := "".join(letter for letter, box in after.letters if box.centre.within(inside)):
        yield f"text is left in the box: {letters[:40]!r}"
    if count := sum(box.within(figure.box) for box in after.graphics()):
        yield f"{count} paths or images are left in the box"

    # Near a box that is large enough there is only prose, a caption, a rule or another figure.
    ink = after.grey < 200
    ink[ink.mean(axis=1) > 0.3] = False
    caption = set(WORD.findall(figure.caption))
    for row in after.rows:
        words = WORD.findall(row.text)
        opens = re.match(r"(?i)fig|table", row.text)
        if (
            opens
            or len(words) >= 4
            or (words and row.text.endswith("."))
            or (words and set(words) <= caption)
        ):
            ink[window(row.box.grown(2))] = False
    for box in neighbours:
        ink[window(box)] = False
    if (area := ink[window(figure.box.grown(HALO))].sum() / SCALE**2) > 3:
        yield f"{area:.0f} square points of ink lie just outside the box"


def losses(before: Page, after: Page, figure: Figure, plain_pages: list[str]) -> Iterator[str]:
    """`plain_pages` are the texts of the paper's pages that have no figure."""

    def outside(page: Page) -> Counter[tuple[str, Box]]:
        return Counter(pair for pair in page.letters if not pair[1].centre.within(figure.box))

    gone, come = outside(before) - outside(after), outside(after) - outside(before)
    # Writing the page again may move a letter by a rounding error.
    missing = [(a, box) for a, box in gone if not any(box.within(other.grown(0.3)) for _, other in come)]
    changed = np.abs(before.grey - after.grey) > 96
    changed[window(figure.box.grown(1))] = False
    # What an included graphic's crop hides, such as the notebook that drew it, belongs to the figure.
    embedded = before.embedded_letters() if missing else set()
    if lost := [a for a, box in missing if (a, box) not in embedded or changed[window(box)].any()]:
        yield f"text outside the box is gone: {''.join(lost)[:40]!r}"
    if changed.sum() > 20:
        yield f"{changed.sum()} pixels outside the box changed"
    prose = [r for r in before.rows if len(WORD.findall(r.text)) >= 6 and not r.box.centre.within(figure.box)]
    tabled = any(re.match(r"(?i)table ?\d+[.:]", r.text) for r in before.rows)
    for row in before.rows:
        # PDFium may join a line outside the box to text inside it, or to a stamp in the margin.
        is_inside = row.box.centre.within(figure.box) and row.first_letter.centre.within(figure.box)
        if is_inside and (what := swallowed(row, prose, tabled, plain_pages)):
            yield f"the box takes in {what}: {row.text[:60]!r}"


def swallowed(row: Row, prose: list[Row], tabled: bool, plain_pages: list[str]) -> str | None:
    aligned = [r for r in prose if abs(r.box.x0 - row.box.x0) < 2 and abs(r.size - row.size) < 0.15 * r.size]
    sub_caption = re.search(r"\([a-z]\)", row.text)
    if len(WORD.findall(row.text)) >= 6 and len(aligned) >= 2 and not sub_caption:
        return "a line of prose"
    if re.match(r"(?i)(table|fig\.?|figure) ?\d+[.:]", row.text):
        return "a caption"
    if len(row.text) > 12 and sum(row.text in text.splitlines() for text in plain_pages) >= 2:
        return "a running head"
    # Ticks are round and evenly spaced, and a table's numbers aren't.
    numbers = [
        float(number) for number in re.findall(r"\d+\.\d{2,}\b", row.text) if len(number.strip("0.")) > 2
    ]
    steps = {round(abs(b - a), 6) for a, b in pairwise(numbers)}
    return "a row of a table" if tabled and (len(numbers) == 2 or len(steps) > 1) else None


def audit(source: Path, findings: list[Finding], root: Path) -> Iterator[tuple[str, str, str]]:
    """The task, "leak" or "lost", and what is wrong."""
    with pdfium.PdfDocument(source) as original:
        pages, figures = texts(original), [finding.figure for finding in findings]
        plain = [text for number, text in enumerate(pages, 1) if all(f.page != number for f in figures)]
        for finding in findings:
            if finding.cause or finding.figure.kind != "results_plot":
                continue
            figure = finding.figure
            with pdfium.PdfDocument(root / finding.id / "paper.pdf") as redacted:
                before, after = Page(original, figure.page), Page(redacted, figure.page)
                neighbours = [other.box for other in figures if other.page == figure.page]
                yield from ((finding.id, "leak", what) for what in leaks(after, figure, neighbours))
                yield from ((finding.id, "lost", what) for what in losses(before, after, figure, plain))
                for number, (old, new) in enumerate(zip(pages, texts(redacted), strict=True), 1):
                    if number != figure.page and old != new:
                        yield finding.id, "lost", f"the text of page {number} changed"


def audited(source: Path, findings: list[Finding], root: Path) -> list[tuple[str, str, str]]:
    return list(audit(source, findings, root))


def key(paper: str, page: int, label: str) -> tuple[str, int, str]:
    return paper, page, re.sub(r"(?i)fig(ure)?\.?| ", "", label)


def build(papers: Path, root: Path, all_figures: bool) -> tuple[float, float]:
    """CPU and wall seconds."""
    # The workers' fork server outlives the command, and its time counts only if we inherit it and wait.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    before = os.times()
    start = time.monotonic()
    command = [sys.executable, "-m", "faraday", "tasks", "build", papers, "--out", root]
    subprocess.run(command + ["--all-figures"] * all_figures, check=False)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), time.monotonic() - start


def measure(papers: Path, root: Path, all_figures: bool) -> bool:
    labels = json.loads((papers / "figures.json").read_text())
    cpu, wall = (seconds / len(labels) for seconds in build(papers, root, all_figures))
    read = {paper: entry.reading.findings for paper, entry in State.read(root).papers.items()}
    found = {key(paper, f.figure.page, f.figure.label): f for paper in read for f in read[paper]}
    kinds = {key(paper, f["page"], f["label"]): f["kind"] for paper in labels for f in labels[paper]}
    plots = {name for name, kind in kinds.items() if kind == "results_plot"}
    others, kept = (
        kinds.keys() - plots,
        {name for name, f in found.items() if not f.cause and f.figure.kind == "results_plot"},
    )
    with ProcessPoolExecutor() as pool:
        audits = [pool.submit(audited, papers / f"{paper}.pdf", read[paper], root) for paper in read]
        faults = [fault for future in audits for fault in future.result()]

    for name in sorted((plots ^ kept) | (kinds.keys() ^ found.keys())):
        fate = (found[name].reason or found[name].figure.kind) if name in found else "not found"
        print("{}, page {}, figure {}".format(*name), f"({kinds.get(name, 'not labelled')}): {fate}")
    for fault in faults:
        print(*fault, sep=": ")
    leaky, lossy = (len({task for task, sort, _ in faults if sort == which}) for which in ("leak", "lost"))
    shares = [
        ("Numbered figures found", len(kinds.keys() & found.keys()), len(kinds), 0.97),
        ("Results plots kept", len(plots & kept), len(plots), 0.95),
        ("Plots among those kept", len(plots & kept), len(kept), 0.9),
        ("Other figures rejected", len(others & found.keys() - kept), len(others), 2 / 3),
    ]
    rows = [(name, f"{n} of {of}", f"{least:.0%}", n >= least * of) for name, n, of, least in shares] + [
        ("Tasks with a leak", f"{leaky} of {len(kept)}", "0", not leaky),
        ("Tasks that lost text", f"{lossy} of {len(kept)}", "0", not lossy),
        ("CPU seconds a paper", f"{cpu:.2f}", "under 3", cpu < 3),
        ("Wall seconds a paper", f"{wall:.2f}", "under 3", wall < 3),
    ]
    print(f"\n{'':24}{'measured':12}target")
    for name, value, target, met in rows:
        print(f"{name:24}{value:12}{target:9}{'' if met else 'MISSED'}".rstrip())
    return all(met for *_, met in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papers", type=Path, help="a folder with PDFs and figures.json")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the set")
    parser.add_argument("--all-figures", action="store_true", help="cut laboratory results too")
    args = parser.parse_args()
    if not (args.papers / "figures.json").is_file():
        parser.error(f"{args.papers} has no figures.json")
    if args.out and args.out.exists():
        parser.error(f"{args.out} exists, and a second build would do no work")
    with tempfile.TemporaryDirectory() as scratch:
        return not measure(args.papers, args.out or Path(scratch) / "set", args.all_figures)


if __name__ == "__main__":
    sys.exit(main())
