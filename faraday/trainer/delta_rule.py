"""The two parts of a delta-net that look back in a sequence: its convolution and its recurrence.

On a GPU they are flash-linear-attention's kernels, and on a CPU plain torch. Both start afresh with each
sequence.
"""

from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor

from faraday.trainer.packing import Sequences

_CHUNK = 64


def convolve(x: Tensor, taps: Tensor, sequences: Sequences) -> Tensor:
    """SiLU of a causal convolution of each channel. `x` is [tokens, channels], `taps` [channels, width]."""
    if _uses_kernels(x):
        kernel = import_module("fla.modules.causal_conv1d").causal_conv1d
        convolved: Tensor = kernel(x[None], taps, activation="silu", cu_seqlens=sequences.bounds)[0]
        return convolved.squeeze(0)
    padded = (F.pad(own.T, (taps.shape[1] - 1, 0)) for own in x.split(sequences.lengths))
    return F.silu(torch.cat([F.conv1d(own, taps[:, None], groups=len(taps)).T for own in padded]))


def scan(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor, sequences: Sequences) -> Tensor:
    """The gated delta rule. With q and k scaled to unit length, each value head's state S and output o are

        S ← e^log_decay S        S ← S + k · beta (v − Sᵀk)ᵀ        o = Sᵀq / √(key size)

    `q` and `k` are [tokens, key heads, key size], `v` and the result [tokens, value heads, value size], and
    the others [tokens, value heads].
    """
    if _uses_kernels(q):
        kernel = import_module("fla.ops.gated_delta_rule").chunk_gated_delta_rule
        inputs = {"q": q[None], "k": k[None], "v": v[None], "g": log_decay[None], "beta": beta[None]}
        mixed: Tensor = kernel(**inputs, use_qk_l2norm_in_kernel=True, cu_seqlens=sequences.bounds)[0]
        return mixed.squeeze(0)
    q, k = (_unit(y.float()).repeat_interleave(v.shape[1] // y.shape[1], dim=1) for y in (q, k))
    by_head = (y.float().transpose(0, 1) for y in (q * q.shape[2] ** -0.5, k, v, log_decay, beta))
    each = zip(*(y.split(sequences.lengths, dim=1) for y in by_head), strict=True)
    return torch.cat([_scan_sequence(*own) for own in each], dim=1).transpose(0, 1).to(v.dtype)


def _scan_sequence(*inputs: Tensor) -> Tensor:
    """The delta rule on one sequence, heads first. Each chunk's writes solve one triangular system."""
    heads, _, key_size = inputs[0].shape
    state = inputs[0].new_zeros(heads, key_size, inputs[2].shape[2])
    outputs = []
    for q, k, v, log_decay, beta in zip(*(y.split(_CHUNK, dim=1) for y in inputs), strict=True):
        since_start, beta = log_decay.cumsum(1)[..., None], beta[..., None]
        between = (since_start - since_start.mT).tril().exp().tril()  # The inner tril prevents overflow.
        kept = since_start.exp()
        errors = beta * (v - kept * (k @ state))
        overlaps = beta * between * (k @ k.mT)
        writes = torch.linalg.solve_triangular(overlaps, errors, upper=False, unitriangular=True)
        outputs.append(kept * (q @ state) + (between * (q @ k.mT)) @ writes)
        state = kept[:, -1:] * state + (k * between[:, -1, :, None]).mT @ writes
    return torch.cat(outputs, dim=1)


def _unit(x: Tensor) -> Tensor:
    return x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def _uses_kernels(x: Tensor) -> bool:
    return x.is_cuda
