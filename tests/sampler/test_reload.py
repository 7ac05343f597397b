"""Changing the adapter in place."""

import asyncio
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, DynamicCache

from faraday.sampler.model import PolicyModel
from faraday.sampler.protocol import SamplerError
from tests.sampler.reference import Reference, begin, save_adapter, tokens

KEY = "base_model.model.model.layers.1.self_attn.v_proj.lora_B.weight"


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
async def test_b_after_a_with_a_warm_cache_equals_a_cold_b(start, model, adapter, tmp_path, dtype):
    base = (model / "model.safetensors").read_bytes()
    warm, cold = start(dtype=dtype), start(dtype=dtype)
    await warm.load(shutil.copytree(adapter, tmp_path / "adapter"), 1)
    prompt = tokens(30) + (await begin(warm, "a", tokens(30))).ids
    # Under the same name, and with fewer targets, so that the other projections must return to the base.
    b = save_adapter(tmp_path / "adapter", model, seed=2, target_modules=["v_proj"])
    await warm.load(b, 2)
    await cold.load(b, 2)
    assert await begin(warm, "a", prompt) == await begin(cold, "a", prompt)
    assert (model / "model.safetensors").read_bytes() == base


async def test_a_running_turn_continues_on_the_new_weights(start, passes, model, adapter):
    sampler, prompt = start(), tokens(20)
    turn = begin(sampler, "a", prompt, 10)
    async with passes.held_at(4):
        loaded = asyncio.create_task(sampler.load(adapter, 7))
        sibling = begin(sampler, "b", prompt)
    await loaded
    spanning = await turn
    assert (spanning.first_version, spanning.last_version) == (0, 7)

    old, new, cache = Reference(model), Reference(model, adapter), DynamicCache()
    before = old.distributions(prompt + spanning.ids[:3], past_key_values=cache)[-4:]
    after = new.distributions(spanning.ids[3:-1], past_key_values=cache)
    expected = torch.cat([before, after])[range(10), spanning.ids]
    assert spanning.logprobs == pytest.approx(expected.tolist(), abs=5e-5)

    # Neither a sibling nor the next turn builds on that mixed cache.
    new.check(prompt, await sibling)
    following = await begin(sampler, "a", prompt + spanning.ids)
    new.check(prompt + spanning.ids, following)
    assert (following.first_version, following.last_version) == (7, 7)


@pytest.mark.parametrize("version", [0, 3])
async def test_a_frozen_version_outlasts_a_load_in_the_middle_of_its_turn(
    start, passes, model, adapter, tmp_path, version
):
    sampler, prompt, newer = start(), tokens(20), save_adapter(tmp_path, model, seed=2)
    weights = adapter if version else None
    await sampler.freeze(newer, 1)
    await sampler.freeze(weights, version)
    turn = begin(sampler, "a", prompt, 10, frozen=version)
    async with passes.held_at(4):
        loaded = asyncio.create_task(sampler.load(newer, 7))
        live = begin(sampler, "b", prompt)
    await loaded
    Reference(model, newer).check(prompt, await live)
    for completion in (await turn, await begin(sampler, "c", prompt, frozen=version)):
        Reference(model, weights).check(prompt, completion)
        assert (completion.first_version, completion.last_version) == (version, version)


async def test_a_frozen_turn_fails_rather_than_change_its_weights(start, passes, model, adapter, tmp_path):
    sampler = start()
    await sampler.freeze(None, 0)
    turn = begin(sampler, "a", tokens(20), frozen=0)
    async with passes.held_at(2):
        replaced = asyncio.create_task(sampler.freeze(adapter, 2))
    await replaced
    for late in (turn, begin(sampler, "b", tokens(20), frozen=0)):
        with pytest.raises(SamplerError):
            await late
    with pytest.raises(SamplerError, match="Cannot load"):
        await sampler.freeze(tmp_path / "missing", 4)
    Reference(model).check(tokens(20), await begin(sampler, "c", tokens(20)))


async def test_a_half_prefilled_prompt_starts_again(start, passes, model, adapter):
    sampler = start()
    turn = begin(sampler, "a", tokens(600))
    async with passes.held_at(1):
        loaded = asyncio.create_task(sampler.load(adapter, 1))
    await loaded
    Reference(model, adapter).check(tokens(600), await turn)
    assert (await turn).first_version == 1


