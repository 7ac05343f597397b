"""Finds a paper or a figure that two splits share under different ids, as after an edit by hand."""

from collections.abc import Iterator
from itertools import combinations

from faraday.envs.replication.dedup import Thumbnail, same_plot, thumbnail
from faraday.envs.replication.paper import paper_text
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.records.sketch import same_text, sketch


def check_splits(tasks: list[FigureTask]) -> None:
    if len({task.split for task in tasks}) > 1 and (leak := next(_leaks(tasks), None)):
        raise FaradayError(f"{leak} Put both papers in one split, or delete one's lines from tasks.jsonl.")


def _leaks(tasks: list[FigureTask]) -> Iterator[str]:
    plots = [(task, _thumbnail(task)) for task in tasks]
    for (first, plot), (second, other_plot) in combinations(plots, 2):
        if first.split != second.split and same_plot(plot, other_plot):
            yield f"{first.id} in {first.split} and {second.id} in {second.split} have the same gold plot."
    texts = [(task, sketch(paper_text(task.paper))) for task in {t.paper_id: t for t in tasks}.values()]
    for (first, text), (second, other_text) in combinations(texts, 2):
        if first.split != second.split and same_text(text, other_text):
            yield f"{first.id} in {first.split} and {second.id} in {second.split} are from the same paper."


def _thumbnail(task: FigureTask) -> Thumbnail:
    try:
        return thumbnail(task.gold_plot)
    except OSError:
        raise FaradayError(f"{task.gold_plot} is damaged or not an image. Cut the task again.") from None
