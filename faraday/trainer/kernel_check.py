"""Compares each fused kernel's output and gradients with plain torch on the CPU, as the trainer starts."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from faraday.errors import FaradayError
from faraday.trainer import attention_kernels, delta_rule, elementwise, head, layout
from faraday.trainer.architecture import Architecture
from faraday.trainer.autotuning import compiling_in_parallel
from faraday.trainer.packing import Sequences, pack
from faraday.trainer.spec import TokenSequence

# Of a tensor's error, relative to its norm. Rounding to bf16 gives about 0.005, and kernels on a GPU may
# multiply fp32 numbers as TF32.
BOUND = 0.05
LENGTHS = (333, 70)  # They end partway through a kernel's blocks, and the second must start afresh.

_TUNING_TOKENS = 8192
_HEAD_TOKENS, _HEAD_VOCABULARY = 64, 4096
_COMPILER_HINT = "Triton needs a C compiler. With TORCH_COMPILE_DISABLE=1 it runs uncompiled, and slower."
_FLA_HINT = "If it is missing or old: pip install 'flash-linear-attention>=0.6.2,<0.7'"


@dataclass(frozen=True)
class KernelCase:
    name: str
    run: Callable[..., Tensor]
    """It takes a `Sequences` and the inputs, whose device chooses between the kernel and plain torch."""
    inputs: dict[str, Tensor]
    frozen: Sequence[str] = ()
    in_fp32: Sequence[str] = ()
    hint: str = ""

    def rounded(self, dtype: torch.dtype) -> dict[str, Tensor]:
        return {name: x if name in self.in_fp32 else x.to(dtype) for name, x in self.inputs.items()}


def check_kernels(shape: Architecture, tp: int, cp: int, device: torch.device, dtype: torch.dtype) -> None:
    """Refuse a kernel that fails or errs, on the widths that one rank of this layout has."""
    if device.type == "cuda":
        tune_kernels(shape, tp * cp, device, dtype)
    for kernel in kernels(shape, tp, cp, sum(LENGTHS)):
        with _naming_failures(kernel):
            errors = kernel_errors(kernel, LENGTHS, device, dtype)
        for part, size in errors.items():
            if not size <= BOUND:
                raise FaradayError(
                    f"The kernel for {kernel.name} disagrees with plain torch: its {part} has an error of "
                    f"{size:.0%}, and the bound is {BOUND:.0%}. Training would be wrong. Check that the "
                    "driver suits torch, and that torch is the version in constraints.txt."
                )


def tune_kernels(shape: Architecture, ranks: int, device: torch.device, dtype: torch.dtype) -> None:
    """Run the delta-net on a long sequence. Its kernels keep the block sizes that won in their first call."""
    for kernel in _delta_net_kernels(shape, ranks, _TUNING_TOKENS, partial(torch.randn, device=device)):
        with _naming_failures(kernel), compiling_in_parallel():
            _results(kernel, kernel.rounded(dtype), [_TUNING_TOKENS])


@contextmanager
def _naming_failures(kernel: KernelCase) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library and compiler has its own kinds
        raise FaradayError(f"The kernel for {kernel.name} failed: {error}. {kernel.hint}".strip()) from error


def kernels(shape: Architecture, tp: int, cp: int, tokens: int) -> Iterator[KernelCase]:
    """The model's kernels, each with random inputs of its real widths."""
    generator, ranks = torch.Generator().manual_seed(0), tp * cp

    def normal(*size: int) -> Tensor:
        return torch.randn(size, generator=generator)

    heads, size = shape.heads // ranks, shape.head_size
    kv_heads = shape.kv_heads // ranks if shape.kv_heads % ranks == 0 else 1
    yield KernelCase(
        "attention",
        lambda sequences, q, k, v: attention_kernels.attend(q, k, v, sequences),
        {
            "queries": normal(tokens, heads, size),
            "keys": normal(tokens, kv_heads, size),
            "values": normal(tokens, kv_heads, size),
        },
        hint="If FlashAttention-4 is installed, `pip uninstall flash-attn-4` brings back torch's kernel.",
    )
    yield from _compiled_kernels(shape, tp, cp, tokens, normal)
    table = normal(_HEAD_VOCABULARY, shape.hidden_size) / shape.hidden_size**0.5
    yield KernelCase(
        "the LM head",
        lambda _, x, weight: head.token_logprobs(x, weight, torch.arange(len(x), device=x.device), 1.0)[0],
        {"input": normal(_HEAD_TOKENS, shape.hidden_size), "weight": table},
        frozen=["weight"],
    )
    yield from _delta_net_kernels(shape, ranks, tokens, normal)


