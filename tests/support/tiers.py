"""A pytest plugin that splits the tests into two tiers, and runs the longest files first.

The first tier needs no root and no services. A test is in the second if it has a mark of SECOND_TIER.
"""

import os
import warnings
from collections import Counter

import pytest

SECOND_TIER = {"browser", "compiler", "containers", "slurm", "tex", "vllm"}
CONTAINERS = ("apptainer", "containerd", "docker", "podman")

# What a file is taken to last before this machine has timed it, by its tests' marks.
_GUESSED_SECONDS = {"slurm": 300, "training": 200, "vllm": 100, "parallel": 100, "compiler": 100}
_GUESSED_SECONDS |= dict.fromkeys(["agents", "browser", "campaign", "containers", "tex"], 20)
_GUESSED_SECONDS_PER_TEST = 0.1
_DURATIONS = "faraday/durations"  # in .pytest_cache

_running = []


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        choices=["1", "2", "all"],
        default="all",
        help="1: what needs no root or services. 2: SLURM, vLLM, containers, the browser, TeX and g++.",
    )


def pytest_configure(config):
    if hasattr(config, "cache") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Timer(config.cache))


def pytest_itemcollected(item):
    if "tex" in item.fixturenames:
        item.add_marker("tex")
    if hasattr(item, "callspec") and item.callspec.params.get("runtime") in CONTAINERS:
        item.add_marker("containers")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    if (tier := config.getoption("tier")) != "all":
        config.hook.pytest_deselected(items=[item for item in items if _tier(item) != tier])
        items[:] = [item for item in items if _tier(item) == tier]
    yield
    timed = config.cache.get(_DURATIONS, {}) if hasattr(config, "cache") else {}
    seconds, guessed = Counter(), Counter()
    for item in items:
        seconds[item.path] += timed.get(item.nodeid, _GUESSED_SECONDS_PER_TEST)
        if item.nodeid not in timed:
            for mark in _marks(item):
                guessed[item.path] = max(guessed[item.path], _GUESSED_SECONDS.get(mark, 0))
    items.sort(key=lambda item: (-max(seconds[item.path], guessed[item.path]), item.path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    _running.append(item)
    try:
        return (yield)
    finally:
        _running.pop()


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("tier") == "1":
        marks = ", ".join(sorted(SECOND_TIER))
        terminalreporter.line(f"This was the first tier. --tier=all adds the tests marked {marks}.")


def assert_second_tier():
    """Fail a test that uses a runtime without its mark, even on a machine that has the runtime."""
    if _running and _tier(_running[-1]) == "1":
        pytest.fail(f"This test needs a runtime, so give it one of the marks {sorted(SECOND_TIER)}.")


def unavailable(reason):
    """Skip a test whose runtime is missing, or fail it where every runtime is required."""
    assert_second_tier()
    if os.environ.get("CI") == "true" or os.environ.get("FARADAY_REQUIRE_RUNTIMES") == "1":
        pytest.fail(reason, pytrace=False)
    warnings.warn(f"NOT TESTED: {reason}", stacklevel=1)  # pytest prints warnings, and not skips.
    pytest.skip(reason)


def _marks(item):
    return {mark.name for mark in item.iter_markers()}


def _tier(item):
    return "2" if _marks(item) & SECOND_TIER else "1"


class _Timer:
    """Records how long each test took, with its fixtures, for the next run's order."""

    def __init__(self, cache):
        self._cache, self._seconds = cache, Counter()

    def pytest_runtest_logreport(self, report):
        self._seconds[report.nodeid] += report.duration

    def pytest_sessionfinish(self):
        self._cache.set(_DURATIONS, self._cache.get(_DURATIONS, {}) | self._seconds)
