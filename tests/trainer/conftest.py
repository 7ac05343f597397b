import pytest

from faraday.trainer.spec import TrainerSpec
from faraday.trainer.trainer import Trainer
from tests.support.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def start():
    """Starts trainers, and closes them after the test."""
    trainers = []

    def start(model, **settings):
        defaults = {"lora_rank": 4, "lora_alpha": 6, "lr": 1e-2, "dtype": "fp32"}
        trainers.append(Trainer(TrainerSpec(model, **defaults | settings)))
        return trainers[-1]

    yield start
    for trainer in trainers:
        trainer.close()


@pytest.fixture
def saved(tmp_path_factory):
    """Saves a trainer into a new folder, and returns the folder."""

    def saved(trainer):
        folder = tmp_path_factory.mktemp("checkpoint")
        trainer.save(folder)
        return folder

    return saved
