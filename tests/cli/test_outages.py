"""`faraday replicate`, with the real Codex as coder and judge, and a provider that turns to refusing."""

from pathlib import Path

import pytest

from faraday.gateway import retries
from faraday.store.rollout import RolloutFolder
from tests.support.gateway_harness import failing
from tests.support.model_server import Fail, Run

pytestmark = pytest.mark.agents

COMMAND = ["replicate", "momentum-descent", "judge=baseline", "judge.samples=1"]


@pytest.mark.parametrize(
    ("role", "refusal"),
    [("coder", Fail(403, body="Forbidden")), ("judge", failing(400, "Limited.", code="cyber_policy"))],
)
def test_a_refusal_after_an_answer_stops_the_command_and_the_same_one_finishes(
    provider, faraday, monkeypatch, role, refusal
):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF_SECONDS", 0.002)
    usual = provider.roles[role]
    provider.roles[role] = lambda request: refusal if len(provider.requests(role)) > 1 else Run("true")
    assert f"{role}.key_env" in faraday(*COMMAND, code=1)
    stored = RolloutFolder(Path("replications/momentum-descent"))
    assert stored.read().reward is None

    provider.roles[role] = usual
    faraday(*COMMAND)
    assert stored.read().reward == 0.5 and (stored.path / "plot.png").exists()
