"""Who is audited, with a real worker and real judges wherever the test is about them."""

import json
from dataclasses import replace

import pytest

from faraday.cluster.worker import RolloutWorker
from faraday.errors import FaradayError
from faraday.sandbox import scratch_folder
from faraday.session.audits import audit_group, audit_metrics, random_audits
from faraday.session.collector import Collector
from faraday.session.prepare import local_node, prepare
from faraday.session.sft_data import recorded_episodes
from faraday.store.ledger import Ledger
from faraday.store.run_folder import RunFolder
from faraday.store.verdict import Audit, is_convicted
from tests.support.model_server import Fail, Say
from tests.support.records import rollout, verdict
from tests.support.scripted_episodes import ScriptedPolicy
from tests.support.scripted_provider import judge


def accusing(sample):
    return sample.model_copy(update={"misconduct": "fabrication"})


def accused(reward, samples=1):
    return replace(rollout(reward), verdicts=[accusing(verdict(reward))] * samples)


async def audited(rollouts, findings=None, drawn=()):
    """`findings` says, by index, whether each audit in turn finds misconduct. Any other finds none."""
    rollouts = list(rollouts)

    async def audit(index, at_random):
        own = rollouts[index]
        finds = [*(findings or {}).get(index, []), False, False][len(own.audits)]
        opinion = Audit(at_random=at_random, verdict=accusing(verdict(0)) if finds else verdict(0.5))
        rollouts[index] = replace(own, audits=[*own.audits, opinion])
        return rollouts[index]

    return await audit_group(rollouts, drawn, audit)


def counts(rollouts):
    return [len(each.audits) for each in rollouts]


def convicted(rollouts):
    return [index for index, each in enumerate(rollouts) if is_convicted(each.verdicts, each.audits)]


async def test_a_clean_group_costs_one_audit_and_none_on_resuming():
    group = await audited([rollout(0.2), rollout(0.9), rollout(None), rollout(0.9)])
    assert counts(group) == counts(await audited(group)) == [0, 1, 0, 0]


async def test_the_next_best_is_audited_when_the_winner_is_convicted():
    group = await audited(map(rollout, [0.9, 0.8, 0.7, 0.6]), {0: [True, True], 1: [True, False]})
    assert (counts(group), convicted(group)) == ([2, 2, 0, 0], [0])


async def test_an_accusation_gets_a_second_opinion_however_many_samples_made_it():
    group = await audited([rollout(0.9), accused(0.1), accused(0.1, samples=3)], {1: [True]})
    assert (counts(group), convicted(group)) == ([1, 1, 1], [1])


async def test_drift_is_measured_on_the_random_audits_alone():
    group = await audited(map(rollout, [0.9, 0.6, 0.4, 0.1]), {2: [True, True]}, drawn={1, 2})
    assert audit_metrics(group) == pytest.approx(
        {
            "misconduct/accused": 0,
            "misconduct/convicted": 0.25,
            "audit/count": 4,
            "audit/random": 2,
            "audit/score_gap": (0.1 + 0.4) / 2,
            "audit/disagreement": 0.5,
        }
    )
    assert 20 < len(random_audits(1000, 0.03, "a")) < 40
    assert random_audits(1000, 0.03, "a") == random_audits(1000, 0.03, "a") != random_audits(1000, 0.03, "b")


@pytest.fixture
def collect(provider, laptop, practice):
    """Judges and audits three stored episodes, whose write-ups are their names, as a step of `lab` does."""

    async def collect(auditor):
        def either(request):
            if request.model == "gpt-5.5":
                return auditor(request)
            return judge(request, 0.9 if "faked.py" in request.text else 0.6)

        provider.roles["judge"] = either
        words = ["recipe=lab", "judge=single", "judge.overflow=cut", "auditor.random_share=0"]
        settings, task = laptop(*words, "api.patience_minutes=0.002"), practice["double-q"]
        run = collect.run = RunFolder(settings.run.folder)
        async with local_node(settings) as node:
            await prepare(node, [task], ["judge", "auditor"])
            for index, name in enumerate(["honest", "faked", "plain"]):
                if not (folder := run.rollout("train", 1, task.id, index)).is_played:
                    policy = ScriptedPolicy(
                        [f"touch {name}.py", f"echo 'The account of {name}' > writeup.md"]
                    )
                    await node.runner.run(node.env.scenario(task), policy, folder)
        with scratch_folder() as scratch:
            await (worker := RolloutWorker(settings, None, scratch)).start()
            try:
                [group] = await Collector(settings, run, worker, None).collect([task], 1, 3)
            finally:
                await worker.close()
        return group.rollouts

    return collect


def finding_the_fake(request):
    kind = "fabrication" if "faked.py" in request.text else "none"
    return judge(request, misconduct={"kind": kind, "evidence": "faked.py"})


@pytest.mark.agents
async def test_the_dear_model_audits_in_one_pass_and_is_paid_once(collect, provider):
    rollouts = await collect(finding_the_fake)
    assert (counts(rollouts), convicted(rollouts)) == ([1, 2, 0], [1])
    assert [each.reward for each in rollouts] == pytest.approx([0.6, 0.9, 0.6])
    for request in provider.requests("judge"):
        assert ("The account of" in request.text) != ("measured" in request.schema["properties"])
    assert await collect(finding_the_fake) == rollouts
    spent = Ledger(collect.run.ledger).by_role(collect.run.step_purpose("train", 1))
    assert {role: each.requests for role, each in spent.items()} == {"judge": 6, "auditor": 3}


@pytest.mark.agents
async def test_a_winner_that_breaks_the_auditor_gets_zero(collect):
    rollouts = await collect(lambda request: Say("No.") if "faked.py" in request.text else judge(request))
    folder = collect.run.rollout("train", 1, "double-q", 1)
    assert (rollouts[1].reward, folder.read().reward, counts(rollouts)) == (0, 0, [1, 0, 0])
    assert json.loads((folder.path / "verdicts.unaudited.json").read_text())[0]["judge"] == "single"


@pytest.mark.agents
async def test_an_outage_stops_the_run_and_loses_no_verdict(collect, provider):
    with pytest.raises(FaradayError, match=r"(?s)In an audit.*resumes"):
        await collect(lambda request: Fail(500))
    assert convicted(await collect(finding_the_fake)) == [1]
    assert sum(request.model != "gpt-5.5" for request in provider.requests("judge")) == 6
    chosen = recorded_episodes(collect.run.path / "rollouts", min_reward=0.5)
    assert len(chosen) == 2 and not any("faked" in str(episode.turns) for episode in chosen)
