"""Evaluations with the rollout worker in this process, and with no plots. Ray and plots take seconds."""

from contextlib import nullcontext

from faraday.cluster.worker import RolloutWorker
from faraday.evaluation import runner


def keep_in_this_process(monkeypatch):
    monkeypatch.setattr(runner, "connect", lambda *_: nullcontext())
    monkeypatch.setattr(runner, "_start", start)
    monkeypatch.setattr("faraday.cli.evaluate.publish", without_a_report)


async def start(settings, spec, model, cluster, services):
    worker = RolloutWorker(settings, model, None)
    services.push_async_callback(worker.close)
    await worker.start()
    return worker, None


def without_a_report(folder, evaluation):
    folder.results.write_text(evaluation.model_dump_json())
