"""`faraday tasks`: build, review, vary, list and export task sets."""

import argparse
from collections import Counter
from pathlib import Path
from typing import get_args

from faraday import shipped
from faraday.analysis.terminal import columns
from faraday.cli import tasks_build, tasks_export, tasks_review, tasks_variants
from faraday.cli.parser import CommandParser
from faraday.envs.replication.task_set import INDEX, load_tasks
from faraday.errors import FaradayError
from faraday.store.task import Split, content_hash
from faraday.taskgen.hub import fetch_named_set
from faraday.taskgen.review.entries import checker_of


def add_arguments(parser: CommandParser) -> None:
    parser.describe("Make and inspect task sets.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    tasks_build.add_arguments(commands.add_parser("build", help="turn papers into a task set"))
    tasks_review.add_arguments(
        commands.add_parser("review", help="accept, reject or fix a set's tasks in a browser")
    )
    tasks_variants.add_arguments(
        commands.add_parser("variants", help="have a model write counterfactual variants")
    )
    tasks_export.add_arguments(commands.add_parser("export", help="write a task set as Harbor tasks"))

    add = commands.add_parser("add", help="cut one figure from a paper, as a task")
    add.set_defaults(command=_add)
    add.add_argument("pdf", type=Path, metavar="PDF")
    add.add_argument("--page", type=int, required=True, metavar="N", help="the PDF's page, from 1")
    add.add_argument(
        "--bbox",
        nargs="+",
        required=True,
        metavar="X",
        help="X0 Y0 X1 Y1: the figure without its caption, in points from the page's top left",
    )
    add.add_argument("--caption", required=True, metavar="TEXT", help="the figure's caption")
    add.add_argument("--out", type=Path, default=Path("tasks"), metavar="DIR", help="default: ./tasks")
    add.add_argument("--label", help='default: the caption\'s "Figure N"')
    add.add_argument("--id", help="default: the paper's id and the label")
    add.add_argument("--paper-id", help="default: the PDF's name without .pdf")
    add.add_argument("--year", type=int, help="batches are spread over the years")
    add.add_argument("--domain", help="default: that of the paper's other tasks, or ml")
    add.add_argument("--topic")
    add.add_argument(
        "--split",
        type=str.lower,
        choices=get_args(Split),
        help="default: that of the paper's other tasks, or train",
    )
    add.add_argument("--experiment", metavar="NAME_OR_FILE", help="a practice experiment for the figure")
    add.add_argument("--replace", action="store_true", help="overwrite a task with the same id")

    listing = commands.add_parser("list", help="check a task set and list its tasks")
    listing.set_defaults(command=_list)
    listing.add_argument("set", metavar="SET", help="whatever tasks.path takes, such as a folder")


def _add(args: argparse.Namespace) -> None:
    from faraday.taskgen.build.summary import next_steps
    from faraday.taskgen.cut import add_task, paper_facts  # the PDF libraries would slow `--help`

    out = args.out.expanduser()
    is_unknown = not (args.domain or paper_facts(out, args.paper_id or args.pdf.stem))
    task = add_task(
        args.pdf.expanduser(),
        out,
        page=args.page,
        bbox=_box(args.bbox),
        caption=args.caption,
        label=args.label,
        task_id=args.id,
        paper_id=args.paper_id,
        year=args.year,
        domain=args.domain,
        topic=args.topic,
        split=args.split,
        experiment=_experiment(args.experiment) if args.experiment else None,
        replace=args.replace,
    )
    print(f"Added {task.id} to the {task.split} split. Look at both files:")
    print(f"  gold plot       {task.gold_plot}")
    print(f"  redacted paper  {task.paper} (page {task.page})")
    if is_unknown:
        print(
            f"No --domain was given, so {task.paper_id} is filed as ml. To change that, edit {out / INDEX}."
        )
    print(f"\n{next_steps(out, task.id)}")


def _box(words: list[str]) -> tuple[float, float, float, float]:
    text = " ".join(words)
    try:
        x0, y0, x1, y1 = map(float, text.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise FaradayError(
            f"--bbox takes four numbers, as in `72 90 300 250.5` or `72,90,300,250.5`, not `{text}`."
        ) from None
    return x0, y0, x1, y1


def _experiment(name_or_file: str) -> Path:
    if (path := Path(name_or_file).expanduser()).is_file():
        return path
    experiments = {file.stem: file for file in sorted(shipped.EXPERIMENTS.glob("*.py"))}
    if name_or_file not in experiments:
        raise FaradayError(
            f"--experiment {name_or_file} is neither a file nor one of Faraday's: {', '.join(experiments)}."
        )
    return experiments[name_or_file]


def _list(args: argparse.Namespace) -> None:
    from faraday.envs.replication.dedup import check_splits

    tasks = load_tasks(root := fetch_named_set(args.set))
    checker = checker_of(root)
    rows = [
        ("id", "split", "year", "domain", "topic", "label", "page", "experiment", "checked by", "needs data")
    ]
    for t in tasks:
        year, experiment = str(t.year or "-"), "yes" if t.experiment.is_file() else "no"
        judged = checker(t) or "nobody", t.needs_data or ("none" if t.checked_by else "unknown")
        rows.append(
            (t.id, t.split, year, t.domain, t.topic or "-", t.label, str(t.page), experiment, *judged)
        )
    print("\n".join(columns(rows)))
    counts = Counter(task.split for task in tasks)
    splits = ", ".join(f"{counts[split]} {split}" for split in get_args(Split))
    print(f"\n{splits}. Content hash {content_hash(tasks)[:12]}.", flush=True)
    check_splits(tasks)
