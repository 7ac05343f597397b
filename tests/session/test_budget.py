"""An evaluation's rollouts under a cap."""

import asyncio

from faraday.cluster.node import RolloutRequest
from faraday.evaluation.runner import BudgetedWorkers
from faraday.store.ledger import Ledger, Spending
from faraday.store.run_folder import RunFolder
from tests.support.records import rollout


async def test_far_below_the_cap_all_begin_without_a_ledger_reading_for_each_pair(
    laptop, practice, monkeypatch
):
    settings, task, count = laptop("run.max_usd=1000"), practice["double-q"], 50
    run, begun, all_begun, readings = RunFolder(settings.run.folder), [], asyncio.Event(), []
    by_role = Ledger.by_role
    monkeypatch.setattr(Ledger, "by_role", lambda *given: readings.append(given) or by_role(*given))
    ledger = Ledger(run.ledger)

    class Workers:
        async def roll_out(self, job, sampler):
            ledger.add(job.folder.purpose(run.path), "coder", "m", Spending(1, usd=1.0))
            begun.append(job)
            if len(begun) == count:
                all_begun.set()
            if len(begun) > 1:  # the first goes alone
                await all_begun.wait()
            return rollout(0.5, version=0)

    dispatcher = BudgetedWorkers(settings, Workers(), "api")
    jobs = [RolloutRequest(task, run.rollout("test", 0, task.id, index), seed="") for index in range(count)]
    async with asyncio.timeout(60):
        await asyncio.gather(*(dispatcher.roll_out(job, None) for job in jobs))
    assert len(readings) <= 2 * count
