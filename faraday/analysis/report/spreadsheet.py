"""results.csv: a row for each rollout, which `faraday compare` reads back."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence

from faraday.analysis.candidates import Candidate, era
from faraday.analysis.report.contents import clipped, plain
from faraday.store.verdict import DIMENSIONS

_HEADER = (
    *("candidate", "task", "slice", "score", "paper", "year", "era", "evaluation", "rollout"),
    *DIMENSIONS,
    *("ending", "seconds", "failure", "content_hash", "split", "judge_hash"),
)
# Where a formula could start: a spreadsheet may split at semicolons. A leading # would be read as a comment.
_FORMULA = re.compile(r'^(?=[=+\-@#])|(?<=;)(?=[ "]*[=+\-@])')


def spreadsheet(candidates: Sequence[Candidate]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADER)
    for row in (row for candidate in candidates for row in _rows(candidate)):
        writer.writerow(_FORMULA.sub("'", plain(cell)) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _rows(candidate: Candidate) -> Iterator[list[str | float | None]]:
    for number, evaluation in enumerate(candidate.evaluations, 1):
        tasks = {task.id: task for task in evaluation.tasks}
        judge = hashlib.sha256(json.dumps(evaluation.judge, sort_keys=True).encode()).hexdigest()[:12]
        for rollout in evaluation.rollouts:
            task = tasks[rollout.task]
            yield [
                *(candidate.name, task.id, task.topic or "unknown", rollout.score, task.paper_id),
                *(task.year, "unknown" if task.year is None else era(task.year), number, rollout.index),
                *map(rollout.dimension, DIMENSIONS),
                *(rollout.ending, rollout.seconds, clipped(rollout.failure or "", 1000), task.content_hash),
                *(evaluation.split, judge),
            ]
