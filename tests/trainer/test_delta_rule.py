import pytest
import torch
import torch.nn.functional as F

from faraday.trainer import delta_rule
from faraday.trainer.packing import Sequences, pack
from faraday.trainer.spec import TokenSequence

CPU = torch.device("cpu")
LENGTHS = [1, 130, 64]


def token_by_token(q, k, v, log_decay, beta):
    q, k = (F.normalize(x, dim=-1).repeat_interleave(3, dim=1) for x in (q, k))
    state, outputs = v.new_zeros(6, 8, 5), []
    for t in range(len(q)):
        state = log_decay[t, :, None, None].exp() * state
        surprise = beta[t, :, None] * (v[t] - torch.einsum("hkv,hk->hv", state, k[t]))
        state = state + torch.einsum("hk,hv->hkv", k[t], surprise)
        outputs.append(torch.einsum("hkv,hk->hv", state, q[t]) / 8**0.5)
    return torch.stack(outputs)


@pytest.mark.parametrize("decay", [0.01, 30])  # The faster overflows if a chunk's decays are ever inverted.
def test_chunks_follow_the_recurrence_and_each_sequence_starts_afresh(decay):
    [batch] = pack([TokenSequence([i] * (n + 1), [n]) for i, n in enumerate(LENGTHS)], 1000, CPU)
    random, tokens = torch.Generator().manual_seed(0), sum(LENGTHS)
    q, k, v = (torch.randn(tokens, *size, generator=random) for size in ((2, 8), (2, 8), (6, 5)))
    rate, beta = torch.rand(2, tokens, 6, generator=random)
    inputs = [x.clone().requires_grad_() for x in (q, k, v, -decay * rate, beta)]

    ours = delta_rule.scan(*inputs, Sequences(batch, padding=0))
    each = zip(*(x.split(LENGTHS) for x in inputs), strict=True)
    expected = torch.cat([token_by_token(*own) for own in each])
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(x, inputs, v) for x in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)
