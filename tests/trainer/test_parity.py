"""The trainer computes what transformers and PEFT compute."""

import json
import math
from functools import partial

import pytest
import torch
from transformers import AutoTokenizer

from faraday.algorithm import grpo_loss, policy_loss
from faraday.session.models import fetch_model
from faraday.trainer import elementwise
from faraday.trainer.spec import TokenSequence
from tests.support.tiny_models import save_tiny_model
from tests.trainer import oracle

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 6.0,
    "low_freq_factor": 1.5,
    "high_freq_factor": 5.0,
    "original_max_position_embeddings": 128,
}
MODELS = {
    "llama": ("llama", {}),
    "llama3": ("llama", {"tie_word_embeddings": True, "rope_parameters": LLAMA3_ROPE, "rms_norm_eps": 1e-2}),
    "llama-mha": ("llama", {"num_key_value_heads": 4}),
    "qwen3": ("qwen3", {"rms_norm_eps": 1e-2}),
    "qwen3-tied": ("qwen3", {"tie_word_embeddings": True, "num_key_value_heads": 1}),
    "qwen3_5": ("qwen3_5", {"rms_norm_eps": 1e-2}),
    "qwen3_5-tied": ("qwen3_5", {"tie_word_embeddings": True, "linear_num_value_heads": 4}),
    "qwen3_5_text": ("qwen3_5_text", {"linear_conv_kernel_dim": 3}),
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def pair(start, tmp_path):
    """Makes a trainer and a PEFT model with the same random base and adapter."""

    def pair(name, **settings):
        architecture, overrides = MODELS[name]
        folder = save_tiny_model(tmp_path / "model", architecture, **overrides)
        model = oracle.with_random_adapter(folder)
        model.save_pretrained(tmp_path / "adapter")
        trainer = start(folder, **{"max_grad_norm": math.inf, "device": DEVICE} | settings)
        trainer.load(tmp_path / "adapter")
        return trainer, model

    return pair


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *[(name, {}) for name in MODELS],
        ("llama", {"temperature": 0.6}),
        ("llama", {"micro_batch_tokens": 1}),
        ("qwen3", {"micro_batch_tokens": 64, "recompute": True}),
        ("qwen3_5", {"recompute": True, "keep_attention": True}),
        ("qwen3", {"recompute": True, "keep_attention": True, "keep_layers": 1}),
        ("qwen3", {"clip_low": 0.4, "clip_high": 0.1, "icepop": (0.5, 2.0), "kl_coef": 0.5}),
    ],
)
def test_a_step_matches_in_fp32(pair, saved, name, settings):
    rule = {key: settings[key] for key in settings.keys() & {"clip_low", "clip_high", "icepop", "kl_coef"}}
    trainer, model = pair(name, **{key: settings[key] for key in settings.keys() - rule.keys()})
    sequences = oracle.random_sequences()
    temperature = settings.get("temperature", 1.0)
    logprobs, entropies = oracle.reference(model, sequences, temperature)
    with torch.no_grad(), model.disable_adapter():
        base, _ = oracle.reference(model, sequences, temperature)
    assert (logprobs - base).abs().mean() > 0.05
    assert (oracle.flat(trainer.logprobs(sequences, adapter=False)) - base).abs().max() < 2e-5
    assert (oracle.flat(trainer.logprobs(sequences)) - logprobs).abs().max() < 2e-5

    batch = oracle.scored(sequences, trainer.logprobs(sequences))
    sampler, advantages = (
        oracle.flat(s.sampler_logprobs for s in batch),
        oracle.flat(s.advantages for s in batch),
    )
    expected = policy_loss(logprobs, sampler, base, advantages, total_tokens=len(logprobs), **rule)
    expected.loss.backward()
    gradients = oracle.peft_gradients(model)
    assert expected.clip_fraction > 0
    assert expected.masked_fraction > 0

    assert trainer.step(batch, partial(grpo_loss, **rule)) == pytest.approx(
        {
            "loss/total": expected.loss.item(),
            "loss/clip_fraction": expected.clip_fraction.item(),
            "loss/non_finite_tokens": 0,
            "icepop/masked_fraction": expected.masked_fraction.item(),
            "policy/entropy": entropies.mean().item(),
            "policy/kl": expected.kl.item(),
            "sampler/js_divergence": expected.js_divergence.item(),
            "sampler/logprob_gap": expected.logprob_gap.item(),
            "optim/grad_norm": torch.nn.utils.get_total_norm(gradients.values()).item(),
            "optim/skipped": 0,
            "tokens/policy": 82,
            "tokens/total": 166,
        },
        rel=1e-4,
    )
    assert oracle.worst_relative_error(oracle.first_gradients(saved(trainer)), gradients) < 2e-5


