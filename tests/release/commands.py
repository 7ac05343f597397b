"""The commands that made a frozen release's folders. The tests give the same ones again."""

from pathlib import Path

MADE_IN = Path("/tmp/faraday-release")  # stored paths name this folder, and so nobody's own

_TINY = ["recipe=stage_iv", "profile=laptop", "model.name=tiny", "tasks.path=tasks/practice"]
_TINY += ["sampler.precision=fp32", "trainer.precision=fp32", "train.tasks_per_step=1", "train.staleness=0"]
_SNAPSHOTS = "run.snapshot_minutes=0.01"

BUILD = ["tasks", "build", "papers", "--out", "tasks/papers"]
TRAIN = ["train", *_TINY, "train.steps=2", "train.group_size=5", "rollout.slots=2", "eval.rollouts=1"]
TRAIN += ["lora.rank=16", "sampler.temperature=0.3", "judge=single", "judge.samples=2", _SNAPSHOTS]
TRAIN += ["warm_start.steps=200", "warm_start.lr=1e-2", "warm_start.demonstrations=8"]
SWEEP = ["sweep", *_TINY, "seed=0,1", "train.steps=1", "train.group_size=3", "eval.rollouts=1"]
SWEEP += ["lora.rank=1", "warm_start.steps=0", "rollout.turn_tokens=8"]
EVALUATE_API = ["evaluate", "agent=api", "recipe=stage_iv", "profile=workstation", "tasks.path=tasks/papers"]
EVALUATE_API += ["eval.rollouts=2", "judge.samples=1", _SNAPSHOTS]
CAMPAIGN = ["campaign", "investigate", "regression", "campaign.cycles=2", "campaign.workers=1"]
CAMPAIGN += ["sandbox.internet=false"]


def evaluate_checkpoint(run):
    return ["evaluate", f"checkpoint={run}/checkpoints/step_000001"]
