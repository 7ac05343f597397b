"""FlashAttention-4 needs a GPU, so plain torch stands behind its two functions here."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from faraday.trainer import attention_kernels
from tests.trainer import oracle


def plain(q, k, v, bounds):
    each = zip(*(x.transpose(0, 1).split(bounds.diff().tolist(), dim=1) for x in (q, k, v)), strict=True)
    mixed = [F.scaled_dot_product_attention(*own, is_causal=True, enable_gqa=True) for own in each]
    return torch.cat(mixed, dim=1).transpose(0, 1).contiguous()


@pytest.mark.parametrize(("keep_attention", "passes"), [(False, 2), (True, 1)])
def test_flash_4_gives_the_same_gradient_and_can_be_kept(
    start, saved, llama, monkeypatch, keep_attention, passes
):
    def gradients():
        trainer = start(llama, recompute=True, keep_attention=keep_attention)
        trainer.sft_step(oracle.random_sequences(), lr=1e-3)
        return {name: x for name, x in oracle.first_gradients(saved(trainer)).items() if "lora_B" in name}

    def forward(q, k, v, *, cu_seqlens_q, max_seqlen_q, **_):
        assert cu_seqlens_q.dtype == torch.int32 and max_seqlen_q == cu_seqlens_q.diff().max()
        calls.append("forward")
        return plain(q, k, v, cu_seqlens_q), q.new_zeros(q.shape[1], len(q)), None, None, None

    def backward(q, k, v, mixed, grad, _log_sums, *, cu_seqlens_q, **_):
        calls.append("back")
        again, pull_back = torch.func.vjp(lambda *qkv: plain(*qkv, cu_seqlens_q), q, k, v)
        torch.testing.assert_close(mixed, again)
        return pull_back(grad)

    expected, calls = gradients(), []
    library = SimpleNamespace(_flash_attn_fwd=forward, _flash_attn_bwd=backward)
    monkeypatch.setattr(attention_kernels, "_flash_4", lambda: library)
    monkeypatch.setattr(attention_kernels, "uses_flash_4", lambda _: True)
    assert oracle.worst_relative_error(gradients(), expected) < 1e-5
    assert calls.count("forward") == passes * calls.count("back") > 0
