import math
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file

from faraday.errors import FaradayError
from faraday.trainer.spec import ScoredSequence, TokenSequence
from tests.support.tiny_models import save_tiny_model
from tests.trainer import oracle

SEQUENCES = oracle.random_sequences()


def test_a_sequence_does_not_see_its_neighbours(start, llama):
    trainer = start(llama)
    alone = [trainer.logprobs([sequence])[0] for sequence in SEQUENCES]
    torch.testing.assert_close(trainer.logprobs(SEQUENCES), alone, atol=1e-5, rtol=0)


def test_the_gradient_does_not_depend_on_micro_batches(start, saved, llama):
    sequences = [TokenSequence([5, 6], [1]), TokenSequence(list(range(101)), list(range(1, 101)))]
    together, apart = start(llama), start(llama, micro_batch_tokens=100)
    batch = oracle.scored(sequences, together.logprobs(sequences), noise=0)
    assert together.step(batch) == pytest.approx(apart.step(batch), abs=1e-5)
    torch.testing.assert_close(oracle.first_gradients(saved(together)), oracle.first_gradients(saved(apart)))


def test_a_step_follows_the_sign_of_the_advantage(start, llama):
    trainer = start(llama, temperature=0.6, lr=1e-3)
    good, bad = TokenSequence([1, 2, 3], [2]), TokenSequence([1, 2, 4], [2])
    before = trainer.logprobs([good, bad])
    metrics = trainer.step(
        [ScoredSequence(good.ids, [2], before[0], [1.0]), ScoredSequence(bad.ids, [2], before[1], [-1.0])]
    )
    after = trainer.logprobs([good, bad])
    assert metrics["sampler/logprob_gap"] == pytest.approx(0, abs=1e-6)
    assert after[0] > before[0]
    assert after[1] < before[1]
    assert trainer.logprobs([good, bad], adapter=False) == before


def test_the_seed_alone_decides_the_adapter(start, saved, llama):
    first, again, other = (saved(start(llama, seed=s)) / "adapter_model.safetensors" for s in (1, 1, 2))
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()


def test_recompute_keeps_far_less_for_the_backward_pass(start, llama):
    def numbers_kept(trainer):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            trainer.sft_step(SEQUENCES, lr=1e-3)
        return sum(sizes)

    assert numbers_kept(start(llama, recompute=True)) < numbers_kept(start(llama)) / 4


def test_a_nan_from_the_sampler_is_counted_and_training_goes_on(start, llama):
    trainer = start(llama)
    batch = oracle.scored(SEQUENCES, trainer.logprobs(SEQUENCES))
    batch[0].sampler_logprobs[3] = math.nan
    batch[2].advantages[0] = math.inf
    metrics = trainer.step(batch)
    assert (metrics["loss/non_finite_tokens"], metrics["optim/skipped"]) == (2, 0)
    assert all(map(math.isfinite, metrics.values()))
    assert oracle.flat(trainer.logprobs(SEQUENCES)).isfinite().all()


def test_a_non_finite_gradient_changes_nothing(start, saved, tmp_path):
    weights = load_file(save_tiny_model(tmp_path) / "model.safetensors")
    weights["model.embed_tokens.weight"][7] = math.nan
    save_file(weights, tmp_path / "nan.safetensors")
    (tmp_path / "nan.safetensors").replace(tmp_path / "model.safetensors")
    trainer = start(tmp_path)
    healthy = ScoredSequence([1, 2, 3], [2], [-5.5], [1.0])
    poisoned = replace(healthy, ids=[1, 7, 3])
    trainer.step([healthy])
    before = saved(trainer)

    metrics = trainer.step([healthy, poisoned])
    assert (metrics["optim/skipped"], metrics["loss/non_finite_tokens"]) == (1, 1)
    assert all(map(math.isfinite, metrics.values()))
    with pytest.raises(FaradayError, match="non-finite gradient"):
        trainer.sft_step([poisoned], lr=1e-3)
    for file in saved(trainer).iterdir():
        assert file.read_bytes() == (before / file.name).read_bytes()
    assert trainer.step([healthy])["optim/skipped"] == 0


def test_nothing_to_train_on(start, llama):
    trainer = start(llama)
    silent = ScoredSequence([1, 2], [], [], [])
    assert trainer.step([]) == {"optim/skipped": 1, "tokens/policy": 0, "tokens/total": 0}
    assert trainer.step([silent]) == {"optim/skipped": 1, "tokens/policy": 0, "tokens/total": 2}
    assert trainer.logprobs([silent, SEQUENCES[1]]) == [[], *trainer.logprobs([SEQUENCES[1]])]
    with pytest.raises(ValueError, match="no policy token"):
        trainer.sft_step([silent], lr=1e-3)


@pytest.mark.parametrize("token", [-1, 256])
def test_a_token_outside_the_vocabulary_is_refused(start, llama, token):
    with pytest.raises(ValueError, match="vocabulary of 256"):
        start(llama).logprobs([TokenSequence([1, token], [1])])


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_gpu_is_named(start, llama):
    with pytest.raises(FaradayError, match="finds no GPU"):
        start(llama, device="cuda")


def test_the_last_trainer_to_close_ends_the_process_groups(start, llama):
    first, second = start(llama), start(llama)
    expected = first.logprobs(SEQUENCES)
    first.close()
    first.close()
    assert second.logprobs(SEQUENCES) == expected
    second.close()
    assert not dist.is_initialized()
    with pytest.raises(RuntimeError, match="closed"):
        second.logprobs(SEQUENCES)


BARE_MACHINE = """
import sys
from pathlib import Path

sys.modules.update(dict.fromkeys(["ray", "vllm", "pydantic", "omegaconf", "peft", "faraday.store"]))
import faraday.algorithm, faraday.trainer.architecture
from faraday.trainer.spec import TokenSequence, TrainerSpec
assert "torch" not in sys.modules

from faraday.trainer.trainer import Trainer
Trainer(TrainerSpec(Path(sys.argv[1]), 4, 4, 1e-3)).sft_step([TokenSequence([1, 2], [1])], 1e-3)
"""


def test_it_trains_silently_without_ray_or_the_config_libraries(llama):
    run = subprocess.run([sys.executable, "-c", BARE_MACHINE, llama], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
