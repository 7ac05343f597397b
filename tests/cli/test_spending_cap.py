"""The cap on spending, under default settings, through each command that can spend."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from faraday.cluster.node import RolloutRequest
from faraday.errors import FaradayError
from faraday.evaluation.runner import BudgetedWorkers
from faraday.session.budget import Budget
from faraday.session.plan.cost import check_cap, training_estimate
from faraday.store.ledger import Ledger, Spending
from faraday.store.run_folder import RunFolder
from tests.support.logs import logged
from tests.support.model_server import ModelServer
from tests.support.records import rollout
from tests.support.scripted_provider import rubric

LAPTOP = ["recipe=stage_iv", "profile=laptop"]
PAID = [*LAPTOP, "coder=codex", "judge=rubric"]
RUBRICS = ["judge", "rubrics", "set"]


@pytest.fixture
def tasks(practice, tmp_path):
    """A copy of the practice set, with no rubric."""
    source = practice["double-q"].folder.parent
    shutil.copytree(source, tmp_path / "set", ignore=shutil.ignore_patterns("rubric*.md"))


@pytest.fixture
def stop_at_the_model(monkeypatch):
    def stop(*_, **__):
        raise FaradayError("It has started.")

    monkeypatch.setattr("faraday.session.launch._find_model", stop)
    monkeypatch.setattr("faraday.launch.checks.check_layout", lambda settings: None)  # it would ask the Hub


@pytest.mark.parametrize(
    ("given", "stored"), [(None, 50), ("null", 50), ("7", 7), ("Unlimited", "unlimited")]
)
def test_only_the_word_lifts_the_cap(faraday, given, stored):
    words = [f"run.max_usd={given}"] if given else []
    Path("mine.yaml").write_text(faraday("train", *LAPTOP, *words, "--dry-run"))
    assert yaml.safe_load(faraday("train", "recipe=mine.yaml", "--dry-run"))["run"]["max_usd"] == stored


@pytest.mark.parametrize("given", ["0", "-1", "inf", "nan", "none", "false", ""])
def test_nothing_else_passes_for_no_cap(faraday, given):
    assert "run.max_usd" in faraday("train", *LAPTOP, f"run.max_usd={given}", "--dry-run", code=1)


@pytest.mark.agents
@pytest.mark.parametrize(
    ("command", "unit"),
    [
        (["train", *PAID, "train.group_size=8"], "one step"),
        (["sweep", *PAID, "seed=0,1"], "one step of each run"),
        (["evaluate", *PAID, "agent=api", "judge.samples=50"], "one rollout"),
        (["rewrite-prompt", *PAID, "agent=api", "rewriter.tasks=2", "judge.samples=50"], "one rollout"),
        (["replicate", "momentum-descent", "judge.samples=50"], "one rollout"),
        (["judge", "probe", "judge.samples=50"], "one verdict"),
        ([*RUBRICS, "rubric.price=[2000,0,0]"], "one rubric"),
        (["campaign", "investigate", "circle-packing", "coder.price=[200,0,0]"], "one job of an agent"),
        (["tasks", "variants", "set", "--out=new", "builder.price=[2000,0,0]"], "one variant"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else value,
)
def test_it_does_not_start_what_it_cant_pay_for(provider, faraday, tasks, stop_at_the_model, command, unit):
    assert f"run.max_usd=50 can't pay for {unit}" in faraday(*command, code=1)
    assert not provider.server.requests


@pytest.mark.agents
def test_a_plan_that_passes_the_cap_is_announced_before_anything_is_spent(
    provider, faraday, stop_at_the_model
):
    words = ["train", *PAID, "coder.max_usd=1", "judge.max_usd=0.5", "rubric.price=[0,0,0]"]
    # A rollout is $2.50. There are 16 steps of 8, and twice 4 × 8 held out.
    warning, started = faraday(*words, "run.max_usd=100", code=1).splitlines()
    assert "about $480, and run.max_usd is 100" in warning and "A step takes about $20" in warning
    assert "It has started" in started and not provider.server.requests
    for cap in ("480", "unlimited"):
        assert "Warning" not in faraday(*words, f"run.max_usd={cap}", code=1)

    # The default cap would be gone before the first step, on part of the held-out score.
    refusal = faraday(*words, code=1)
    assert "held-out scoring before it, which takes about $100" in refusal and "eval.rollouts=0" in refusal
    assert "It has started" in faraday(*words, "eval.rollouts=0", code=1)


@pytest.mark.agents
def test_it_stops_at_fifty_dollars_and_resumes_when_the_cap_is_lifted(provider, faraday, tasks):
    provider.roles["rubric"] = lambda request: replace(rubric(), usage=(0, 0, 1_000_000))  # $30
    words = [*RUBRICS, "api.concurrency=1"]
    assert "has spent $60.00, and run.max_usd is 50" in faraday(*words, code=1)
    assert len(provider.server.requests) == 2
    faraday(*words, "run.max_usd=unlimited")
    assert len(provider.server.requests) == len(list(Path("set").glob("*/rubric*.md"))) > 2


@pytest.mark.agents
def test_a_hosted_model_needs_a_price_or_a_bound_in_tokens(provider, faraday, tasks):
    provider.roles["rubric"] = lambda request: replace(rubric(), usage=(0, 0, 1_000_000))
    words = [*RUBRICS, "api.concurrency=1", "rubric.model=unlisted"]
    assert "rubric.price=" in faraday(*words, code=1) and not provider.server.requests
    assert "has used 2,000,000 tokens" in faraday(*words, "run.max_unpriced_tokens=1500000", code=1)
    assert len(provider.server.requests) == 2
    assert "Spent on the rubric: $0.00" in faraday(*words, "rubric.price=[0,0,0]")


def test_a_keyless_endpoint_needs_no_price(faraday, tasks):
    with ModelServer(lambda request: rubric()) as server:
        assert "price unknown" in faraday(*RUBRICS, "rubric.model=mine", f"rubric.endpoint={server.url}")


def test_a_run_that_resumes_goes_by_what_its_steps_cost(laptop):
    words = ["coder=codex", "judge=single", "train.group_size=64", "eval.rollouts=0"]
    settings = laptop(*words, "rubric.price=[0,0,0]")
    run = RunFolder(settings.run.folder)
    run.finish_step({"step": 1, "cost/usd": 20.0})
    for step, usd in [(1, 20.0), (2, 15.0)]:  # it was killed in its second step
        Ledger(run.ledger).add(f"{run.step_purpose('train', step)}t/0/", "coder", "m", Spending(1, usd=usd))
    with logged() as said:
        check_cap(settings, estimate := training_estimate(settings))
    assert "about $320, and run.max_usd is 50" in said[0]
    with pytest.raises(FaradayError, match=r"up to step 2, which takes about \$40"):
        check_cap(laptop("run.max_usd=39"), estimate)


async def test_a_model_with_no_price_doesnt_make_steps_resumee_at_a_time(tmp_path):
    budget, history = Budget(RunFolder(tmp_path), 50), [{"cost/unpriced_requests": 8, "cost/judge/usd": 20.0}]
    assert await budget.affords([2, 3], history) and not await budget.affords([2, 3, 4], history)


@pytest.mark.parametrize(
    "words", [[], ["coder=codex", "coder.price=[0,0,0]"], ["coder=codex", "coder.model=mine"]]
)
async def test_rollouts_that_cost_no_dollars_all_begin_at_once(laptop, practice, words):
    settings, task, everyone = laptop(*words), practice["double-q"], asyncio.Barrier(4)

    class Workers:
        async def roll_out(self, job, sampler):
            await everyone.wait()
            return rollout(0.5, version=0)

    dispatcher, run = BudgetedWorkers(settings, Workers(), "sampler"), RunFolder(settings.run.folder)
    jobs = [RolloutRequest(task, run.rollout("test", 0, task.id, index), seed="") for index in range(4)]
    async with asyncio.timeout(60):
        done = await asyncio.gather(*(dispatcher.roll_out(job, None) for job in jobs))
    assert [each.reward for each in done] == [0.5] * 4
