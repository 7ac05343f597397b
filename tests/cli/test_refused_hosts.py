"""What a policy, its judge and the user learn of a host that the allow-list lacks. No name is looked up."""

import os
from pathlib import Path

import pytest

from faraday.gateway import internet_routes
from faraday.store.rollout import RolloutFolder
from tests.support.model_server import Run, Say

pytestmark = pytest.mark.agents

OUT = Path("replications/momentum-descent")


@pytest.fixture
def fetch(provider, faraday, monkeypatch):
    """Replicates with a policy that asks for two hosts, and gives the command's output and the policy's."""
    monkeypatch.setattr(internet_routes, "_look_up", lambda host: [])
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    curl = Run("curl -s http://data.invalid/a http://data.invalid/b http://mine.invalid/")
    provider.roles["researcher"] = lambda request: Say("Done.") if request.outputs else curl

    def fetch(*words):
        printed = faraday("replicate", "momentum-descent", "judge=single", "judge.samples=1", *words)
        return printed, provider.requests("researcher")[1].last

    return fetch


def test_a_refused_host_is_explained_logged_and_listed(fetch, provider):
    printed, seen = fetch("sandbox.allowed_hosts=[mine.invalid]")
    assert "refuses data.invalid:80: it is not one of this run's package and data hosts" in seen
    assert "could not find the address of mine.invalid" in seen
    assert "Other hosts are refused" in provider.requests("researcher")[0].text
    visits = RolloutFolder(OUT).read_activity().visits
    assert [(v.host, bool(v.refused)) for v in visits] == [("data.invalid", True), ("mine.invalid", False)]
    assert "data.invalid:80, REFUSED" in provider.requests("judge")[0].text
    assert (OUT / "refused_hosts.txt").read_text() == "data.invalid\n"
    assert "Refused hosts (sandboxes that asked): data.invalid (1)\n" in printed


def test_open_access_needs_no_list(fetch):
    printed, seen = fetch("sandbox.internet=open")
    assert "could not find the address of data.invalid" in seen and "Refused hosts" not in printed
