import math
import shutil

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file

from faraday.errors import FaradayError
from tests.support.tiny_models import save_tiny_model
from tests.trainer import oracle

SEQUENCES = oracle.random_sequences()


@pytest.fixture
def trained(start, llama):
    trainer = start(llama)
    for _ in range(2):
        trainer.sft_step(SEQUENCES, lr=5e-3)
    return trainer


@pytest.fixture
def batch(trained):
    return oracle.scored(SEQUENCES, trained.logprobs(SEQUENCES))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_resumed_trainer_takes_the_identical_step(start, saved, llama, trained, batch):
    resumed = start(llama, seed=9)
    folder = saved(trained)
    resumed.load(folder)
    shutil.rmtree(folder)
    assert resumed.step(batch) == trained.step(batch)
    assert contents(saved(resumed)) == contents(saved(trained))


def test_a_checkpoint_from_before_the_first_step_resumes_too(start, saved, llama, trained, batch):
    fresh = start(llama)
    trained.load(saved(fresh))
    assert trained.step(batch) == fresh.step(batch)
    assert contents(saved(trained)) == contents(saved(fresh))


def test_the_rate_stays_the_specs(start, saved, llama, trained, batch):
    frozen = start(llama, lr=0.0)
    frozen.load(saved(trained))
    frozen.step(batch)
    assert frozen.logprobs(SEQUENCES) == trained.logprobs(SEQUENCES)


def test_a_plain_adapter_starts_adam_afresh(saved, trained, batch):
    folder = saved(trained)
    (folder / "optimizer.safetensors").unlink()
    trained.load(folder)
    trained.step(batch)
    state = load_file(saved(trained) / "optimizer.safetensors")
    assert {x.item() for name, x in state.items() if name.endswith(".step")} == {1}


@pytest.mark.filterwarnings("error:.*adapter keys")
def test_peft_loads_a_checkpoint_as_it_is(saved, llama, trained):
    model = PeftModel.from_pretrained(oracle.load_model(llama), saved(trained))
    expected, _ = oracle.reference(model, SEQUENCES)
    assert (oracle.flat(trained.logprobs(SEQUENCES)) - expected).abs().max() < 2e-5
    assert (oracle.flat(trained.logprobs(SEQUENCES, adapter=False)) - expected).abs().mean() > 0.1


@pytest.mark.parametrize(
    ("model", "lora", "message"),
    [
        ({}, {"r": 8}, "rank 8, but this run has 4"),
        ({}, {"lora_alpha": 4}, "alpha 4, but this run has 6"),
        ({}, {"use_rslora": True}, "use_rslora"),
        ({}, {"init_lora_weights": "pissa"}, "init_lora_weights=pissa"),
        ({}, {"target_modules": ["q_proj"]}, "lacks .*down_proj"),
        ({"num_hidden_layers": 3}, {}, r"no place for .*layers\.2"),
        ({"intermediate_size": 64}, {}, r"has shape \(4, 64\), not \(4, 80\)"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(trained, tmp_path, model, lora, message):
    other = save_tiny_model(tmp_path / "model", **model)
    oracle.with_random_adapter(other, **lora).save_pretrained(tmp_path / "adapter")
    with pytest.raises(FaradayError, match=message):
        trained.load(tmp_path / "adapter")


def rewrite(file, change, version):
    tensors = {name: change(x) for name, x in load_file(file).items()}
    save_file(tensors, file, metadata={"format_version": version})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: rewrite(file, torch.clone, "2"), "format version 2"),
        (lambda file: rewrite(file, lambda x: x * math.nan, "1"), "not finite"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "Can't read .*optimizer"),
        (lambda file: shutil.rmtree(file.parent), "Can't read .*adapter_config"),
    ],
)
def test_a_failed_load_changes_nothing(start, saved, llama, trained, damage, message):
    folder = saved(start(llama, seed=9))
    damage(folder / "optimizer.safetensors")
    before = contents(saved(trained))
    with pytest.raises(FaradayError, match=message):
        trained.load(folder)
    assert contents(saved(trained)) == before


def test_nothing_is_overwritten(llama, trained):
    for write in (trained.save, trained.export_merged):
        with pytest.raises(FaradayError, match="empty folder"):
            write(llama)
