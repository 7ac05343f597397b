"""How long a step takes. Its parts overlap, so the slowest sets the pace. All times are in minutes."""

import math
from dataclasses import dataclass

from faraday.config.settings import Settings
from faraday.orchestrator.plan.figures import Figures
from faraday.orchestrator.plan.hardware import Hardware, kind_at
from faraday.orchestrator.plan.memory import replica_memory
from faraday.orchestrator.plan.workload import Workload
from faraday.trainer.architecture import Architecture
from faraday.trainer.memory import adapter_parameters, projection_parameters

BANDWIDTH_SHARE = 0.5  # of a GPU's, what decoding reaches


@dataclass(frozen=True)
class Pace:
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


def find_pace(
    settings: Settings, shape: Architecture | None, hardware: Hardware, work: Workload, figures: Figures
) -> Pace:
    slots, samples = hardware.slots, settings.judge.samples

    def finish(rollouts: int) -> float:
        """Episodes go through the slots in waves, and each judge sample takes a slot too."""
        if not rollouts:
            return 0
        playing = (math.ceil(rollouts / slots) - 1) * figures.episode_minutes + figures.slowest_minutes
        return playing + math.ceil(rollouts * samples / slots) * figures.judge_minutes

    trainer = training_minutes(settings, shape, hardware, work.batch, figures)
    parts = {
        "sandboxes": work.batch * (figures.episode_minutes + samples * figures.judge_minutes) / slots,
        # A batch starts only when the one that is staleness + 1 before it has been trained on.
        "staleness": (finish(work.batch) + (trainer or 0)) / (settings.train.staleness + 1),
        "trainer": trainer,
        "sampler": _sampling_minutes(settings, shape, hardware, work, figures),
    }
    return Pace(parts, finish(work.batch), finish(work.held_out))


def training_minutes(
    settings: Settings, shape: Architecture | None, hardware: Hardware, episodes: int, figures: Figures
) -> float | None:
    ranks, tokens = settings.trainer.ranks, episodes * figures.episode_tokens
    if figures.trainer_rate:
        return tokens / (ranks * figures.trainer_rate) / 60
    kind = kind_at(hardware.placement.trainer)
    if shape is None or kind is None or settings.trainer.precision == "fp32":
        return None
    # Two passes forward, of which one is the base model's, and one back. Going back costs as much as going
    # forward through a frozen weight, and twice that through attention.
    weights = projection_parameters(shape) + adapter_parameters(shape, settings.lora.rank)
    weights += round(figures.policy_share * shape.vocab_size * shape.hidden_size)
    flops = 6 * weights + 4 * _attention_flops(shape, figures.episode_tokens)
    return tokens * flops / (ranks * kind.teraflops * 1e12 * figures.peak_share) / 60


def _sampling_minutes(
    settings: Settings, shape: Architecture | None, hardware: Hardware, work: Workload, figures: Figures
) -> float | None:
    """Reading a prompt is bound by arithmetic, and writing a token by reading the weights and the cache."""
    replicas = hardware.placement.samplers
    if shape is None or settings.sampler.name != "vllm" or (kind := kind_at(replicas)) is None:
        return None
    memory, tokens = replica_memory(settings, shape), work.batch * figures.episode_tokens / len(replicas)
    together = max(1, min(hardware.slots, work.in_flight) / len(replicas))
    traffic = memory.weights / together + memory.token * figures.episode_tokens / 2 + 2 * memory.state
    writing = traffic / (kind.terabytes_a_second * 1e12 * BANDWIDTH_SHARE)
    flops = 2 * projection_parameters(shape) + _attention_flops(shape, figures.episode_tokens)
    reading = flops / (settings.sampler.tensor_parallel * kind.teraflops * 1e12 * figures.peak_share)
    return tokens * (figures.policy_share * writing + (1 - figures.policy_share) * reading) / 60


def _attention_flops(shape: Architecture, length: float) -> float:
    """Going forward, for the average token, which sees half of its episode."""
    attending = shape.layers - (len(shape.delta_net.layers) if shape.delta_net else 0)
    return 2 * attending * shape.heads * shape.head_size * length
