import pytest
import torch
import torch.nn.functional as F

from faraday.trainer.cpu_attention import attend_in_blocks


@pytest.mark.parametrize(
    ("queries", "keys"), [([1], [1]), ([300, 128, 5], [300, 128, 5]), ([9, 130, 1], [9, 200, 70])]
)
@pytest.mark.parametrize("kv_heads", [2, 6])
def test_it_equals_torchs_attention_and_gives_padding_zeros(queries, keys, kv_heads):
    random = torch.Generator().manual_seed(0)
    q, k, v = inputs = [
        torch.randn(rows, heads, 8, generator=random, requires_grad=True)
        for rows, heads in [(sum(queries) + 3, 6), (sum(keys), kv_heads), (sum(keys), kv_heads)]
    ]
    parts = []
    for sequence in zip(q[:-3].split(queries), k.split(keys), v.split(keys), strict=True):
        asking, length = len(sequence[0]), len(sequence[1])
        seen = torch.ones(asking, length, dtype=torch.bool).tril(length - asking)
        by_head = (x.transpose(0, 1) for x in sequence)
        parts.append(F.scaled_dot_product_attention(*by_head, seen, enable_gqa=True).transpose(0, 1))
    theirs, ours = torch.cat([*parts, torch.zeros(3, 6, 8)]), attend_in_blocks(q, k, v, queries, keys)
    torch.testing.assert_close(ours, theirs)
    upstream = torch.randn(ours.shape, generator=random)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, upstream) for x in (ours, theirs)))
