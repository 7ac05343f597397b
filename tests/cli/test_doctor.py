import json

import pytest

from faraday.trainer.architecture import QWEN3_6_27B
from tests.support.invented_run import OWN_ENV, OWN_ENV_WITH_TOOL, REPLICATION_WORDS
from tests.support.model_server import Fail, ModelServer, Say

LAPTOP = ["doctor", "recipe=stage_iv", "profile=laptop"]


def failures(printed):
    return [line for line in printed.splitlines() if line.startswith("FAIL")]


def test_the_laptop_profile_needs_nothing_more(faraday):
    printed = faraday(*LAPTOP)
    assert "\nReady to train.\n" in printed and "unknown on a CPU" in printed


@pytest.mark.agents
def test_every_model_and_program_is_really_tried(provider, faraday, monkeypatch):
    provider.roles["coder"] = lambda request: Say("OK.")
    with ModelServer([Say("OK.")], key="other") as anthropic:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "other")
        printed = faraday(*LAPTOP, "coder=claude", "judge=rubric", "run.max_usd=1000")
    subjects = [line.split()[1] for line in printed.splitlines() if line.startswith("ok")]
    assert {"codex", "claude", "sandbox", "coder", "judge", "rubric"} <= set(subjects)
    assert [r.model for r in anthropic.requests + provider.server.requests] == [
        "claude-opus-4-8",
        "gpt-5.5",
        "gpt-5.5",
    ]


def test_each_fault_comes_with_its_fix(faraday):
    with ModelServer([Fail(404, body={"error": {"message": "No such model."}})]) as server:
        words = [f"researcher.endpoint={server.url}", "judge=single", "api.codex=nowhere", "sandbox.gpu=mig"]
        printed = faraday("doctor", *words, code=1)
    gpus, key, codex, researcher = failures(printed)
    assert "sandbox.gpu" in gpus and "export OPENAI_API_KEY" in key and "api.codex" in codex
    assert "No such model." in researcher and "researcher.model" in researcher


def test_a_login_node_gets_the_plan_with_its_faults_and_flies_no_pilot(faraday, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(QWEN3_6_27B))
    words = [
        "recipe=stage_iv",
        "profile=node",
        "model.name=.",
        "sandbox=bubblewrap",
        "coder=none",
        "judge=single",
    ]
    options = ["--gpu", "h100", "--episode-tokens", 90_000, "--budget", 500, "--pilot"]
    printed = faraday("doctor", *words, "trainer.context_parallel=4", *options, code=1)
    assert any("trainer.context_parallel=4" in line for line in failures(printed))
    text = " ".join(printed.split())
    assert "not on this machine's" in text and "trainer 16 × H100" in text and "$500 buys" in text
    assert "given an episode ends at 90,000 tokens" in text
    assert "The pilot starts only then" in text and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ([*LAPTOP, "--gpu", "H300"], "H200"),
        ([*LAPTOP, "--episode-tokens", "9000"], "rollout.context_tokens"),
        ([*LAPTOP, "--pilot", "train.replay=old"], "train.replay"),
        (["doctor", "--pilot"], "recipe=NAME"),
    ],
)
def test_an_option_that_cannot_be_meant_is_refused_before_any_check(faraday, words, fix):
    printed = faraday(*words, code=1)
    assert fix in printed and len(printed.splitlines()) == 1


def test_a_users_environment_needs_no_recipe_and_its_fault_is_told_once(faraday, tmp_path):
    (tmp_path / "sums.py").write_text(OWN_ENV)
    printed = faraday("doctor", "env=sums.py:Sums", "profile=laptop").replace(str(tmp_path), "")
    assert "\nReady to train.\n" in printed and not REPLICATION_WORDS.search(printed)
    (tmp_path / "bare.py").write_text(OWN_ENV.replace("def score", "def marks"))
    [fault] = failures(faraday("doctor", "env=bare.py:Sums", "profile=laptop", code=1))
    assert "must define score()" in fault


def test_the_plan_warns_of_a_model_that_is_not_shown_the_tools(faraday, tmp_path):
    (tmp_path / "sums.py").write_text(OWN_ENV_WITH_TOOL)
    printed = " ".join(faraday("doctor", "env=sums.py:Calculator", "profile=laptop").split())
    assert "doesn't show tools to the model" in printed and " Ready to train." in printed
