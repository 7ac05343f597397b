"""What the trainer is given, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np


@dataclass(frozen=True)
class TrainerSpec:
    """The trainer's configuration."""

    model: Path  # A Hugging Face checkpoint folder, with safetensors weights.
    lora_rank: int
    lora_alpha: float
    lr: float  # For Adam, with no weight decay.
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    max_grad_norm: float = 1.0
    temperature: float = 1.0  # The sampler's. It applies to the policy and to the base model.
    device: Literal["cpu", "cuda"] = "cpu"
    dtype: Literal["auto", "bf16", "fp32"] = "auto"  # Of base weights and activations. The adapter is fp32.
    micro_batch_tokens: int = 1024  # A longer sequence gets a micro-batch to itself.
    recompute: bool = False  # Keep only each layer's input, and run the layer again in the backward pass.
    keep_attention: bool = False  # With `recompute`, keep the attention kernel's output too.
    keep_layers: int = 0  # With `recompute`, keep all that this many of the last layers save.
    memory_bytes: int | None = None  # Its share of a GPU that others use too.
    seed: int = 0
    tensor_parallel: int = 1  # Divides the weights. Between layers it divides the tokens too.
    context_parallel: int = 1  # Divides each micro-batch's tokens.
    data_parallel: int = 1  # Divides the micro-batches.

    def __post_init__(self) -> None:
        for name in ("lora_rank", "lora_alpha", "temperature", "micro_batch_tokens"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and above 0, not {getattr(self, name)}")
        if not self.max_grad_norm > 0:
            raise ValueError(f"max_grad_norm must be above 0, not {self.max_grad_norm}")
        for name in ("tensor_parallel", "context_parallel", "data_parallel"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)}")

    @property
    def ranks(self) -> int:
        return self.tensor_parallel * self.context_parallel * self.data_parallel


@dataclass(frozen=True)
class Rank:
    """One process's place among a trainer's."""

    index: int  # Consecutive indices form a tensor-parallel group, then a context- and a data-parallel one.
    local_index: int  # Picks the CUDA device among the visible ones.
    rendezvous: str  # "file://PATH", of a file that doesn't exist yet, or "tcp://HOST:PORT", at rank 0.
    loopback: bool  # All ranks are on one machine, and every socket stays on lo.

    def __post_init__(self) -> None:
        if not self.rendezvous.startswith(("file://", "tcp://")):
            raise ValueError(f"rendezvous must start with file:// or tcp://, not {self.rendezvous!r}")


@dataclass(frozen=True)
class TokenSequence:
    """A sequence's token ids, and which of them the policy wrote."""

    ids: Sequence[int]
    policy_positions: Sequence[int]  # Indices into `ids` of the policy's own tokens, in rising order.

    def __post_init__(self) -> None:
        if (np.diff(self.policy_positions, prepend=0, append=len(self.ids) or 1) <= 0).any():
            raise ValueError(
                f"policy_positions must rise strictly and lie between 1 and {len(self.ids) - 1}, "
                "the last index of ids; nothing predicts the token at 0"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as numpy arrays, which Ray copies without holding up the sender's other threads."""
        return self._from_arrays, tuple(np.asarray(getattr(self, field.name)) for field in fields(self))

    @classmethod
    def _from_arrays(cls, *arrays: np.ndarray) -> Self:
        return cls(*(values.tolist() for values in arrays))


@dataclass(frozen=True)
class ScoredSequence(TokenSequence):
    """A sequence with the sampler's log-probability and the advantage of each policy token."""

    sampler_logprobs: Sequence[float]  # One for each policy position.
    advantages: Sequence[float]  # One for each policy position.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.policy_positions) == len(self.sampler_logprobs) == len(self.advantages):
            raise ValueError(
                f"{len(self.policy_positions)} policy positions need as many sampler_logprobs and "
                f"advantages, not {len(self.sampler_logprobs)} and {len(self.advantages)}"
            )
