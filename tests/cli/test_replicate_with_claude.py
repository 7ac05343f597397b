"""`faraday replicate` with Claude in some roles, against one scripted server for each provider."""

from pathlib import Path

import pytest

from faraday.store.rollout import RolloutFolder
from tests.support.model_server import ModelServer
from tests.support.scripted_provider import ROLES, role_of

pytestmark = pytest.mark.agents

OUT = Path("replications/momentum-descent")
CLAUDE = "claude-opus-4-8"


@pytest.mark.parametrize("roles", [{"researcher", "judge"}, {"rubric"}], ids=["judge", "rubric"])
def test_each_role_reaches_its_own_provider_with_that_providers_key(provider, faraday, monkeypatch, roles):
    others = {"researcher", "judge", "rubric"} - roles
    models = [f"{role}.model={CLAUDE}" for role in roles] + [f"{role}.model=gpt-5.5" for role in others]
    with ModelServer(lambda request: ROLES[role_of(request)](request), key="sk-ant-made-up") as anthropic:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-made-up")
        faraday("replicate", "momentum-descent", "judge=single", "judge.samples=1", *models)
    assert RolloutFolder(OUT).read().reward == 0.5
    assert {(role_of(r), r.path) for r in anthropic.requests} == {(role, "/v1/messages") for role in roles}
    assert set(map(role_of, provider.server.requests)) == others | {"coder"}


def test_an_agent_judge_with_claude_is_refused_and_leaves_nothing(faraday, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    (line,) = faraday("replicate", "momentum-descent", f"judge.model={CLAUDE}", code=1).splitlines()
    assert "judge=single" in line and not OUT.exists()
