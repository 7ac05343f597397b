"""`faraday doctor --pilot`, through the command line, with Ray, sandboxes and a tiny model."""

import re
import subprocess
import sys

import pytest

from faraday.store.ledger import Ledger
from faraday.store.run_folder import RunFolder
from tests.support.chat_models import save_chat_model
from tests.support.model_server import Say

pytestmark = pytest.mark.training

WORDS = ["recipe=stage_iv", "profile=laptop", "model.name=tiny", "warm_start.steps=0", "run.dir=run"]
WORDS += ["judge=single", "rollout.context_tokens=1024", "rollout.turn_tokens=16", "run.max_usd=100"]
WORDS += ["--pilot", "--budget=3"]


def test_a_pilot_is_paid_for_once_and_its_figures_replace_the_assumed_ones(provider, faraday, tmp_path):
    save_chat_model(tmp_path / "tiny")
    provider.roles["coder"] = lambda request: Say(
        "OK."
    )  # the role that the provider takes the doctor's greeting for
    flown = subprocess.run(
        [sys.executable, "-m", "faraday", "doctor", *WORDS], capture_output=True, text=True
    )
    assert flown.returncode == 0, flown.stdout + flown.stderr
    before, _, after = " ".join(flown.stdout.split()).partition("By the plan it costs about $")
    run = RunFolder(tmp_path / "run-pilot" / "run")
    [step], ledger = run.metrics(), Ledger(run.ledger)
    assert not (tmp_path / "run").exists() and not run.held_out()
    assert ledger.by_role()["rubric"].requests == 1

    assert "assumed a judge sample takes" in before and "unknown on a CPU" in before
    assert f"measured an episode ends at {step['tokens/total'] / 4:,.0f} tokens" in after
    assert re.search(r"measured a judge sample takes [\d,]+ tokens in", after) and "bottleneck" in after
    group, rubric = step["cost/usd"], ledger.by_role()["rubric"].usd
    rubrics = int(re.search(r"rubrics \S+ for (\d+)", after)[1])
    # A step has two groups of 4, and held-out scoring 2 × 4 tasks × 8 rollouts.
    assert f"buys {int((3 - 16 * group - rubrics * rubric) / (2 * group)):,} step" in after

    paid = ledger.total()
    assert "Reading the pilot" in faraday("doctor", *WORDS) and ledger.total() == paid
    assert "delete" in faraday("doctor", *WORDS, "rollout.turn_tokens=32", code=1)
