import pytest

from faraday.sampler.in_process import InProcessSampler
from faraday.sampler.model import PolicyModel
from tests.sampler.reference import Passes, save_adapter
from tests.support.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def adapter(model, tmp_path_factory):
    return save_adapter(tmp_path_factory.mktemp("adapter"), model, seed=1)


@pytest.fixture
def passes(monkeypatch):
    passes, forward = Passes(), PolicyModel.forward

    def watched(self, segments):
        passes.record(segments)
        return forward(self, segments)

    monkeypatch.setattr(PolicyModel, "forward", watched)
    return passes


@pytest.fixture
def start(model):
    """Starts samplers, by default of the tiny Llama in fp32, and closes them after the test."""
    samplers = []

    def start(folder=model, **settings):
        samplers.append(InProcessSampler(folder, **{"dtype": "fp32"} | settings))
        return samplers[-1]

    yield start
    for sampler in samplers:
        sampler.close()
