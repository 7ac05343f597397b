"""The official wheel has compiled kernels only for GPUs. These stand in for them on a CPU, in plain torch.

They cover causal attention over the whole context, and are meant for tests and trials: they aren't fast.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention
from vllm import _custom_ops
from vllm.lora.punica_wrapper.punica_cpu import PunicaWrapperCPU
from vllm.v1.worker import block_table
from vllm.v1.worker.cpu_worker import CPUWorker


class TorchWorker(CPUWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # On a CPU with these instructions, vLLM would repack bf16 weights for kernels that the wheel lacks.
        torch.cpu._is_avx512_bf16_supported = torch.cpu._is_amx_tile_supported = lambda: False
        compiled: Any = torch.ops._C
        compiled.init_cpu_memory_env = lambda _nodes: None
        compiled.fused_gumbel_argmax = _draw
        _custom_ops.cpu_attn_get_scheduler_metadata = lambda **_: torch.empty(0)
        _custom_ops.cpu_attn_reshape_and_cache = _store
        _custom_ops.cpu_attention_with_kv_cache = _attend
        block_table._COMPUTE_SLOT_MAPPING_KERNEL = _SlotMapping()
        PunicaWrapperCPU.add_lora_linear = _add_lora
        super().__init__(*args, **kwargs)

    def sample_tokens(self, *args: Any, **kwargs: Any) -> Any:
        """Hide the generators of requests that are partway through their prompts.

        vLLM draws a token for those too, and then rewinds the generator, which fails on a CPU.
        """
        generators, partway = self.model_runner.input_batch.generators, self.model_runner.discard_request_mask
        hidden = {row: generators.pop(row) for row in list(generators) if partway.np[row]}
        try:
            return super().sample_tokens(*args, **kwargs)
        finally:
            generators.update(hidden)


class _SlotMapping:
    """Finds each new token's place in the paged cache."""

    def register_warmup(self, *_: object, **__: object) -> None:
        """There is nothing to compile."""

    def __call__(self, requests: int, *arguments: Any) -> None:
        _tokens, _most_tokens, starts, positions, table, _stride, places, block_size, *_ = arguments
        for request, (start, end) in enumerate(pairwise(starts[: requests + 1].tolist())):
            own = positions[start:end]
            places[start:end] = table[request, own // block_size] * block_size + own % block_size


def _draw(logits: Tensor, seeds: Tensor) -> Tensor:
    """One token for each row, which depends on that row's seed and on no other row."""
    generators = (torch.Generator().manual_seed(seed) for seed in seeds.tolist())
    uniform = torch.stack([torch.rand(logits.shape[1], generator=g, dtype=torch.float64) for g in generators])
    return (logits - (-uniform.log()).log()).argmax(dim=1)


def _store(keys: Tensor, values: Tensor, *arguments: Any, **_: object) -> None:
    """Write keys and values into the caches, which are [block, head, token, channel]."""
    key_cache, value_cache, places, _instruction_set = arguments
    count, block_size = min(len(keys), len(places)), key_cache.shape[2]
    blocks, offsets = places[:count] // block_size, places[:count] % block_size
    key_cache[blocks, :, offsets] = keys[:count]
    value_cache[blocks, :, offsets] = values[:count]


def _attend(
    *,
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    output: Tensor,
    query_start_loc: Tensor,
    seq_lens: Tensor,
    scale: float,
    block_table: Tensor,
    **variants: Any,
) -> None:
    if variants["softcap"] or variants["alibi_slopes"] is not None or variants["s_aux"] is not None:
        raise NotImplementedError("On a CPU, vLLM has no soft cap, ALiBi or attention sinks.")
    if variants["sliding_window"] not in (None, -1, (-1, -1)):
        raise NotImplementedError("On a CPU, vLLM has no sliding window.")
    spans = pairwise(query_start_loc.tolist())
    for (start, end), length, blocks in zip(spans, seq_lens.tolist(), block_table, strict=False):
        used = blocks[: (length - 1) // key_cache.shape[2] + 1]
        keys = key_cache[used].movedim(1, 0).flatten(1, 2)[:, :length]
        values = value_cache[used].movedim(1, 0).flatten(1, 2)[:, :length]
        visible = torch.arange(length) <= torch.arange(length - (end - start), length)[:, None]
        mixed = scaled_dot_product_attention(
            query[start:end].movedim(1, 0)[None],
            keys[None],
            values[None],
            visible,
            scale=scale,
            enable_gqa=True,
        )
        output[start:end] = mixed[0].movedim(0, 1)


def _add_lora(
    wrapper: PunicaWrapperCPU,
    outputs: Tensor,
    inputs: Tensor,
    a_stacks: tuple[Tensor, ...],
    b_stacks: tuple[Tensor, ...],
    scale: float,
    widths: tuple[int, ...],
) -> None:
    """Add each token's LoRA update. A token uses one slot, or has no adapter."""
    for slot in range(len(a_stacks[0])):
        adapted = wrapper.token_lora_indices == slot
        if adapted.any():
            for part, a, b in zip(outputs.split(list(widths), dim=-1), a_stacks, b_stacks, strict=True):
                part[adapted] += scale * linear(linear(inputs[adapted], a[slot, 0]), b[slot, 0])
