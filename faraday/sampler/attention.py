"""Attention for a ragged batch: many sequences' new tokens in one row, each with its own KV cache."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

RAGGED_ATTENTION = "faraday_ragged"


@dataclass
class KVCache:
    """The keys and values of `ids`, in a buffer of shape [layer, key or value, KV head, position, dim]."""

    buffer: Tensor
    ids: list[int] = field(default_factory=list)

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
    """One sequence's share of a forward pass: `ids`, which follow those in its cache.

    Views and the mask are made here, once a pass, since in a small model doing so in each layer is costly.
    """

    def __init__(self, cache: KVCache, ids: list[int]) -> None:
        self.cache, self.ids = cache, ids
        start, end = len(cache.ids), len(cache.ids) + len(ids)
        self.positions = range(start, end)
        self._new = cache.buffer[:, :, :, start:end].unbind()
        self._keys = cache.buffer[:, :1, :, :end].unbind()
        self._values = cache.buffer[:, 1:, :, :end].unbind()
        self._mask = None
        if len(ids) > 1:
            self._mask = cache.buffer.new_full((len(ids), end), -torch.inf).triu_(start + 1)

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        """Store `key_value` [2, KV head, token, dim], and attend with `query` [1, head, token, dim]."""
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
    segments: list[Segment],
    **_: object,
) -> tuple[Tensor, None]:
    lengths = [len(segment.ids) for segment in segments]
    queries = query.split(lengths, dim=2)
    key_values = torch.cat([key, value]).split(lengths, dim=2)
    outputs = [
        segment.attend(module.layer_idx, q, kv, scaling)
        for segment, q, kv in zip(segments, queries, key_values, strict=True)
    ]
    return torch.cat(outputs, dim=2).transpose(1, 2), None


AttentionInterface.register(RAGGED_ATTENTION, _ragged_attention)
