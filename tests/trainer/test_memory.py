"""The memory model against the real trainer."""

import json
import random
from itertools import accumulate

import pytest
from torch.profiler import ProfilerActivity, profile

from faraday.trainer import head, memory
from faraday.trainer.architecture import QWEN3_6_27B, read_architecture
from faraday.trainer.spec import TokenSequence
from tests.support.tiny_models import save_tiny_model

TOKENS = 256
MODELS = {
    "llama": {},
    "qwen3": {"tie_word_embeddings": True},
    "qwen3_5_text": {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "linear_num_value_heads": 4},
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    sizes = {"hidden_size": 128, "intermediate_size": 384, "head_dim": 32} | MODELS[request.param]
    folder = save_tiny_model(tmp_path_factory.mktemp("model"), request.param, **sizes)
    return folder, read_architecture(json.loads((folder / "config.json").read_text()))


def peak_bytes(work):
    """The most that torch has allocated at once, beyond what it had before."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


@pytest.mark.parametrize(
    "saving",
    [
        {"recompute": False},
        {"recompute": True},
        {"recompute": True, "keep_attention": True, "keep_layers": 1},
    ],
)
def test_the_trainer_holds_what_the_model_says(start, model, saving):
    folder, shape = model
    trainer = start(folder, **saving)
    said = memory.rank_memory(shape, lora_rank=4, tokens=TOKENS, number_bytes=4, **saving)
    ids = random.Random(0).choices(range(shape.vocab_size), k=TOKENS + 1)
    episode = [TokenSequence(ids, list(range(4, TOKENS + 1, 4)))]
    trainer.sft_step(episode, lr=0.0)  # Adam makes its state in the first step

    moments = [x for state in trainer._optimizer.state.values() for x in state.values() if x.dim()]
    assert said.weights == sum(p.nbytes for p in trainer._model.parameters() if not p.requires_grad)
    assert said.adapter == sum(x.nbytes for x in [*trainer._parameters, trainer._gradient, *moments])

    peak = peak_bytes(lambda: trainer.sft_step(episode, lr=0.0))
    factor = 2 if shape.delta_net else 1.25  # On a CPU the delta rule is plain torch, which saves more.
    assert said.activations <= peak
    assert 1 / factor < peak / (said.activations + said.workspace) < factor


def test_the_head_works_in_chunks_of_the_size_that_is_planned_for():
    assert head._TILE_LOGITS["cuda"] == memory._HEAD_CHUNK_LOGITS


def test_tensor_parallelism_divides_everything_and_context_parallelism_the_activations():
    def held(**layout):
        shape = read_architecture(QWEN3_6_27B)
        return memory.rank_memory(
            shape, lora_rank=128, tokens=2**17, number_bytes=2, recompute=True, **layout
        )

    whole, tensor, context = held(), held(tensor_parallel=4), held(context_parallel=4)
    assert tensor.least == pytest.approx(whole.least / 4, rel=1e-3)
    assert (context.weights, context.adapter) == (whole.weights, whole.adapter)
    assert context.activations == whole.activations / 4
