"""What a run's settings put on each GPU, and the layouts that can't work. All sizes are in bytes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from faraday.cluster.placement import ModelPlacement, Placement
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.sampler.vllm.spec import LORA_RANKS
from faraday.session.models import model_config
from faraday.trainer import layout
from faraday.trainer.architecture import Architecture, check_layout, read_architecture
from faraday.trainer.memory import RankMemory, frozen_parameters, projection_parameters, rank_memory

GIB = 2**30  # the unit of a card's size

_VLLM_SHARE = 0.92  # of a card: the default of its --gpu-memory-utilization
_VLLM_WORKSPACE = 4 * GIB  # a guess, for activations, logits and CUDA graphs
_STATES_AN_EPISODE = 2  # the one being written, and the last that the prefix cache can resume from

_TRAINER_SLACK = 1.1  # on its planned memory, if it shares its card
_CUDA_BYTES = 1.5 * GIB  # of a shared card: the driver's part, and the contexts that no allocator counts

_ROUNDING = 0.5  # a card's size is known to the nearest GiB


def trainer_memory(settings: Settings, shape: Architecture) -> RankMemory:
    trainer = settings.trainer
    return rank_memory(
        shape,
        lora_rank=settings.lora.rank,
        tokens=largest_micro_batch(settings),
        number_bytes=4 if trainer.precision == "fp32" else 2,
        recompute=trainer.recompute,
        keep_layers=trainer.keep_layers,
        keep_attention=trainer.keep_attention,
        tensor_parallel=trainer.tensor_parallel,
        context_parallel=trainer.context_parallel,
    )


def largest_micro_batch(settings: Settings) -> int:
    """The most tokens in one micro-batch.

    A long episode gets one to itself, and none holds more than a rank's part of a step.
    """
    train, trainer, context = settings.train, settings.trainer, settings.rollout.context_tokens
    episodes = math.ceil(train.tasks_per_step * train.group_size / trainer.data_parallel)
    return max(context, min(trainer.micro_batch_tokens, episodes * context))


@dataclass(frozen=True)
class ReplicaMemory:
    """The memory that a sampler replica takes on each of its cards."""

    weights: int
    adapter: int
    token: int  # the keys and values of one token, in the layers that have full attention
    state: int  # of one episode, in the delta-net layers

    def least(self, tokens: int) -> int:
        """The bytes needed to hold one episode of this length."""
        return self.weights + self.adapter + tokens * self.token + self.state

    def cache(self, allowed: float) -> float:
        """What vLLM is likely to have left for episodes."""
        return max(0, allowed - self.weights - self.adapter - _VLLM_WORKSPACE)

    def episodes(self, allowed: float, tokens: float) -> int:
        return int(self.cache(allowed) / (tokens * self.token + _STATES_AN_EPISODE * self.state))


def replica_memory(settings: Settings, shape: Architecture) -> ReplicaMemory:
    cards, precision = settings.sampler.tensor_parallel, settings.sampler.precision
    number_bytes = 4 if precision == "fp32" else 2
    weights = frozen_parameters(shape, cards) * number_bytes
    if precision == "fp8":  # which leaves the embeddings and the head in bf16
        weights -= projection_parameters(shape) // cards

    # vLLM divides only the side of an adapter on which its projection is divided.
    sides = sum(
        linear.inputs // cards + outputs if linear.row_parallel else linear.inputs + outputs // cards
        for linear in layout.linears(shape)
        for outputs in linear.outputs.values()
    )
    slot = min((rank for rank in LORA_RANKS if rank >= settings.lora.rank), default=settings.lora.rank)
    slots = 2 if settings.eval.every else 1

    attending, state = shape.layers, 0
    if net := shape.delta_net:
        attending -= len(net.layers)
        recurrent = 4 * net.value_heads * net.key_size * net.value_size
        window = number_bytes * (net.conv_width - 1) * sum(layout.conv_sections(net))
        state = len(net.layers) * (recurrent + window) // cards
    cache_bytes = 1 if has_fp8_cache(settings) else number_bytes
    token = 2 * attending * max(1, shape.kv_heads // cards) * shape.head_size * cache_bytes
    return ReplicaMemory(weights, slots * slot * sides * number_bytes, token, state)


@dataclass(frozen=True)
class GpuMemoryShares:
    """The static split of a card that vLLM shares with the trainer, with sandboxes, or with both."""

    card: int
    trainer: int
    sandboxes: int
    replica: ReplicaMemory

    @property
    def vllm(self) -> float:
        return max(0, self.card - _CUDA_BYTES - self.trainer - self.sandboxes)

    def vllm_args(self) -> tuple[str, ...]:
        """Given its cache's size, vLLM doesn't measure free memory, which the others change meanwhile."""
        return (
            f"--gpu-memory-utilization={self.vllm / self.card:.3f}",
            f"--kv-cache-memory-bytes={self.replica.cache(self.vllm):.0f}",
        )


def card_shares(settings: Settings, shape: Architecture, placement: Placement) -> GpuMemoryShares | None:
    """None unless vLLM shares its card."""
    has_trainer = bool(placement.trainer and sampler_beside_trainer(settings, shape, placement))
    card = smallest_card(placement.samplers)
    if not (card and settings.sampler.name == "vllm" and (has_trainer or placement.sandbox_gigabytes)):
        return None
    trainer = int(_TRAINER_SLACK * trainer_memory(settings, shape).likely) if has_trainer else 0
    return GpuMemoryShares(
        card * GIB, trainer, placement.sandbox_gigabytes * GIB, replica_memory(settings, shape)
    )


def shares_for(settings: Settings, model: Path, placement: Placement) -> GpuMemoryShares | None:
    """`card_shares` for the model in this folder."""
    if not settings.sampler.colocate:
        return None
    return card_shares(settings, read_architecture(model_config(settings, model)), placement)


def with_card_shares(settings: Settings, shares: GpuMemoryShares | None) -> Settings:
    """The settings with vLLM held to its share. The user's own arguments come later, and so win."""
    if shares is None:
        return settings
    arguments = (*shares.vllm_args(), *settings.sampler.vllm_args)
    return settings.model_copy(
        update={"sampler": settings.sampler.model_copy(update={"vllm_args": arguments})}
    )


