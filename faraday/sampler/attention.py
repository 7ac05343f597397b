"""Attention for the in-process sampler, over a ragged batch in which each sequence has its own KV cache."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

RAGGED_ATTENTION = "faraday_ragged"


@dataclass
class KVCache:
    """The keys and values of `ids`, in a buffer of shape [layer, key or value, KV head, position, dim]."""

    buffer: Tensor
    ids: list[int] = field(default_factory=list)

    @classmethod
    def empty(cls, config: PreTrainedConfig, capacity: int, device: torch.device, dtype: torch.dtype) -> Self:
        layers, heads, size = config.num_hidden_layers, config.num_key_value_heads, config.head_dim
        like = torch.empty(0, device=device, dtype=dtype)
        if _has_packed_kernel(like):  # It reads a position at a time.
            return cls(like.new_empty(layers, capacity, 2, heads, size).movedim(1, 3))
        return cls(like.new_empty(layers, 2, heads, capacity, size))

    @property
    def capacity(self) -> int:
        return self.buffer.shape[3]

    def common_prefix(self, ids: list[int]) -> int:
        """How many of the first `ids` this cache holds."""
        differences = (
            i for i, (ours, theirs) in enumerate(zip(self.ids, ids, strict=False)) if ours != theirs
        )
        return next(differences, min(len(self.ids), len(ids)))

    def copy_prefix(self, source: "KVCache", length: int) -> None:
        self.buffer[:, :, :, :length] = source.buffer[:, :, :, :length]
        self.ids = source.ids[:length]


class Segment:
    """One sequence's share of a forward pass: `ids`, which follow those in its cache."""

    def __init__(self, cache: KVCache, ids: list[int]) -> None:
        self.cache, self.ids = cache, ids
        self.start, self.end = len(cache.ids), len(cache.ids) + len(ids)


def attention_over(segments: list[Segment]) -> "_PerSequenceAttention | _PackedAttention":
    """What the model's layers take as `attention`. It makes its views once a pass, and not in each layer."""
    return (
        _PackedAttention(segments)
        if _has_packed_kernel(segments[0].cache.buffer)
        else _PerSequenceAttention(segments)
    )


def _has_packed_kernel(x: Tensor) -> bool:
    return x.is_cuda and x.dtype == torch.bfloat16 and torch.cuda.get_device_capability(x.device) >= (8, 0)


class _PackedAttention:
    """All sequences in one call of FlashAttention. A GPU runs small kernels faster than they are launched."""

    def __init__(self, segments: list[Segment]) -> None:
        buffers = [(segment.cache.buffer.movedim(3, 1), segment.start, segment.end) for segment in segments]
        self._new = list(zip(*(x[:, start:end].unbind() for x, start, end in buffers), strict=True))
        self._whole = list(zip(*(x[:, :end].unbind() for x, _, end in buffers), strict=True))
        self._lengths, totals = [len(s.ids) for s in segments], [s.end for s in segments]
        bounds = [[0, *accumulate(each)] for each in (self._lengths, totals)]
        on_device = segments[0].cache.buffer.new_tensor(bounds, dtype=torch.int32)
        self._layout = (*on_device, max(self._lengths), max(totals))

    def __call__(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        torch._foreach_copy_(self._new[layer], key_value.movedim(2, 0).contiguous().split(self._lengths))
        inputs = query[0].transpose(0, 1), *torch.cat(self._whole[layer]).unbind(1)
        # Its causal mask takes a sequence's queries to be its last positions.
        mixed: Tensor = torch.ops.aten._flash_attention_forward(
            *inputs, *self._layout, dropout_p=0.0, is_causal=True, return_debug_mask=False, scale=scale
        )[0]
        return mixed[None]


class _PerSequenceAttention:
    """Each sequence on its cache where it lies. A CPU would spend more on copying them together."""

    def __init__(self, segments: list[Segment]) -> None:
        self._lengths = [len(segment.ids) for segment in segments]
        self._sequences = [_SequenceAttention(segment) for segment in segments]

    def __call__(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        parts = (x.split(self._lengths, dim=2) for x in (query, key_value))
        each = zip(self._sequences, *parts, strict=True)
        return torch.cat([own.attend(layer, q, kv, scale) for own, q, kv in each], dim=2).transpose(1, 2)


class _SequenceAttention:
    def __init__(self, segment: Segment) -> None:
        buffer, start, end = segment.cache.buffer, segment.start, segment.end
        self._new = buffer[:, :, :, start:end].unbind()
        self._keys = buffer[:, :1, :, :end].unbind()
        self._values = buffer[:, 1:, :, :end].unbind()
        self._mask = None
        if end - start > 1:
            self._mask = buffer.new_full((end - start, end), -torch.inf).triu_(start + 1)

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        self._new[layer].copy_(key_value)
        keys, values = self._keys[layer], self._values[layer]
        if self._mask is not None:
            return scaled_dot_product_attention(query, keys, values, self._mask, scale=scale, enable_gqa=True)
        # A lone token needs no mask, so the heads that share keys can pose as positions and read them once.
        grouped = query.view(1, keys.shape[1], -1, keys.shape[3])
        return scaled_dot_product_attention(grouped, keys, values, scale=scale).reshape(query.shape)


def _ragged_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    attention: _PerSequenceAttention | _PackedAttention,
    **_: object,
) -> tuple[Tensor, None]:
    """Store the keys and values, and attend: from [1, head, token, dim] to [1, token, head, dim]."""
    return attention(module.layer_idx, query, torch.cat([key, value]), scaling), None


AttentionInterface.register(RAGGED_ATTENTION, _ragged_attention)