@pytest.mark.compiler
def test_the_compiled_steps_match_and_compile_once_for_all_lengths(pair, saved, monkeypatch):
    monkeypatch.setattr(elementwise, "_is_compiled", lambda _: True)
    trainer, model = pair("qwen3_5", recompute=True, keep_attention=True)
    sequences = oracle.random_sequences()
    (-oracle.reference(model, sequences)[0].mean()).backward()
    trainer.sft_step(sequences, lr=1e-3)
    gradients = oracle.first_gradients(saved(trainer))
    assert oracle.worst_relative_error(gradients, oracle.peft_gradients(model)) < 1e-4

    with torch.compiler.set_stance("fail_on_recompile"):
        trainer.sft_step(sequences[1:], lr=1e-3)


def test_with_no_kl_term_the_base_model_is_not_run_and_the_update_is_the_same(pair, saved):
    sequences, results = oracle.random_sequences(), []
    for loss in (partial(grpo_loss, kl_coef=0), lambda batch: grpo_loss(batch, kl_coef=0)):
        trainer, _ = pair("qwen3")
        batch, passes = oracle.scored(sequences, trainer.logprobs(sequences)), []
        trainer._model.register_forward_hook(lambda *_, passes=passes: passes.append(1))
        metrics = trainer.step(batch, loss)
        results.append((len(passes), metrics, (saved(trainer) / "adapter_model.safetensors").read_bytes()))
    (passes, metrics, adapter), (all_passes, all_metrics, same_adapter) = results
    assert (passes, all_passes) == (1, 2)
    assert all_metrics.pop("policy/kl") > 0
    assert metrics == all_metrics and adapter == same_adapter


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5"])
@pytest.mark.parametrize("settings", [{}, {"micro_batch_tokens": 30, "recompute": True}])
def test_siblings_that_share_their_beginnings_match(pair, saved, name, settings):
    trainer, model = pair(name, **settings)
    trunk = list(range(1, 21))
    endings = [[30, 31, 32], [30, 31, 32], [30, 31], [30, 40, 32, 33], [50] * 9, []]
    sequences = [TokenSequence(trunk + end, list(range(15, 20 + len(end)))) for end in endings]
    logprobs, _ = oracle.reference(model, sequences)
    assert (oracle.flat(trainer.logprobs(sequences)) - logprobs).abs().max() < 2e-5

    batch = oracle.scored(sequences, trainer.logprobs(sequences))
    with torch.no_grad(), model.disable_adapter():
        base, _ = oracle.reference(model, sequences)
    sampler, advantages = (
        oracle.flat(getattr(s, x) for s in batch) for x in ("sampler_logprobs", "advantages")
    )
    policy_loss(logprobs, sampler, base, advantages, total_tokens=len(logprobs)).loss.backward()
    trainer.step(batch)
    gradients = oracle.first_gradients(saved(trainer))
    assert oracle.worst_relative_error(gradients, oracle.peft_gradients(model)) < 2e-5


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_bf16_stays_close(pair, saved, name):
    trainer, model = pair(name, dtype="bf16")
    sequences = oracle.random_sequences()
    logprobs, _ = oracle.reference(model, sequences)
    (-logprobs.mean()).backward()
    assert 1e-4 < (oracle.flat(trainer.logprobs(sequences)) - logprobs).abs().max() < 0.05
    trainer.sft_step(sequences, lr=1e-3)
    gradients = oracle.first_gradients(saved(trainer))
    assert {x.dtype for x in gradients.values()} == {torch.float32}
    assert oracle.worst_relative_error(gradients, oracle.peft_gradients(model)) < 0.05


def test_imitation_follows_clipped_adam_on_cross_entropy(pair):
    trainer, model = pair("qwen3", temperature=0.6, betas=(0.8, 0.9), eps=1e-4, max_grad_norm=0.3)
    sequences = oracle.random_sequences()
    adam = torch.optim.Adam(model.parameters(), lr=3e-3, betas=(0.8, 0.9), eps=1e-4)
    for _ in range(4):
        adam.zero_grad()
        loss = -oracle.reference(model, sequences)[0].mean()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        adam.step()
        assert norm > 0.3
        expected = {"loss/total": loss.item(), "optim/grad_norm": norm.item()}
        assert trainer.sft_step(sequences, lr=3e-3) == pytest.approx(expected, rel=1e-4)


def test_a_config_from_transformers_4_means_the_same(start, tmp_path):
    save_tiny_model(tmp_path, rope_parameters=LLAMA3_ROPE, head_dim=12)
    sequences = oracle.random_sequences()
    expected, _ = oracle.reference(oracle.load_model(tmp_path), sequences)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    del config["head_dim"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert (oracle.flat(start(tmp_path).logprobs(sequences)) - expected).abs().max() < 2e-5


def test_the_real_smollm2(start, laptop):
    folder = fetch_model(laptop())
    texts = ["Momentum speeds up descent along a narrow valley.", "Run five seeds, then plot the mean."]
    tokens = AutoTokenizer.from_pretrained(folder)(texts).input_ids
    sequences = [TokenSequence(ids, list(range(1, len(ids)))) for ids in tokens]
    with torch.no_grad():
        expected, _ = oracle.reference(oracle.load_model(folder), sequences)
    assert (oracle.flat(start(folder).logprobs(sequences)) - expected).abs().max() < 2e-4
