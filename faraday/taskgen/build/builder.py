"""Builds a task set: papers are read concurrently, and enter the set in the order given."""

import asyncio
import hashlib
import shlex
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from filelock import FileLock, Timeout

from faraday.envs.replication.paper import MAX_BYTES
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import listed_tasks
from faraday.errors import FaradayError
from faraday.store.files import file_digest, write_atomically
from faraday.store.task import Split, content_hash
from faraday.taskgen.box import Figure
from faraday.taskgen.build.cutting import cut_figures, name_figures, survey
from faraday.taskgen.build.download import Downloader
from faraday.taskgen.build.isolation import isolated
from faraday.taskgen.build.source import Source
from faraday.taskgen.build.state import FOLDER, Reading, SplitRule, State
from faraday.taskgen.build.writer import DuplicatePaper, TaskSetWriter
from faraday.taskgen.figures.doubts import cut_captions, not_found

_KEY_DIGITS = 24  # in the name of a folder of cuts

_CAUSES = {"model": "turned down by the model", "redaction": "not cleanly removable"}


@dataclass(frozen=True)
class Model:
    name: str
    refine: Callable[[bytes, list[Figure]], Awaitable[tuple[list[Figure], list[tuple[Figure, str]]]]]


@dataclass(frozen=True)
class Options:
    rule: SplitRule
    jobs: int
    timeout: float  # seconds, to find one paper's figures and again to cut them
    all_figures: bool = False
    model: Model | None = None
    appendix: bool | None = None  # None keeps to a paper's last build, and takes a new paper's appendix


@dataclass
class Report:
    """What became of each paper, by its id."""

    built: dict[str, Reading] = field(default_factory=dict)
    unchanged: dict[str, Reading] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


async def build(
    sources: list[Source],
    root: Path,
    options: Options,
    note: Callable[[str], None],
    advance: Callable[[], None],
) -> Report:
    """Add these papers' tasks to the set at `root`. `advance` is called as each paper has been read."""
    with _claimed(root):
        listed_tasks(root)  # a damaged index would fail every paper, after all the work
        return await _Build(root, options, note).run(sources, advance)


@contextmanager
def _claimed(root: Path) -> Iterator[None]:
    try:
        (root / FOLDER).mkdir(parents=True, exist_ok=True)
        with FileLock(root / FOLDER / "lock", timeout=0):
            yield
    except Timeout:
        raise FaradayError(f"Another build is writing to {root}. Wait for it to end.") from None
    except OSError as error:
        raise FaradayError(f"Can't build in {root}: {error}. What was finished is kept.") from None


class _Build:
    def __init__(self, root: Path, options: Options, note: Callable[[str], None]) -> None:
        self._options, self._note = options, note
        self._state = State.read(root)
        self._state.rule = options.rule
        self._state.write(root)
        self._writer, self._downloader = TaskSetWriter(root, self._state, note), Downloader(note)
        self._staging = root / FOLDER / "cuts"
        self._cores = asyncio.Semaphore(options.jobs)
        self._open_papers = asyncio.Semaphore(2 * options.jobs)

    async def run(self, sources: list[Source], advance: Callable[[], None]) -> Report:
        report = Report()
        readings = [asyncio.create_task(self._read(source)) for source in sources]
        for future in readings:
            future.add_done_callback(lambda done: None if done.cancelled() else advance())
        try:
            for source, future in zip(sources, readings, strict=True):
                try:
                    pdf, reading, cuts = await future
                    # Nothing is awaited from here on, so Ctrl-C finds a paper either in or out.
                    try:
                        self._writer.put(source, pdf, reading, cuts)
                    finally:
                        if cuts:
                            shutil.rmtree(cuts)
                    (report.built if cuts else report.unchanged)[source.id] = reading
                except DuplicatePaper as duplicate:
                    self._note(f"{source.id} is skipped, as a copy of {duplicate}.")
                except FaradayError as error:
                    report.failed[source.id] = str(error)
        finally:
            for future in readings:
                future.cancel()
            await asyncio.gather(*readings, return_exceptions=True)
        for left in self._staging.glob("[0-9a-f]" * _KEY_DIGITS):  # other tools have a .build folder too
            shutil.rmtree(left, ignore_errors=True)
        with suppress(OSError):
            self._staging.rmdir()
        return report

    async def _read(self, source: Source) -> tuple[Path, Reading, Path | None]:
        """The PDF, what is in it, and the folder of its cuts unless the set has them already."""
        pdf, options = await self._fetch(source), self._options
        sha256, model = _content_digest(pdf), options.model.name if options.model else None
        entry = self._state.papers.get(source.id)
        # Leaving an option out takes nothing away: only a new file, or asking for more, is new work.
        all_figures = options.all_figures or bool(entry and entry.reading.all_figures)
        appendix = (not entry or entry.reading.appendix) if options.appendix is None else options.appendix
        known = entry.reading if entry and entry.reading.sha256 == sha256 else None
        if known and model not in (None, known.model):
            known = None
        if known and (known.all_figures, known.appendix) == (all_figures, appendix):
            return pdf, known, None

        self._writer.check_copy(source, sha256)
        key = repr((source.id, source.title, sha256, model, all_figures, appendix))
        cuts = self._staging / hashlib.sha256(key.encode()).hexdigest()[:_KEY_DIGITS]
        if (saved := cuts / "reading.json").is_file():  # it was waiting for its turn when a build stopped
            return pdf, Reading.model_validate_json(saved.read_bytes()), cuts
        async with self._open_papers:
            reading = known or await self._find(source, pdf, sha256)
            shutil.rmtree(cuts, ignore_errors=True)
            async with self._cores:
                findings = await isolated(
                    options.timeout, cut_figures, pdf, reading.findings, cuts, all_figures, appendix
                )
        reading = reading.model_copy(
            update={"findings": findings, "all_figures": all_figures, "appendix": appendix}
        )
        write_atomically(saved, reading.model_dump_json())
        return pdf, reading, cuts

    async def _fetch(self, source: Source) -> Path:
        if source.file:
            return source.file
        entry, kept = self._state.papers.get(source.id), self._writer.source_of(source.id)
        if entry and entry.origin == source.origin and kept.is_file():
            return kept
        return await self._downloader.fetch(source)

    async def _find(self, source: Source, pdf: Path, sha256: str) -> Reading:
        try:
            async with self._cores:
                found = await isolated(
                    self._options.timeout, survey, pdf, None if source.file else source.title
                )
        except FaradayError:
            if not source.file:  # or the next build would read the same bad download
                self._downloader.forget(source)
            raise
        if found.title_unchecked:
            self._note(f"{source.id}: the title is not checked, as the first page has no text.")
        model = self._options.model
        kept, rejected = await model.refine(pdf.read_bytes(), found.figures) if model else (found.figures, [])
        return Reading(
            sha256=sha256,
            model=model.name if model else None,
            all_figures=False,
            sketch=found.sketch,
            scanned_pages=found.scanned_pages,
            referred_to=found.referred_to,
            findings=name_figures(source.id, kept, rejected),
        )


