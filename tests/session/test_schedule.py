from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.session.schedule import Schedule


def tasks_of(years):
    fields = {"domain": "ml", "topic": "", "split": "train", "label": "1", "page": 1, "bbox": (0, 0, 1, 1)}
    return [
        FigureTask(id=f"t{i}", paper_id="p", year=year, folder=Path(), **fields)
        for i, year in enumerate(years)
    ]


@st.composite
def arguments(draw):
    years = draw(st.lists(st.none() | st.integers(1990, 2026), min_size=1, max_size=40))
    return tasks_of(years), draw(st.integers(1, len(years))), draw(st.integers(0, 99))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(arguments())
def test_epochs_visit_each_task_once_and_batches_never_twice(arguments):
    tasks, size, _ = arguments
    schedule = Schedule(*arguments)
    batches = [[task.id for task in schedule.batch(n)] for n in range(6 * len(tasks) // size + 1)]
    assert all(len(batch) == len(set(batch)) == size for batch in batches)
    visits = [name for batch in batches for name in batch]
    for start in range(0, 6 * len(tasks), len(tasks)):
        assert sorted(visits[start : start + len(tasks)]) == sorted(task.id for task in tasks)


@settings(derandomize=True, deadline=None)
@given(arguments(), st.data())
def test_a_batch_depends_on_neither_input_order_nor_earlier_calls(arguments, data):
    tasks, size, seed = arguments
    running = Schedule(tasks, size, seed)
    batches = [running.batch(n) for n in range(30)]
    resumed = Schedule(data.draw(st.permutations(tasks)), size, seed)
    assert [resumed.batch(n) for n in (29, 3, 17)] == [batches[n] for n in (29, 3, 17)]


@pytest.mark.parametrize("seed", range(3))
def test_at_the_papers_size_every_batch_spans_the_years(seed):
    # A year for each task, so that a year is a rank.
    schedule = Schedule(tasks_of(range(242)), 10, seed)
    batches = [sorted(task.year for task in schedule.batch(n)) for n in range(658)]
    for batch in batches:
        assert len(set(batch)) == 10
        assert all(24.2 * band - 4 <= rank < 24.2 * (band + 1) + 4 for band, rank in enumerate(batch))
    assert len(set(map(tuple, batches))) == len(batches)


def test_years_appear_in_proportion():
    schedule = Schedule(tasks_of([1995] * 4 + [2020] * 8 + [None] * 4), 4, seed=0)
    assert all([task.year for task in schedule.batch(n)] == [1995, 2020, 2020, None] for n in range(20))


def test_without_years_any_two_tasks_can_meet():
    schedule = Schedule(tasks_of([None] * 6), 2, seed=0)
    assert len({frozenset(task.id for task in schedule.batch(n)) for n in range(90)}) == 15


def test_the_seed_matters():
    tasks = tasks_of(range(242))
    assert Schedule(tasks, 10, 0).batch(0) != Schedule(tasks, 10, 1).batch(0)


@pytest.mark.parametrize(("count", "size", "message"), [(3, 4, "only 3"), (0, 1, "only 0"), (3, 0, "least")])
def test_an_impossible_batch_is_refused(count, size, message):
    with pytest.raises(FaradayError, match=message):
        Schedule(tasks_of([2000] * count), size, 0)
