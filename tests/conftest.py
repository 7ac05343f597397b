import os

import pytest

from faraday import shipped
from faraday.cluster.gc import long_lived_objects
from faraday.config.resolve import resolve
from faraday.console import log_to_stdout
from faraday.envs.replication.task_set import load_tasks

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports torch, Megatron and verl, which the garbage collector would walk again and again."""
    with long_lived_objects():
        return (yield)


@pytest.fixture(scope="session")
def practice():
    return {task.id: task for task in load_tasks(shipped.PRACTICE_TASKS)}


@pytest.fixture
def laptop(tmp_path):
    """The laptop profile's settings, with overrides."""
    return lambda *words: resolve(["recipe=stage_iv", "profile=laptop", f"run.dir={tmp_path}/run", *words])


@pytest.fixture
async def harness(laptop, practice, tmp_path):
    from tests.support.scripted_episodes import open_harness

    async with open_harness(laptop, practice["momentum-descent"], tmp_path) as opened:
        yield opened


@pytest.fixture
def provider(monkeypatch, tmp_path):
    from tests.support.scripted_provider import open_provider

    with open_provider(monkeypatch, tmp_path / "cache") as opened:
        yield opened


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """A developer's own key must never be spent by a test."""
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.setenv(f"{provider}_BASE_URL", "http://127.0.0.1:9/v1")


@pytest.fixture(autouse=True)
def log_on_stdout():
    """Log lines reach `capsys` as they reach a user's terminal, whichever test ran before."""
    log_to_stdout()
