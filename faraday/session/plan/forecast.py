"""A plan: how long a step takes, what else is known of a run before it starts, and what looks wrong."""

import math
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from faraday.config.plugins import LossSettings
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.session.models import model_config
from faraday.session.plan.cost import RunCost, estimate_cost
from faraday.session.plan.hardware import Hardware, find_hardware, kind_at
from faraday.session.plan.layouts import (
    GIB,
    GpuMemoryShares,
    card_shares,
    layout_problems,
    replica_memory,
    sampler_beside_trainer,
    smallest_card,
    trainer_fixes,
    trainer_gpu_bytes,
    vllm_share,
)
from faraday.session.plan.workload import PlanInputs, Workload, assume, find_workload, is_single_turn
from faraday.trainer.architecture import KNOWN, Architecture, read_architecture
from faraday.trainer.memory import adapter_parameters, projection_parameters

BANDWIDTH_SHARE = 0.5  # of a GPU's, what decoding reaches

_USABLE_SHARE = 0.9  # of a card. CUDA, NCCL and the gaps between tensors take the rest.
_CHECKPOINT_BYTES = 12  # for each of the adapter's numbers: it and Adam's two moments, in fp32


@dataclass(frozen=True)
class Timing:
    """A run's expected timing, in minutes."""

    parts: dict[str, float | None]  # the step that each would allow by itself, or None if that's unknown
    first_batch: float
    held_out: float  # each of the two scorings

    @property
    def bottleneck(self) -> str:
        return max(self.parts, key=lambda name: self.parts[name] or 0)

    @property
    def step(self) -> float:
        return self.parts[self.bottleneck] or 0

    def stage(self, steps: int) -> float:
        return self.first_batch + (self.parts["trainer"] or 0) + (steps - 1) * self.step + 2 * self.held_out


def estimate_timing(
    settings: Settings, shape: Architecture | None, hardware: Hardware, work: Workload, inputs: PlanInputs
) -> Timing:
    slots, samples = hardware.slots, settings.judge.samples

    def finish(rollouts: int) -> float:
        """The minutes for these rollouts, which pass through the slots in waves, as judge samples do."""
        if not rollouts:
            return 0
        playing = (math.ceil(rollouts / slots) - 1) * inputs.episode_minutes + inputs.slowest_minutes
        return playing + math.ceil(rollouts * samples / slots) * inputs.judge_minutes

    trainer = training_minutes(settings, shape, hardware, work.batch, inputs)
    parts = {
        "sandboxes": work.batch * (inputs.episode_minutes + samples * inputs.judge_minutes) / slots,
        # A batch starts only when the one that is staleness + 1 before it has been trained on.
        "staleness": (finish(work.batch) + (trainer or 0)) / (settings.train.staleness + 1),
        "trainer": trainer,
        "sampler": _sampling_minutes(settings, shape, hardware, work, inputs),
    }
    placement = hardware.placement
    if trainer and parts["sampler"] and placement.trainer[0].cards == placement.samplers[0].cards:
        parts["trainer"] = parts["sampler"] = trainer + parts["sampler"]  # they take turns on the card
    if not (work.uses_sandbox or inputs.episode_minutes or inputs.judge_minutes):
        parts = {name: parts[name] for name in ("trainer", "sampler")}
    elif not work.uses_sandbox:
        parts = {"slots" if name == "sandboxes" else name: minutes for name, minutes in parts.items()}
    return Timing(parts, finish(work.batch), finish(work.held_out))


def training_minutes(
    settings: Settings, shape: Architecture | None, hardware: Hardware, episodes: int, inputs: PlanInputs
) -> float | None:
    """The minutes to train on this many episodes. None if the GPU's speed is unknown."""
    ranks, tokens = settings.trainer.ranks, episodes * inputs.episode_tokens
    if inputs.trainer_rate:
        return tokens / (ranks * inputs.trainer_rate) / 60
    kind = kind_at(hardware.placement.trainer)
    if shape is None or kind is None or settings.trainer.precision == "fp32":
        return None
    # A pass forward and one back, and the base model's if the loss needs it. Going back costs as much as
    # going forward through a frozen weight, and twice that through attention.
    weights = projection_parameters(shape) + adapter_parameters(shape, settings.lora.rank)
    weights += round(inputs.policy_share * shape.vocab_size * shape.hidden_size)
    passes = 2 if isinstance(settings.loss, LossSettings) and settings.loss.kl_coef == 0 else 3
    flops = 2 * passes * weights + (passes + 1) * _attention_flops(shape, inputs.episode_tokens)
    return tokens * flops / (ranks * kind.teraflops * 1e12 * inputs.peak_share) / 60


def _sampling_minutes(
    settings: Settings, shape: Architecture | None, hardware: Hardware, work: Workload, inputs: PlanInputs
) -> float | None:
    """The sampler's minutes for a batch.

    Reading a prompt is bound by arithmetic, and writing a token by reading the weights and the cache.
    """
    replicas = hardware.placement.samplers
    if shape is None or settings.sampler.name != "vllm" or (kind := kind_at(replicas)) is None:
        return None
    memory, tokens = replica_memory(settings, shape), work.batch * inputs.episode_tokens / len(replicas)
    together = max(1, min(hardware.slots, work.in_flight) / len(replicas))
    traffic = memory.weights / together + memory.token * inputs.episode_tokens / 2 + 2 * memory.state
    writing = traffic / (kind.terabytes_a_second * 1e12 * BANDWIDTH_SHARE)
    flops = 2 * projection_parameters(shape) + _attention_flops(shape, inputs.episode_tokens)
    reading = flops / (settings.sampler.tensor_parallel * kind.teraflops * 1e12 * inputs.peak_share)
    return tokens * (inputs.policy_share * writing + (1 - inputs.policy_share) * reading) / 60


