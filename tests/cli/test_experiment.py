"""`experiment.models`, from a replication's sandbox and the judge's."""

import json
from pathlib import Path

import pytest

from faraday.cli.replicate import replication_settings
from faraday.evaluation.replicate import ROLES
from faraday.session.plan.cost import estimate_cost, rollouts_estimate
from faraday.session.plan.workload import assume, find_workload
from faraday.store.ledger import Ledger
from faraday.store.rollout import RolloutFolder
from tests.support.model_server import Run, Say
from tests.support.scripted_provider import KEY, answer, turns_in

EXPERIMENT = """\
import openai, os
client = openai.OpenAI()
asked = [{"role": "user", "content": "Name a colour."}]
reply = client.chat.completions.create(model="small", messages=asked, n=3, logprobs=True)
[vector] = client.embeddings.create(model="vectors", input=["four"]).data
print("got", [choice.logprobs.content[0].logprob for choice in reply.choices], vector.embedding)
print(os.environ)
"""


@pytest.mark.agents
def test_the_coders_code_and_the_judges_rerun_call_models_through_the_sdk(provider, faraday):
    work = Run(f"cat > run.py <<'END'\n{EXPERIMENT}END\npython run.py")
    provider.roles["coder"] = lambda request: (
        Say("Teal.") if request.model in ("small", "vectors") else Say("Done.") if request.outputs else work
    )
    rerun = Run("python /evidence/rerun.py 'python run.py' && cat /evidence/network.md")
    provider.roles["judge"] = lambda request: answer(turns_in(request)) if request.outputs else rerun

    models = "experiment.models=[small,vectors]", "experiment.price=[1,1,1]"
    printed = faraday("replicate", "double-q", "--out=out", "judge=baseline", "judge.samples=1", *models)

    assert "Experiments can call these models: `small`, `vectors`." in provider.requests("researcher")[0].text
    coded, judged = provider.requests("coder")[3].last, provider.requests("judge")[1].last
    for seen in (coded, judged):
        assert "got [-0.25, -0.25, -0.25] [4" in seen and KEY not in seen
    assert "FARADAY_TOKEN" not in judged and "its experiments made 1 requests to small" in judged
    assert Ledger(Path("out/ledger")).by_role()["experiment"].requests == 4 and "experiment" in printed
    folder = RolloutFolder(Path("out"))
    log = [json.loads(line)["text"] for line in folder.experiment_calls.read_text().splitlines()]
    assert log == ["Name a colour.", "Teal.", "Teal.", "Teal."]
    assert "Teal." not in [step.text for step in folder.read_activity().steps]


@pytest.mark.parametrize(("judge", "budgets"), [("rubric", 4), ("single", 1)])
def test_estimates_count_the_budgets_of_the_rollout_and_of_each_rerun(tmp_path, judge, budgets):
    def usd(*words):
        place = "tasks.path=builtin:practice", f"run.dir={tmp_path}"
        settings = replication_settings(
            [*place, f"judge={judge}", "judge.samples=3", "train.group_size=4", *words]
        )
        plan = estimate_cost(settings, find_workload(settings), assume(settings))
        return rollouts_estimate(settings, ROLES, 1, []).total, plan.pilot

    models = "experiment.models=[a,b]", "experiment.price=[[1,1,1],[0,0,0]]", "experiment.max_usd=2"
    rollout, group = usd()
    assert usd(*models) == pytest.approx((rollout + 2 * budgets, group + 8 * budgets))
