"""What a task must pass, after its contract, before a search is paid for."""

from pathlib import Path

from faraday.campaign.bench import Bench
from faraday.campaign.evaluator import evaluate
from faraday.campaign.prompts import prompt
from faraday.campaign.task import INITIAL_PROGRAM, ResearchTask
from faraday.judge.quoting import one_line, quote, shorten
from faraday.records.campaign import Alignment, Evaluator, Gating

_EVALUATORS: tuple[Evaluator, ...] = ("search", "final")
_FILE_CHARS, _DATA_CHARS, _MAX_FILES = 30_000, 600, 40


async def pass_gates(bench: Bench, task: ResearchTask, record: Path, brief: str | None = None) -> Gating:
    """Only a task that was drafted from a brief meets the alignment judge."""
    seed, faults, runs = bench.settings.seed, [], {}
    hollow = "".join(f"def {name}(*args, **kwargs):\n    pass\n" for name in task.contract.functions).encode()
    for evaluator in _EVALUATORS:
        run = runs[evaluator] = await evaluate(bench, task, evaluator, task.file(INITIAL_PROGRAM), seed)
        if run.fault:
            said = "\n".join(dict.fromkeys([run.log.strip(), run.output.strip()]))
            faults.append(
                f"{evaluator}/evaluate.py fails {INITIAL_PROGRAM}. {run.fault}\n{quote(said.strip())}".strip()
            )
        elif not (await evaluate(bench, task, evaluator, hollow, seed)).fault:
            faults.append(f"{evaluator}/evaluate.py counts as correct a program that does nothing.")
    if faults or brief is None:
        return Gating(faults=faults, initial=runs["search"])
    parts = [f"## The brief\n\n{quote(brief)}", _listing(task)]
    verdict = await bench.ask(record, prompt("alignment"), parts, Alignment)
    if not (verdict.faithful_to_brief and verdict.evaluators_independent and verdict.data_disjoint):
        faults = [
            f"The alignment judge: {change}" for change in verdict.required_changes or [verdict.findings]
        ]
    return Gating(faults=faults, initial=runs["search"], alignment=verdict)


def _listing(task: ResearchTask) -> str:
    def is_text(name: str) -> bool:
        return name.endswith((".py", ".md", ".yaml"))

    names = sorted(task.hashes, key=lambda name: (not is_text(name), name))
    parts = []
    for name in names[:_MAX_FILES]:
        content = task.file(name)
        start = content if is_text(name) else content[:_DATA_CHARS]
        shown = shorten(quote(start.decode(errors="replace")), _FILE_CHARS)
        parts.append(f"## {one_line(name)} ({len(content):,} bytes)\n\n{shown}")
    return "\n\n".join([*parts, f"The task has {len(names)} files in all."])