def _content_digest(pdf: Path) -> str:
    try:
        if (size := pdf.stat().st_size) > MAX_BYTES:
            raise FaradayError(f"{pdf} has {size / 1e6:.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f} MB.")
        return file_digest(pdf)
    except OSError as error:
        raise FaradayError(f"Can't read {pdf}: {error.strerror}.") from None


def summary(report: Report, tasks: list[FigureTask], root: Path, rule: SplitRule) -> str:
    """What a build prints at its end. The splits and hash are the whole set's, and the rest this build's."""
    readings, ids = report.built | report.unchanged, {task.id for task in tasks}
    left_out = Counter(
        _CAUSES.get(finding.cause, finding.reason) if finding.cause else "rejected or replaced by a person"
        for reading in readings.values()
        for finding in reading.findings
        if finding.id not in ids
    )
    reasons = ", ".join(f"{reason} ({count})" for reason, count in left_out.most_common())
    with_tasks = {task.paper_id for task in tasks}
    scanned = [name for name, reading in readings.items() if reading.scanned_pages and not reading.model]
    rows = [
        (
            "Papers",
            f"{len(report.built)} read, {len(report.unchanged)} unchanged, {len(report.failed)} failed",
        ),
        *((split.title(), _split([t for t in tasks if t.split == split])) for split in get_args(Split)),
        ("Left out", reasons and f"{_count(left_out.total(), 'figure')}: {reasons}"),
        ("No task from", ", ".join(name for name in readings if name not in with_tasks)),
        *(
            ("Check", f"{name}: {doubt}")
            for name, reading in readings.items()
            for doubt in _doubts(reading, ids)
        ),
        ("Scanned", scanned and f"{', '.join(scanned)} (--model reads scanned pages)"),
        ("Content hash", tasks and content_hash(tasks)[:12]),
        *(("Failed", f"{name}: {reason}") for name, reason in report.failed.items()),
    ]
    lines = [f"{name:14}{text}" for name, text in rows if text]
    return "\n".join([*lines, "", *_warnings(tasks, rule), next_steps(root)] if tasks else lines)


def _doubts(reading: Reading, task_ids: set[str]) -> list[str]:
    missing = not_found(reading.referred_to, (finding.figure for finding in reading.findings))
    cut = cut_captions([finding.figure for finding in reading.findings if finding.id in task_ids])
    doubts = {"referred to and not found": missing, "the caption may be cut": cut}
    return [f"{', '.join(labels)} ({doubt})" for doubt, labels in doubts.items() if labels]


def next_steps(root: Path) -> str:
    setting = shlex.quote(f"tasks.path={root}")
    return (
        f"Review the tasks:              faraday tasks review {shlex.quote(str(root))}\n"
        f"Rehearse, with no GPU or key:  faraday train recipe=stage_iv profile=laptop {setting}\n"
        f"Train:                         faraday train recipe=stage_iv {setting}"
    )


def _split(tasks: list[FigureTask]) -> str:
    """One split's size and domains. They're listed so that a misspelt one shows before training starts."""
    if not tasks:
        return ""
    papers, domains = (
        {task.paper_id for task in tasks},
        sorted({task.domain or "no domain" for task in tasks}),
    )
    return f"{_count(len(tasks), 'task')} from {_count(len(papers), 'paper')} ({', '.join(domains)})"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _warnings(tasks: list[FigureTask], rule: SplitRule) -> list[str]:
    splits = {task.split for task in tasks}
    if rule.by == "seeded":
        fix = "Add papers, or change --seed, --validation or --test."
    else:
        fix = "Give domains in papers.csv (ml trains, any other is tested), or add --split seeded."
    if "train" not in splits:
        return [f"Nothing is left to train on. {fix}"]
    if splits == {"train"}:
        return [f"Nothing is held out. {fix}"]
    if "validation" not in splits:
        fix = "Add papers, or give --validation 0.2."
        return [f"There is no validation task, so no checkpoint can be chosen fairly. {fix}"]
    return [] if "test" in splits else [f"There is no test task. {fix}"]
