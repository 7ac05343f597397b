"""Which tasks each batch trains on."""

import random
from collections import Counter
from collections.abc import Iterable

from faraday.errors import FaradayError
from faraday.records.task import Task


class Schedule:
    """Every epoch visits each task once, and every batch spans the years evenly.

    Tasks are ranked by year and cut into as many bands as a batch has tasks; a batch takes one from each.
    A batch depends only on the arguments and its number, so a resumed run needs no state.
    """

    def __init__(self, tasks: Iterable[Task], tasks_per_batch: int, seed: int) -> None:
        self._tasks = sorted(tasks, key=lambda task: task.id)
        if tasks_per_batch < 1:
            raise FaradayError(f"A batch needs at least one task, not {tasks_per_batch}.")
        if len(self._tasks) < tasks_per_batch:
            raise FaradayError(
                f"A batch takes {tasks_per_batch} different tasks, and there are only {len(self._tasks)} to "
                "train on. Add tasks, or put fewer in a batch."
            )
        self._size = tasks_per_batch
        self._random = random.Random(seed)
        ranked = self._by_year(self._tasks)
        self._band = {task.id: rank * self._size // len(ranked) for rank, task in enumerate(ranked)}
        self._order: list[Task] = []

    def batch(self, n: int) -> list[Task]:
        """Batch `n`, from 0. It may end one epoch and begin the next, and never holds a task twice."""
        if n < 0:
            raise ValueError(f"Batches count from 0, so there is no batch {n}.")
        while len(self._order) < (n + 1) * self._size:
            self._order += self._next_epoch()
        return self._order[n * self._size : (n + 1) * self._size]

    def _next_epoch(self) -> list[Task]:
        unfinished = self._order[len(self._order) // self._size * self._size :]
        head = self._pick(-len(unfinished) % self._size, _without(self._tasks, unfinished), beside=unfinished)
        rest = _without(self._tasks, head)
        tail = self._pick(len(rest) % self._size, rest, beside=[])
        ranked = self._by_year(_without(rest, tail))
        batches = len(ranked) // self._size
        bands = [self._shuffled(ranked[i * batches : (i + 1) * batches]) for i in range(self._size)]
        return [*head, *(task for batch in zip(*bands, strict=True) for task in batch), *tail]

    def _pick(self, count: int, pool: list[Task], beside: list[Task]) -> list[Task]:
        """Part of a batch that two epochs share, from the bands that it lacks."""
        taken = Counter(self._band[task.id] for task in beside)
        pool, picked = self._shuffled(pool), []
        for _ in range(count):
            picked.append(task := min(pool, key=lambda task: taken[self._band[task.id]]))
            pool.remove(task)
            taken[self._band[task.id]] += 1
        return picked

    def _by_year(self, tasks: list[Task]) -> list[Task]:
        """Ties fall at random, and tasks without a year come last."""
        return sorted(self._shuffled(tasks), key=lambda task: (task.year is None, task.year))

    def _shuffled(self, tasks: list[Task]) -> list[Task]:
        return self._random.sample(tasks, len(tasks))


def _without(tasks: list[Task], others: list[Task]) -> list[Task]:
    ids = {task.id for task in others}
    return [task for task in tasks if task.id not in ids]