def vllm_share(settings: Settings) -> float:
    """How much of each card vLLM takes."""
    try:
        return float(vllm_option(settings, "gpu-memory-utilization") or _VLLM_SHARE)
    except ValueError:  # vLLM will say what is wrong with it
        return _VLLM_SHARE


def has_fp8_cache(settings: Settings) -> bool:
    return (vllm_option(settings, "kv-cache-dtype") or "").startswith("fp8")


def vllm_option(settings: Settings, name: str) -> str | None:
    words = [part for word in settings.sampler.vllm_args for part in word.split("=", 1)]
    return {option.replace("_", "-"): value for option, value in pairwise(words)}.get(f"--{name}")


def layout_problems(settings: Settings, config: dict[str, Any], placement: Placement | None) -> list[str]:
    """Why the parallel layout can't work.

    `config` is the model's `config.json`. With no placement, memory is not looked at.
    """
    try:
        shape = read_architecture(config)
    except FaradayError as error:
        return [str(error)]
    problems = list(division_problems(settings, shape))
    if problems or not placement:
        return problems
    if shares := card_shares(settings, shape, placement):
        return list(_shares_too_small(settings, shares))
    return [*_trainer_too_large(settings, shape, placement), *_replica_too_large(settings, shape, placement)]


def division_problems(settings: Settings, shape: Architecture) -> Iterator[str]:
    try:
        check_layout(shape, settings.trainer.tensor_parallel, settings.trainer.context_parallel)
    except FaradayError as error:
        yield str(error)
    cards = settings.sampler.tensor_parallel
    if not settings.sampler.urls and (undivided := _undivided_by_vllm(shape, cards)):
        fitting = " or ".join(str(n) for n in (1, 2, 4, 8) if not _undivided_by_vllm(shape, n))
        yield (
            f"sampler.tensor_parallel={cards} does not divide the model's {undivided}. "
            f"Set it to {fitting}, and give any other GPUs to sampler.replicas."
        )


def smallest_card(places: Iterable[ModelPlacement]) -> int | None:
    """The size of the smallest card, in GiB. A card that uses the machine's own memory has none."""
    return min((card.gigabytes for model in places for card in model.cards if card.gigabytes), default=None)


def sampler_beside_trainer(settings: Settings, shape: Architecture, placement: Placement) -> int:
    """The bytes of the sampler's weights, if the two share a card."""
    shared = set(placement.trainer[0].gpus) & {gpu for model in placement.samplers for gpu in model.gpus}
    return replica_memory(settings, shape).weights if shared else 0


