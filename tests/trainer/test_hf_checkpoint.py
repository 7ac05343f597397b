import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from faraday.errors import FaradayError
from tests.support.tiny_models import save_tiny_model
from tests.trainer import oracle

SEQUENCES = oracle.random_sequences()


@pytest.mark.parametrize(
    ("architecture", "tied", "stored", "shard_size", "bound"),
    [("llama", True, torch.float32, "1GB", 2e-5), ("qwen3", False, torch.bfloat16, "30KB", 0.03)],
)
def test_the_merged_model_equals_base_plus_adapter(
    start, tmp_path, architecture, tied, stored, shard_size, bound
):
    base, merged = tmp_path / "base", tmp_path / "merged"
    model = oracle.load_model(save_tiny_model(tmp_path / "source", architecture, tie_word_embeddings=tied))
    model.to(stored).save_pretrained(base, max_shard_size=shard_size)
    (base / "tokenizer_config.json").write_text("{}")
    (tmp_path / "blob").write_text("{{ messages }}")
    (base / "chat_template.jinja").symlink_to(tmp_path / "blob")  # As in the Hugging Face cache.
    wanted = {file.name for file in base.iterdir()}
    (base / "pytorch_model.bin").write_text("weights without the adapter")

    trainer = start(base)
    before = oracle.flat(trainer.logprobs(SEQUENCES))
    assert (before - oracle.reference(oracle.load_model(base), SEQUENCES)[0]).abs().max() < 2e-5
    trainer.sft_step(SEQUENCES, lr=2e-2)
    merged.mkdir()
    trainer.export_merged(merged)

    assert {file.name for file in merged.iterdir() if not file.is_symlink()} == wanted
    assert {x.dtype for file in merged.glob("*.safetensors") for x in load_file(file).values()} == {stored}
    expected, _ = oracle.reference(oracle.load_model(merged), SEQUENCES)
    assert (oracle.flat(trainer.logprobs(SEQUENCES)) - expected).abs().max() < bound
    assert (before - expected).abs().mean() > 0.1
    assert (oracle.flat(start(merged).logprobs(SEQUENCES)) - expected).abs().max() < 2e-5


def test_a_language_model_taken_out_of_a_multimodal_one_trains_and_merges(start, tmp_path):
    whole, text, merged = (tmp_path / name for name in ("whole", "text", "merged"))
    AutoModelForCausalLM.from_pretrained(save_tiny_model(whole, "qwen3_5")).save_pretrained(text)
    trainer = start(text)
    assert trainer.logprobs(SEQUENCES) == start(whole).logprobs(SEQUENCES)
    trainer.sft_step(SEQUENCES, lr=2e-2)
    merged.mkdir()
    trainer.export_merged(merged)
    expected, _ = oracle.reference(oracle.load_model(merged), SEQUENCES)
    assert (oracle.flat(trainer.logprobs(SEQUENCES)) - expected).abs().max() < 1e-4


def tied_model_with(folder, change):
    file = save_tiny_model(folder, tie_word_embeddings=True) / "model.safetensors"
    weights = {name: x.clone() for name, x in load_file(file).items()}
    save_file({name: x for name, x in (weights | change(weights)).items() if x is not None}, file)
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.norm.weight": None}, "model.norm.weight is missing"),
        ({"model.norm.weight": torch.ones(1)}, r"shape \(1,\), not \(48,\)"),
        ({"model.layers.0.self_attn.q_proj.bias": torch.ones(64)}, "no place for .*q_proj.bias"),
        ({"lm_head.weight": torch.ones(256, 48)}, "should be tied"),
    ],
)
def test_weights_that_contradict_the_config_are_refused(start, tmp_path, change, message):
    with pytest.raises(FaradayError, match=message):
        start(tied_model_with(tmp_path, lambda _: change))
    assert not dist.is_initialized()


def test_tied_embeddings_may_be_stored_twice(start, tmp_path):
    once = tied_model_with(tmp_path / "once", lambda _: {})
    twice = tied_model_with(
        tmp_path / "twice", lambda w: {"lm_head.weight": w["model.embed_tokens.weight"].clone()}
    )
    assert start(twice).logprobs(SEQUENCES) == start(once).logprobs(SEQUENCES)


@pytest.mark.parametrize(
    ("file", "message"),
    [("config.json", "Can't read .*config.json"), ("model.safetensors", "only safetensors")],
)
def test_a_missing_file_is_named(start, tmp_path, file, message):
    (save_tiny_model(tmp_path) / file).unlink()
    with pytest.raises(FaradayError, match=message):
        start(tmp_path)