async def test_the_adapter_is_read_once(start, model, adapter, tmp_path):
    sampler = start()
    await sampler.load(shutil.copytree(adapter, tmp_path / "copy"), 1)
    shutil.rmtree(tmp_path / "copy")
    Reference(model, adapter).check(tokens(9), await begin(sampler, "a", tokens(9)))


@pytest.mark.parametrize("settings", [{"use_rslora": True}, {"target_modules": r".*\.0\.mlp\.\w+_proj"}])
async def test_peft_settings_on_a_sharded_bf16_checkpoint(start, model, tmp_path, settings):
    sharded = tmp_path / "sharded"
    AutoModelForCausalLM.from_pretrained(model).bfloat16().save_pretrained(sharded, max_shard_size="30KB")
    assert not (sharded / "model.safetensors").exists()
    adapter = save_adapter(tmp_path / "adapter", model, seed=1, **settings)
    sampler = start(sharded)
    await sampler.load(adapter, 1)
    Reference(sharded, adapter).check(tokens(9), await begin(sampler, "a", tokens(9)))


@torch.no_grad()
def test_bf16_keeps_a_small_adapter_unmerged_as_peft_does(model, tmp_path):
    adapter = save_adapter(tmp_path, model, seed=1, std=1e-3)
    (policy := PolicyModel(model, torch.device("cpu"), torch.bfloat16)).load_adapter(adapter)
    name = "model.layers.0.mlp.up_proj"
    theirs = Reference(model, adapter, dtype=torch.bfloat16).model.base_model.model.get_submodule(name)
    x = torch.randn(1, 100, theirs.in_features, generator=torch.Generator().manual_seed(0)).bfloat16()
    expected = theirs(x)
    theirs.merge()
    assert (theirs(x) == expected).float().mean() < 0.8
    assert (policy._model.get_submodule(name)(x) == expected).float().mean() > 0.98


async def test_bf16_samples_as_peft_does(start, model, adapter):
    sampler, reference = start(dtype="bf16"), Reference(model, adapter, dtype=torch.bfloat16)
    await sampler.load(adapter, 1)
    longer = await begin(sampler, "a", tokens(30), 20)
    assert longer.logprobs == pytest.approx(reference.logprobs(tokens(30), longer.ids), abs=0.1)


def with_tensors(edit):
    def spoil(folder):
        file = folder / "adapter_model.safetensors"
        save_file(edit(load_file(file)), file)

    return spoil


def with_settings(**settings):
    def spoil(folder):
        file = folder / "adapter_config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (with_tensors(lambda t: {key.replace("base_model.", ""): t[key] for key in t}), "match no"),
        (with_tensors(lambda t: {key: t[key] for key in t if ".1." not in key}), "lacks 14 keys"),
        (with_tensors(lambda t: t | {KEY: t[KEY][:1].clone()}), "shapes"),
        (with_tensors(lambda t: t | {KEY: t[KEY].index_fill(0, torch.tensor(3), torch.nan)}), "not finite"),
        (with_tensors(lambda t: {key: t[key] * 1e30 for key in t}), "not finite"),
        (with_settings(r=8), "shapes"),
        (with_settings(lora_alpha=float("inf")), "not finite"),
        (with_settings(target_modules=["wq"]), "targets none"),
        (with_settings(alpha_pattern={"q_proj": 1}), "alpha_pattern"),
        (with_settings(peft_type="IA3"), "not a LoRA"),
        (lambda folder: (folder / "adapter_config.json").write_text("{}"), "settings lack"),
        (lambda folder: (folder / "adapter_model.safetensors").write_bytes(b"cut"), "Cannot load"),
        (shutil.rmtree, "No such file"),
    ],
)
async def test_a_bad_adapter_is_refused_and_changes_nothing(start, model, adapter, tmp_path, spoil, message):
    sampler = start()
    await sampler.load(adapter, 1)
    before = await begin(sampler, "a", tokens(9))
    await sampler.release("a")
    spoil(save_adapter(tmp_path / "bad", model, seed=2))
    with pytest.raises(SamplerError, match=message):
        await sampler.load(tmp_path / "bad", 2)
    assert await begin(sampler, "a", tokens(9)) == before