def _attention_flops(shape: Architecture, length: float) -> float:
    """Attention's forward FLOPs for the average token, which sees half of its episode."""
    attending = shape.layers - (len(shape.delta_net.layers) if shape.delta_net else 0)
    return 2 * attending * shape.heads * shape.head_size * length


def find_config(settings: Settings) -> dict[str, Any] | None:
    """The model's `config.json`, or None if it can't be found. The checks report why."""
    try:
        return model_config(settings)
    except FaradayError:
        return KNOWN.get(settings.model.name)


@dataclass(frozen=True)
class Plan:
    """The time, memory, disk and dollars that a run is expected to take on some hardware."""

    settings: Settings
    config: dict[str, Any] | None  # the model's, if it could be found
    hardware: Hardware
    work: Workload
    inputs: PlanInputs

    @cached_property
    def shape(self) -> Architecture | None:
        return read_architecture(self.config) if self.config else None

    @cached_property
    def dollars(self) -> RunCost:
        return estimate_cost(self.settings, self.work, self.inputs)

    @cached_property
    def timing(self) -> Timing | None:
        """The expected timing. None for a replay, and on a CPU until a pilot has measured the models."""
        unmeasured = self.settings.model.device == "cpu" and not self.inputs.trainer_rate
        if unmeasured or self.settings.train.replay:
            return None
        return estimate_timing(self.settings, self.shape, self.hardware, self.work, self.inputs)

    @property
    def episodes_at_once(self) -> int:
        return min(self.hardware.slots, max(self.work.in_flight, self.work.held_out))

    @cached_property
    def shares(self) -> GpuMemoryShares | None:
        return card_shares(self.settings, self.shape, self.hardware.placement) if self.shape else None

    @property
    def vllm_bytes(self) -> float | None:
        """What vLLM may take of each of its cards."""
        if self.shares:
            return self.shares.vllm
        card = smallest_card(self.hardware.placement.samplers)
        return (
            vllm_share(self.settings) * card * GIB if card and self.settings.sampler.name == "vllm" else None
        )

    @property
    def episodes_cached(self) -> int | None:
        """How many episodes of the usual length all the replicas can hold."""
        tokens, replicas = self.inputs.episode_tokens, len(self.hardware.placement.samplers)
        if self.settings.sampler.name == "in_process" or self.settings.model.device == "cpu":
            return replicas * int(self.settings.sampler.cache_tokens / tokens) if replicas else None
        if self.shape is None or self.vllm_bytes is None:
            return None
        return replicas * replica_memory(self.settings, self.shape).episodes(self.vllm_bytes, tokens)

    @property
    def checkpoint_bytes(self) -> int | None:
        rank = self.settings.lora.rank
        return _CHECKPOINT_BYTES * adapter_parameters(self.shape, rank) if self.shape else None

    @property
    def kept_bytes(self) -> int:
        """The most disk that checkpoints take, with one being written and an old one kept as healthy."""
        run, every, steps = self.settings.run, self.settings.eval.every, self.settings.train.steps
        whole = min(steps, run.keep_checkpoints + 1)
        old = range(1, steps - whole + 1)
        adapters = sum(step % run.keep_every == 0 or bool(every and step % every == 0) for step in old)
        return (self.checkpoint_bytes or 0) * (3 * whole + min(len(old), adapters + 1)) // 3

    @property
    def free_bytes(self) -> int:
        folder = self.settings.run.folder
        return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free

    def warnings(self) -> list[str]:
        placement = self.hardware.placement
        refused = layout_problems(self.settings, self.config, placement) if self.config else []
        return [*(refused or self._memory_warnings()), *self._disk_warnings()]

    def _memory_warnings(self) -> Iterator[str]:
        settings, placement = self.settings, self.hardware.placement
        if self.shape and not self.shares and (card := smallest_card(placement.trainer)):
            need = trainer_gpu_bytes(settings, self.shape, placement)
            is_shared = sampler_beside_trainer(settings, self.shape, placement) > 0
            if need > _USABLE_SHARE * card * GIB:
                yield (
                    f"The trainer may run out of memory on its longest micro-batch: about {need / GIB:.0f} "
                    f"GiB of {card}. {trainer_fixes(settings)}"
                    + " The sampler shares that GPU, so a lower sampler.cache_tokens helps too."
                    * is_shared
                )
        held = self.episodes_cached
        if held is not None and held < self.episodes_at_once and not is_single_turn(settings):
            more = (
                "sampler.replicas or sampler.tensor_parallel" if self.vllm_bytes else "sampler.cache_tokens"
            )
            fix = "Lower rollout.slots." if self.shares else f"Raise {more}, or lower rollout.slots."
            yield (
                f"The KV cache holds {held} episodes of {self.inputs.episode_tokens:,.0f} tokens, and "
                f"{self.episodes_at_once} run at once. Those that it drops are read again at each turn, on "
                f"their own clock. {fix}"
            )

    def _disk_warnings(self) -> Iterator[str]:
        need = self.kept_bytes
        if (self.hardware.is_here or self.settings.cluster.joined) and need > self.free_bytes:
            yield (
                f"Checkpoints will take {need / 1e9:,.0f} GB, and the disk has {self.free_bytes / 1e9:,.0f} "
                "free. Put run.dir on a larger one, or raise run.keep_every and eval.every."
            )


def make_plan(settings: Settings, gpu: str | None = None, given: Mapping[str, Any] | None = None) -> Plan:
    """Plan a run. `gpu` names the kind to plan for, and `given` overrides fields of `PlanInputs`."""
    hardware, work = find_hardware(settings, gpu), find_workload(settings)
    return Plan(settings, find_config(settings), hardware, work, assume(settings, given))
