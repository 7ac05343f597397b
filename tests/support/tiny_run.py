"""The laptop profile on a model so small that a step takes seconds."""

import os

from tests.support.chat_models import save_chat_model

TINY = [
    "profile=laptop",
    "sampler.precision=fp32",
    "trainer.precision=fp32",
    "model.name=tiny",
    "lora.rank=32",
    "lora.alpha=32",
    "optim.lr=3e-4",
    "sampler.temperature=0.7",
    "warm_start.steps=200",
    "warm_start.lr=1e-2",
    "warm_start.demonstrations=32",
]


def tiny_home(tmp_path_factory):
    """A folder to run commands in. All such folders share one warm start, also across pytest's workers."""
    folder, base = tmp_path_factory.mktemp("training"), tmp_path_factory.getbasetemp()
    save_chat_model(folder / "tiny")
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "warm-start"
    shared.mkdir(exist_ok=True)
    (folder / "cache/faraday").mkdir(parents=True)
    (folder / "cache/faraday/warm-start").symlink_to(shared)
    return folder
