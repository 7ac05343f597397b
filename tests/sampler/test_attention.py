"""The GPU's packed attention, on a CPU with plain torch in place of its kernel. gpu-check runs the kernel."""

import asyncio
from itertools import pairwise

import torch
from torch.nn.functional import scaled_dot_product_attention

from tests.sampler.reference import Reference, begin, tokens


def flash(q, k, v, q_bounds, k_bounds, most_q, most_k, *, is_causal, scale, **_):
    assert is_causal and q_bounds.dtype == k_bounds.dtype == torch.int32
    assert (most_q, most_k) == (q_bounds.diff().max(), k_bounds.diff().max())
    outputs = []
    for (a, b), (c, d) in zip(pairwise(q_bounds.tolist()), pairwise(k_bounds.tolist()), strict=True):
        mask = torch.ones(b - a, d - c, dtype=torch.bool).tril((d - c) - (b - a))
        inputs = (x.transpose(0, 1) for x in (q[a:b], k[c:d], v[c:d]))
        outputs.append(scaled_dot_product_attention(*inputs, mask, scale=scale, enable_gqa=True))
    return (torch.cat(outputs, dim=1).transpose(0, 1),)


async def test_prefills_copied_prefixes_and_decodes_in_one_batch(start, passes, model, monkeypatch):
    monkeypatch.setattr("faraday.sampler.attention._has_packed_kernel", lambda _: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", flash)
    sampler, prompts = start(), [tokens(30), tokens(600, 1), tokens(30)[:12] + tokens(9, 2)]
    turns = [begin(sampler, "a", prompts[0])]
    async with passes.held_at(2):
        turns += [begin(sampler, "c", prompts[2]), begin(sampler, "b", prompts[1])]
    first, third, second = await asyncio.gather(*turns)
    assert passes.lengths[2] == [1, 9, 503]
    for prompt, completion in zip(prompts, (first, second, third), strict=True):
        Reference(model).check(prompt, completion)
