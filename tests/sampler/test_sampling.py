"""What is sampled, and with which probabilities."""

import asyncio
import json
import subprocess
import sys

import pytest
import torch

from tests.sampler.reference import Reference, begin, save_adapter, tokens
from tests.support.tiny_models import save_tiny_model


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama", {}),
        ("qwen3", {}),
        ("llama", {"tie_word_embeddings": True, "attention_bias": True, "num_key_value_heads": 4}),
    ],
)
@pytest.mark.parametrize("temperature", [1.0, 0.6])
async def test_logprobs_equal_transformers_and_peft(start, tmp_path, architecture, settings, temperature):
    model = save_tiny_model(tmp_path / "model", architecture, **settings)
    adapter = save_adapter(tmp_path / "adapter", model, seed=1)
    sampler = start(model, temperature=temperature)
    base = await begin(sampler, "base", tokens(20))
    Reference(model, temperature=temperature).check(tokens(20), base)
    assert (base.first_version, base.last_version) == (0, 0)

    await sampler.load(adapter, 1)
    reference = Reference(model, adapter, temperature=temperature)

    async def episode(name, prompt):
        sampled = []
        for turn, max_tokens in enumerate([3 + len(prompt) % 7, 9, 1]):
            completion = await begin(sampler, name, prompt, max_tokens, seed=turn)
            reference.check(prompt, completion)
            sampled += completion.ids
            prompt = prompt + completion.ids + tokens(6, turn)
        await sampler.release(name)
        return sampled

    prompts = [tokens(length, seed) for seed, length in enumerate([1, 2, 30, 700])]
    alone = [await episode("alone", prompt) for prompt in prompts]
    assert await asyncio.gather(*(episode(str(i), prompt) for i, prompt in enumerate(prompts))) == alone


async def test_tokens_follow_the_whole_distribution_whatever_generation_config_says(start, tmp_path):
    model = save_tiny_model(tmp_path, vocab_size=16)
    settings = {"do_sample": True, "top_k": 2, "top_p": 0.1, "temperature": 0.1, "repetition_penalty": 5.0}
    (model / "generation_config.json").write_text(json.dumps(settings))
    sampler, prompt, draws = start(model, temperature=0.8, cache_tokens=400), [3], 1500

    turns = [begin(sampler, str(seed), prompt, 1, seed=seed) for seed in range(draws)]
    ids = [completion.ids[0] for completion in await asyncio.gather(*turns)]

    expected = Reference(model, temperature=0.8).distributions(prompt)[-1].exp() * draws
    chi_square = ((torch.tensor(ids).bincount(minlength=16) - expected) ** 2 / expected).sum()
    assert chi_square < 37.7  # The 99.9th percentile at 15 degrees of freedom.


async def test_the_seed_decides_the_turn(start):
    sampler = start()
    turns = [begin(sampler, name, tokens(5), seed=seed) for name, seed in [("a", 1), ("b", 1), ("c", 2)]]
    first, same, other = await asyncio.gather(*turns)
    assert first.ids == same.ids != other.ids


async def test_a_turn_ends_on_a_stop_id_or_at_max_tokens(start):
    sampler = start()
    free = await begin(sampler, "a", tokens(5), 10)
    assert (len(free.ids), free.stopped) == (10, False)
    for max_tokens in (10, 4):
        stopped = await begin(sampler, "a", tokens(5), max_tokens, stop_ids={free.ids[3]})
        assert (stopped.ids, len(stopped.logprobs), stopped.stopped) == (free.ids[:4], 4, True)


async def test_a_turn_is_capped_at_the_context(start, tmp_path):
    sampler = start(save_tiny_model(tmp_path, max_position_embeddings=32))
    completion = await begin(sampler, "a", tokens(29), 100_000)
    assert (len(completion.ids), completion.stopped) == (3, False)


def test_starting_prints_nothing(model):
    program = (
        "import pathlib, sys, faraday.sampler.protocol; assert 'torch' not in sys.modules;"
        "from faraday.sampler.in_process import InProcessSampler;"
        "InProcessSampler(pathlib.Path(sys.argv[1])).close()"
    )
    done = subprocess.run([sys.executable, "-c", program, model], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
