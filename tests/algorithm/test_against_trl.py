"""TRL's own GRPO loss, which is ours when the IcePop range is open and no clamp is reached."""

import pytest
import torch
from datasets import Dataset
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer

from faraday.algorithm import policy_loss
from tests.support.tiny_models import save_tiny_model


def test_loss_gradient_and_metrics_match_trls_dapo(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(GRPOTrainer, "_send_telemetry", lambda self: None)
    words = Tokenizer(WordLevel({"end": 0}, unk_token="end"))
    trl = GRPOTrainer(
        model=str(save_tiny_model(tmp_path)),
        reward_funcs=lambda completions, **_: [0.0] * len(completions),
        processing_class=PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end", pad_token="end"),
        train_dataset=Dataset.from_dict({"prompt": ["end"]}),
        args=GRPOConfig(
            output_dir=str(tmp_path / "out"),
            loss_type="dapo",
            epsilon=0.15,
            epsilon_high=0.35,
            beta=3e-3,
            use_bias_correction_kl=False,
            use_cpu=True,
            bf16=False,
            report_to="none",
        ),
    )
    random = torch.Generator().manual_seed(0)
    noise = 0.4 * torch.randn(4, 4, 50, generator=random)
    logprobs = (noise[0] - 3).requires_grad_()
    sampler, base, advantages = logprobs.detach() + noise[1], logprobs.detach() + noise[2], noise[3]
    mask = torch.arange(50) < torch.tensor([[1], [50], [20], [33]])
    ids = torch.zeros(4, 50, dtype=torch.long)
    trl.model.eval()
    trl._get_per_token_logps_and_entropies = lambda *_, **__: (logprobs, torch.zeros(4, 50), None)

    theirs = trl._compute_loss(
        trl.model,
        {
            "prompt_ids": ids,
            "prompt_mask": mask,
            "completion_ids": ids,
            "completion_mask": mask,
            "old_per_token_logps": sampler,
            "ref_per_token_logps": base,
            "advantages": advantages,
            "num_items_in_batch": mask.sum(),
        },
    )
    inputs = (x[mask] for x in (logprobs, sampler, base, advantages))
    ours = policy_loss(*inputs, total_tokens=int(mask.sum()), icepop=(0, torch.inf))

    torch.testing.assert_close(ours.loss, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, logprobs) for x in (ours.loss, theirs)), atol=1e-8, rtol=1e-5
    )
    assert ours.clip_fraction > 0.1
    assert [ours.clip_fraction.item()] == pytest.approx(trl._metrics["eval"]["clip_ratio/region_mean"])
    assert [ours.kl.item()] == pytest.approx(trl._metrics["eval"]["kl"], rel=1e-5)