def trainer_gpu_bytes(settings: Settings, shape: Architecture, placement: Placement) -> int:
    """The likely peak on a trainer's GPU, with the weights and full KV cache of a sampler that shares it."""
    need = trainer_memory(settings, shape).likely
    if weights := sampler_beside_trainer(settings, shape, placement):
        need += weights + settings.sampler.cache_tokens * replica_memory(settings, shape).token
    return need


def trainer_fixes(settings: Settings) -> str:
    trainer = settings.trainer
    fixes = ["set trainer.recompute=true"] * (not trainer.recompute)
    if trainer.recompute:
        fixes += ["lower trainer.keep_layers"] * (trainer.keep_layers > 0)
        fixes += ["set trainer.keep_attention=false"] * trainer.keep_attention
    fixes += ["set trainer.precision=bf16"] * (trainer.precision == "fp32")
    fixes += ["raise trainer.tensor_parallel (which divides everything) or trainer.context_parallel"]
    packed = largest_micro_batch(settings) > settings.rollout.context_tokens
    fixes += [f"or lower {'trainer.micro_batch_tokens' if packed else 'rollout.context_tokens'}"]
    return ", ".join(fixes).capitalize() + "."


def _undivided_by_vllm(shape: Architecture, cards: int) -> str | None:
    counts = {"attention heads": shape.heads, "MLP units": shape.mlp_size}
    if cards % shape.kv_heads:  # otherwise it repeats them
        counts["key-value heads"] = shape.kv_heads
    if shape.delta_net:
        counts["delta-net key heads"] = shape.delta_net.key_heads
    return next((f"{count} {name}" for name, count in counts.items() if count % cards), None)


def _shares_too_small(settings: Settings, shares: GpuMemoryShares) -> Iterator[str]:
    tokens, replica = settings.rollout.context_tokens, shares.replica
    if not replica.episodes(shares.vllm, tokens):
        need = replica.least(tokens) + replica.state + _VLLM_WORKSPACE
        others = [f"the trainer takes {shares.trainer / GIB:.0f}"] * bool(shares.trainer)
        others += [f"the sandboxes take {shares.sandboxes / GIB:.0f}"] * bool(shares.sandboxes)
        yield (
            f"Of the GPU's {shares.card / GIB:.0f} GiB, {' and '.join(others)}. That leaves vLLM "
            f"{shares.vllm / GIB:.0f}, and it needs {need / GIB:.0f} for one episode of {tokens:,} tokens. "
            "Take a smaller model or lower rollout.context_tokens: `faraday doctor` proposes what fits."
        )


def _trainer_too_large(settings: Settings, shape: Architecture, placement: Placement) -> Iterator[str]:
    if (card := smallest_card(placement.trainer)) is None:
        return
    memory, beside = trainer_memory(settings, shape), sampler_beside_trainer(settings, shape, placement)
    if memory.least + beside > (card + _ROUNDING) * GIB:
        sharing = f", of which the sampler takes {beside / GIB:.0f}" if beside else ""
        yield (
            f"A trainer rank needs at least {memory.least / GIB:.0f} GiB ({memory.weights / GIB:.0f} of "
            f"weights, {memory.adapter / GIB:.0f} of adapter and optimiser, {memory.activations / GIB:.0f} "
            f"of activations for {largest_micro_batch(settings):,} tokens), and its GPU has {card}{sharing}. "
            f"{trainer_fixes(settings)}"
        )


def _replica_too_large(settings: Settings, shape: Architecture, placement: Placement) -> Iterator[str]:
    card = smallest_card(placement.samplers)
    if card is None or settings.sampler.name != "vllm" or vllm_option(settings, "cpu-offload-gb"):
        return
    memory, tokens = replica_memory(settings, shape), settings.rollout.context_tokens
    share = 1 if vllm_option(settings, "kv-cache-memory-bytes") else vllm_share(settings)
    if memory.least(tokens) > share * (card + _ROUNDING) * GIB:
        yield (
            f"A vLLM replica needs at least {memory.least(tokens) / GIB:.0f} GiB on each GPU "
            f"({memory.weights / GIB:.0f} of weights, the adapter, and one episode of {tokens:,} tokens), "
            f"and may use {share * card:.0f} of its {card}. "
            "Raise sampler.tensor_parallel, or lower rollout.context_tokens."
        )
