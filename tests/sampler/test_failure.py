"""Every failure is an error that names its cause, and none is a hang."""

import asyncio

import pytest
import torch
from safetensors.torch import load_file, save_file

from faraday.errors import FaradayError
from faraday.sampler.protocol import SamplerError
from tests.sampler.reference import Reference, begin, tokens
from tests.support.tiny_models import save_tiny_model


async def test_non_finite_logits_fail_only_their_own_request(start, passes, tmp_path):
    file = save_tiny_model(tmp_path) / "model.safetensors"
    weights = load_file(file)
    weights["model.embed_tokens.weight"][255] = torch.nan
    save_file(weights, file)
    sampler, reference = start(tmp_path), Reference(tmp_path)

    sound = begin(sampler, "sound", [1, 2, 3], stop_ids={255})
    async with passes.held_at(1):
        poisoned = begin(sampler, "poisoned", [4, 5, 255])
    with pytest.raises(FaradayError, match="not finite"):
        await poisoned
    assert passes.lengths[1] == [1, 3]
    reference.check([1, 2, 3], await sound)
    reference.check([4, 5, 6], await begin(sampler, "poisoned", [4, 5, 6], stop_ids={255}))


async def test_an_error_in_the_thread_fails_running_waiting_and_later_requests(start, passes, adapter):
    sampler = start(cache_tokens=100)
    requests = [begin(sampler, name, tokens(5), 90) for name in "ab"]
    async with passes.held_at(2):
        requests.append(asyncio.create_task(sampler.load(adapter, 1)))
        passes.error = MemoryError("out of memory")
    for request in requests:
        with pytest.raises(SamplerError, match="out of memory"):
            await request
    with pytest.raises(SamplerError, match="out of memory"):
        await begin(sampler, "c", tokens(5))
    await sampler.release("a")


async def test_nothing_is_sampled_from_a_half_merged_model(start, adapter, tmp_path):
    sampler = start(save_tiny_model(tmp_path))
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(SamplerError, match="stopped"):
        await sampler.load(adapter, 1)
    with pytest.raises(SamplerError, match="stopped"):
        await begin(sampler, "a", tokens(5))


async def test_close_fails_running_and_later_requests(start, passes):
    sampler = start()
    turn = begin(sampler, "a", tokens(5), 4000)
    async with passes.held_at(1):
        closed = asyncio.create_task(asyncio.to_thread(sampler.close))
    await closed
    for request in (turn, begin(sampler, "b", tokens(5))):
        with pytest.raises(SamplerError, match="closed"):
            await request


@pytest.mark.parametrize(
    ("prompt", "max_tokens", "error", "message"),
    [
        ([], 1, ValueError, "has 0"),
        ([1] * 4096, 1, ValueError, "has 4096"),
        ([1, 256], 1, ValueError, "vocabulary"),
        ([-1], 1, ValueError, "vocabulary"),
        ([1], 0, ValueError, "max_tokens"),
        ([1], 100, SamplerError, "Raise cache_tokens"),
    ],
)
async def test_a_bad_request_harms_no_other(start, prompt, max_tokens, error, message):
    sampler = start(cache_tokens=100)
    sound = begin(sampler, "a", tokens(5))
    with pytest.raises(error, match=message):
        await begin(sampler, "b", prompt, max_tokens)
    assert len((await sound).ids) == 8


def test_what_cannot_be_sampled_is_refused_at_the_start(start, tmp_path):
    with pytest.raises(FaradayError, match="temperature"):
        start(temperature=0)
    with pytest.raises(FaradayError, match=r"no config\.json"):
        start(tmp_path / "nowhere")
    with pytest.raises(FaradayError, match="is a mistral"):
        start(save_tiny_model(tmp_path / "mistral", "mistral"))
    with pytest.raises(FaradayError, match="sliding window"):
        start(save_tiny_model(tmp_path / "window", "qwen3", use_sliding_window=True, max_window_layers=0))

    file = save_tiny_model(tmp_path / "llama") / "model.safetensors"
    save_file({key: weight for key, weight in load_file(file).items() if key != "lm_head.weight"}, file)
    with pytest.raises(FaradayError, match="Cannot read lm_head"):
        start(file.parent)
    file.write_bytes(b"cut")
    with pytest.raises(FaradayError, match="fetch the model again"):
        start(file.parent)