def _delta_net_kernels(
    shape: Architecture, ranks: int, tokens: int, normal: Callable[..., Tensor]
) -> Iterator[KernelCase]:
    if (net := shape.delta_net) is None:
        return
    key_size, value_size = (net.key_heads // ranks, net.key_size), (net.value_heads // ranks, net.value_size)
    for part, channels in (("keys", math.prod(key_size)), ("values", math.prod(value_size))):
        yield KernelCase(
            f"the {part}' convolution",
            lambda sequences, x, taps: delta_rule.convolve(x, taps, sequences),
            {"input": normal(tokens, channels), "taps": normal(channels, net.conv_width)},
            frozen=["taps"],
            hint=_FLA_HINT,
        )
    yield KernelCase(
        "the delta rule",
        lambda sequences, q, k, v, decays, betas: delta_rule.scan(q, k, v, decays, betas, sequences),
        {
            "queries": normal(tokens, *key_size),
            "keys": normal(tokens, *key_size),
            "values": normal(tokens, *value_size),
            "decays": -0.05 * F.softplus(normal(tokens, value_size[0])),  # slow, so that a leaked state shows
            "betas": normal(tokens, value_size[0]).sigmoid(),
        },
        in_fp32=["decays"],
        hint=_FLA_HINT,
    )


def _compiled_kernels(
    shape: Architecture, tp: int, cp: int, tokens: int, normal: Callable[..., Tensor]
) -> Iterator[KernelCase]:
    """Each width and stride is compiled to a kernel of its own, so these are laid out as in the layers."""

    def case(name: str, run: Callable[..., Tensor], **inputs: Tensor) -> KernelCase:
        in_fp32 = ["weight"] * (shape.zero_centred_norms and "delta-net" not in name)
        frozen = ["weight", "cosines", "sines"]
        return KernelCase(name, lambda _, *each: run(*each), inputs, frozen, in_fp32, _COMPILER_HINT)

    def projected(x: Tensor, of_delta_net: bool, head_stride: int) -> Tensor:
        """[tokens, heads, size] as a view of a layer's fused projection."""
        layer = next(i for i in range(shape.layers) if bool(shape.delta_net_at(i)) == of_delta_net)
        row = sum(next(layout.layer_linears(shape, layer)).outputs.values()) // tp
        return x.new_empty_strided(x.shape, (row, head_stride, 1)).copy_(x)

    def by_rank(x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (cp, -1))

    def arrived(x: Tensor) -> Tensor:
        """As `to_tokens` returns it."""
        return by_rank(x).transpose(0, 1).contiguous().transpose(0, 1)

    def rotated(head_stride: int, x: Tensor, cos: Tensor, sin: Tensor, weight: Tensor) -> Tensor:
        x = projected(x, False, head_stride)
        return elementwise.norm_and_rotate(x, cos, sin, weight if shape.qk_norm else None, shape.norm_eps)

    eps, states, weight = shape.norm_eps, normal(tokens, shape.hidden_size), normal(shape.hidden_size)
    yield case("RMSNorm", lambda x, w: elementwise.rms_norm(x, w, eps), input=states, weight=weight)
    yield case(
        "the residual and RMSNorm",
        lambda x, update, w: torch.stack(elementwise.add_and_norm(x, update, w, eps)),
        input=states,
        update=normal(*states.shape),
        weight=weight,
    )
    yield case("SwiGLU", elementwise.swiglu, input=normal(tokens, 2 * shape.mlp_size // tp))
    if not all(map(shape.delta_net_at, range(shape.layers))):
        size, angles = shape.head_size, normal(tokens, 1, shape.rotary_size // 2)
        rotation = {"cosines": angles.cos(), "sines": angles.sin(), "weight": normal(size)}
        queries, keys = (normal(tokens, heads // tp, size) for heads in (shape.heads, shape.kv_heads))
        stride = size * (1 + shape.attention_gate)
        yield case("the queries' rotary embedding", partial(rotated, stride), input=queries, **rotation)
        yield case("the keys' rotary embedding", partial(rotated, size), input=keys, **rotation)
        if shape.attention_gate:
            yield case(
                "attention's gate",
                lambda x, gate: elementwise.sigmoid_gate(arrived(x), by_rank(projected(gate, False, stride))),
                input=queries,
                gate=normal(*queries.shape),
            )
    if net := next(filter(None, map(shape.delta_net_at, range(shape.layers))), None):
        values = normal(tokens, net.value_heads // tp, net.value_size)
        yield case(
            "the delta-net's gated norm",
            lambda x, gate, weight: elementwise.gated_norm(
                arrived(x), by_rank(projected(gate, True, gate.shape[2])), weight, eps
            ),
            input=values,
            gate=normal(*values.shape),
            weight=normal(net.value_size),
        )


def kernel_errors(
    kernel: KernelCase, lengths: Sequence[int], device: torch.device, dtype: torch.dtype
) -> dict[str, float]:
    """The relative error of the output and of each gradient. Both sides get the same rounded inputs."""
    rounded = kernel.rounded(dtype)
    found = _results(kernel, {name: x.to(device) for name, x in rounded.items()}, lengths)
    expected = _results(kernel, {name: x.float() for name, x in rounded.items()}, lengths)
    return {part: ((found[part] - x).norm() / x.norm()).item() for part, x in expected.items()}


def _results(kernel: KernelCase, inputs: dict[str, Tensor], lengths: Sequence[int]) -> dict[str, Tensor]:
    leaves = {name: x.detach().requires_grad_(name not in kernel.frozen) for name, x in inputs.items()}
    texts = [TokenSequence([i] * (length + 1), [length]) for i, length in enumerate(lengths)]
    [batch] = pack(texts, sum(lengths), next(iter(inputs.values())).device)
    with torch.no_grad():  # as in the base model's pass, for which other kernels are compiled
        alone = kernel.run(Sequences(batch, padding=0), *(x.detach() for x in leaves.values()))
    output = kernel.run(Sequences(batch, padding=0), *leaves.values())
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    output.backward(upstream.to(output))
    gradients = {f"gradient for the {name}": x.grad for name, x in leaves.items() if x.grad is not None}
    outputs = {"output": output, "output with no gradient": alone}
    return {part: x.detach().float().cpu() for part, x in (outputs | gradients).items()}
