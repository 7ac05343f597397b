"""Which tasks each batch trains on."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import Generic

from faraday.errors import FaradayError
from faraday.store.task import TaskT


class Schedule(Generic[TaskT]):
    """Chooses each batch's tasks.

    Every epoch visits each task once, and every batch spans the tasks' strata evenly.

    Tasks are ranked by stratum and cut into as many bands as a batch has tasks; a batch takes one from each.
    A batch depends only on the arguments and its number, so a resumed run needs no state.
    """

    def __init__(self, tasks: Iterable[TaskT], tasks_per_batch: int, seed: int) -> None:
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
        ranked = self._by_stratum(self._tasks)
        self._band = {task.id: rank * self._size // len(ranked) for rank, task in enumerate(ranked)}
        self._order: list[TaskT] = []

    def batch(self, n: int) -> list[TaskT]:
        """Batch `n`, from 0. It may end one epoch and begin the next, and never holds a task twice."""
        if n < 0:
            raise ValueError(f"Batches count from 0, so there is no batch {n}.")
        while len(self._order) < (n + 1) * self._size:
            self._order += self._next_epoch()
        return self._order[n * self._size : (n + 1) * self._size]

    def _next_epoch(self) -> list[TaskT]:
        unfinished = self._order[len(self._order) // self._size * self._size :]
        head = self._pick(-len(unfinished) % self._size, _without(self._tasks, unfinished), beside=unfinished)
        rest = _without(self._tasks, head)
        tail = self._pick(len(rest) % self._size, rest, beside=[])
        ranked = self._by_stratum(_without(rest, tail))
        batches = len(ranked) // self._size
        bands = [self._shuffled(ranked[i * batches : (i + 1) * batches]) for i in range(self._size)]
        return [*head, *(task for batch in zip(*bands, strict=True) for task in batch), *tail]

    def _pick(self, count: int, pool: list[TaskT], beside: list[TaskT]) -> list[TaskT]:
        """Part of a batch that two epochs share, from the bands that it lacks."""
        taken = Counter(self._band[task.id] for task in beside)
        bands: defaultdict[int, deque[tuple[int, TaskT]]] = defaultdict(deque)
        for place, task in enumerate(self._shuffled(pool)):
            bands[self._band[task.id]].append((place, task))
        picked = []
        for _ in range(count):
            band = min(filter(bands.get, bands), key=lambda band: (taken[band], bands[band][0][0]))
            picked.append(bands[band].popleft()[1])
            taken[band] += 1
        return picked

    def _by_stratum(self, tasks: list[TaskT]) -> list[TaskT]:
        """The tasks in order of stratum. Ties fall at random, and tasks without one come last."""
        return sorted(self._shuffled(tasks), key=lambda task: (task.stratum() is None, task.stratum()))

    def _shuffled(self, tasks: list[TaskT]) -> list[TaskT]:
        return self._random.sample(tasks, len(tasks))


def _without(tasks: list[TaskT], others: list[TaskT]) -> list[TaskT]:
    ids = {task.id for task in others}
    return [task for task in tasks if task.id not in ids]
