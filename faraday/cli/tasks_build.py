"""`faraday tasks build`."""

import argparse
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from faraday import shipped
from faraday.analysis.terminal import columns
from faraday.cli.parser import CommandParser
from faraday.cli.tasks_model import builder_settings
from faraday.config.words import split_word
from faraday.envs.replication.task_set import CATALOG_SET, CPU_SET, listed_tasks
from faraday.errors import FaradayError
from faraday.taskgen.build.inputs import gather, with_local_copy
from faraday.taskgen.build.isolation import TIMEOUT
from faraday.taskgen.build.source import Source
from faraday.taskgen.build.state import SplitRule

if TYPE_CHECKING:
    from faraday.config.settings import Settings
    from faraday.taskgen.build.builder import Model, Report
    from faraday.taskgen.build.state import State

CATALOG = shipped.ROOT / "replica_tasks" / "catalog.csv"
CPU_FIGURES = CATALOG.with_name("cpu_figures.csv")


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe(
        "Find the results plots of papers, and cut a task from each.", "papers/ 1706.03762 --out tasks/mine"
    )
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a PDF, folder, arXiv id, URL or CSV list; or builder.KEY=value",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"the set; by default {CATALOG_SET} or {CPU_SET}, for the next two",
    )
    add("--catalog", action="store_true", help="download and build the papers of Faraday's catalog")
    add("--cpu-figures", action="store_true", help="likewise its list of figures that a CPU can reproduce")
    add(
        "--pdfs",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="use DIR/ID.pdf in place of a download",
    )
    add("--all-figures", action="store_true", help="keep diagrams, photos and laboratory results too")
    add(
        "--appendix",
        action=argparse.BooleanOptionalAction,
        help="keep the figures of appendices and supplements; default: as in the last build, or yes",
    )
    add("--model", metavar="NAME", help="a vision model that checks each figure, and reads scans")
    add("--split", type=str.lower, choices=("domain", "seeded"), help="default: the set's last, or domain")
    add("--seed", type=int, metavar="N", help=f"of the papers' draws; default: {SplitRule.seed}")
    add("--validation", type=float, metavar="SHARE", help=f"of the papers; default: {SplitRule.validation}")
    add("--test", type=float, metavar="SHARE", help=f"of a seeded split; default: {SplitRule.test}")
    cores = min(16, len(os.sched_getaffinity(0)))
    add("--jobs", type=int, default=cores, metavar="N", help="papers at once; default: the cores, up to 16")
    add("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help=f"per paper; default: {TIMEOUT}")
    add("--dry-run", action="store_true", help="list the papers, and download and build nothing")


def _run(args: argparse.Namespace) -> None:
    import asyncio

    from faraday.taskgen.build.state import State
    from faraday.taskgen.build.summary import summary

    words = [word for word in args.inputs if _is_setting(word)]
    inputs = [str(CATALOG)] * args.catalog + [str(CPU_FIGURES)] * args.cpu_figures
    inputs += [word for word in args.inputs if word not in words]
    if not inputs:
        raise FaradayError(
            "Name PDFs, folders, arXiv ids, URLs or a CSV list, or give --catalog or --cpu-figures."
        )
    out = args.out or (CATALOG_SET if args.catalog else CPU_SET if args.cpu_figures else None)
    if not (out or args.dry_run):
        raise FaradayError("Say where the set goes, with --out DIR.")
    if args.jobs < 1 or not 0 < args.timeout < 1e8:
        raise FaradayError("--jobs and --timeout must be positive.")
    folders = [folder.expanduser() for folder in args.pdfs]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise FaradayError(f"--pdfs {missing[0]} is not a folder.")
    root = Path(out or CATALOG_SET).expanduser()
    if root.is_file():
        raise FaradayError(f"{root} is a file. --out names the set's folder.")
    state = State.read(root) if out else State()
    state.rule = _rule(args, state.rule)
    settings = _model_settings(args.model, words)
    sources = [with_local_copy(source, folders) for source in gather(inputs, _note)]
    state.rule = _with_a_validation_paper(state, sources, args.validation is not None)
    if unknown := [s.id for s in sources if not (s.domain or s.id in state.papers)]:
        _note(_unknown_domains(unknown, state.rule))
    if args.dry_run:
        print(_listing(sources, state))
        return
    _note(f"Building {root} from {len(sources)} paper{'s' * (len(sources) > 1)}.")
    if settings:
        from faraday.session.plan.cost import builder_estimate, check_cap

        with redirect_stdout(sys.stderr):  # as every note of this command
            check_cap(settings, builder_estimate(settings, len(sources), "paper"))
    report = asyncio.run(_build(sources, root, args, state.rule, settings))
    tasks = listed_tasks(root)
    print(summary(report, tasks, root, state.rule), flush=True)
    if report.failed:
        raise FaradayError(
            f"{len(report.failed)} of {len(sources)} papers failed, as listed. The same command tries again."
        )
    if not tasks:
        raise FaradayError("No task was made. Try --all-figures, --model or `faraday tasks add`.")


def _unknown_domains(papers: list[str], rule: SplitRule) -> str:
    named = ", ".join(papers[:10]) + f" and {len(papers) - 10} more" * (len(papers) > 10)
    effect = ", and never held out for testing unless a split is given" if rule.by == "domain" else ""
    return (
        f"These papers have no domain, so they are filed as ml{effect}: {named}. Give domains in papers.csv."
    )


def _is_setting(word: str) -> bool:
    key, text = split_word(word)
    return text is not None and key.replace(".", "_").isidentifier() and not Path(word).exists()


def _rule(args: argparse.Namespace, stored: SplitRule) -> SplitRule:
    """The stored split rule with the given options, so that a forgotten one moves no held-out paper."""
    given = {key: v for key in ("seed", "validation", "test") if (v := getattr(args, key)) is not None}
    rule = replace(stored, by=args.split or stored.by, **given)
    if "test" in given and rule.by != "seeded":
        _note("--test has no effect without --split seeded.")
    return replace(rule, domain_validates=True) if "validation" in given else rule


def _with_a_validation_paper(state: "State", sources: list[Source], is_asked_for: bool) -> SplitRule:
    """The split rule with one validation paper at least.

    A small set may draw none. Unless the user asks for one, only a paper that is new is moved there.
    """
    from faraday.taskgen.build.writer import describe

    splits = {name: entry.description.split for name, entry in state.papers.items()}
    splits |= {source.id: describe(source, state).split for source in sources}
    movable = [
        source.id
        for source in sources
        if splits[source.id] == "train" and not source.split
        if not (entry := state.papers.get(source.id)) or (is_asked_for and not entry.listed_split)
    ]
    return state.rule.with_a_validation_paper(splits.values(), movable)


def _model_settings(model: str | None, words: list[str]) -> "Settings | None":
    if not (model or words):
        return None
    settings = builder_settings(model, words)
    if not settings.builder.model:
        raise FaradayError(f"{words[0]} is for the vision model. Name one with --model.")
    return settings


async def _build(
    sources: list[Source],
    root: Path,
    args: argparse.Namespace,
    rule: SplitRule,
    settings: "Settings | None",
) -> "Report":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from faraday.taskgen.build.builder import Options, build

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    papers = bar.add_task("Reading papers", total=len(sources))

    def advance() -> None:
        bar.advance(papers)
        done = int(bar.tasks[0].completed)
        if not console.is_terminal and done % 10 == 0:  # a log gets lines in place of the bar
            _note(f"Read {done} of {len(sources)} papers.")

    async with _opened(settings, root) as model:
        with bar:
            options = Options(rule, args.jobs, args.timeout, args.all_figures, model, args.appendix)
            return await build(sources, root, options, _note, advance)


@asynccontextmanager
async def _opened(settings: "Settings | None", root: Path) -> AsyncIterator["Model | None"]:
    if settings is None:
        yield None
        return
    from faraday.store.ledger import Ledger, Spending
    from faraday.taskgen.build.builder import Model
    from faraday.taskgen.build.state import FOLDER
    from faraday.taskgen.vision import open_builder, refine

    ledger = root / FOLDER / "ledger"
    async with open_builder(settings, ledger) as clients:
        yield Model(
            name := str(settings.builder.model), lambda paper, figures: refine(paper, figures, clients, name)
        )
    _note(f"The model's cost for this set so far: {sum(Ledger(ledger).by_role().values(), Spending())}")


def _listing(sources: list[Source], state: "State") -> str:
    from faraday.taskgen.build.writer import describe

    rows = [("id", "split", "year", "domain", "topic", "from")]
    for source in sources:
        paper = describe(source, state)
        origin = source.origin + (" (missing)" if source.file and not source.file.exists() else "")
        rows.append(
            (source.id, paper.split, str(paper.year or "-"), paper.domain, paper.topic or "-", origin)
        )
    return "\n".join(columns(rows))


def _note(text: str) -> None:
    print(text, file=sys.stderr)
