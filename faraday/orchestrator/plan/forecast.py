"""A plan: all that can be said of a run before it starts, and what looks likely to go wrong."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from faraday.config.settings import Settings
from faraday.orchestrator.plan.dollars import Dollars, count_dollars
from faraday.orchestrator.plan.figures import Figures, assume
from faraday.orchestrator.plan.hardware import Hardware, find_hardware
from faraday.orchestrator.plan.layouts import (
    layout_problems,
    sampler_beside_trainer,
    smallest_card,
    trainer_cures,
)
from faraday.orchestrator.plan.memory import GIB, replica_memory, trainer_memory, vllm_share
from faraday.orchestrator.plan.pace import Pace, find_pace
from faraday.orchestrator.plan.shapes import find_config
from faraday.orchestrator.plan.workload import Workload, find_workload
from faraday.trainer.architecture import Architecture, read_architecture
from faraday.trainer.memory import adapter_parameters

_TIGHT = 0.9  # of a card. CUDA, NCCL and the gaps between tensors take the rest.
_CHECKPOINT_BYTES = 12  # for each of the adapter's numbers: it and Adam's two moments, in fp32


@dataclass(frozen=True)
class Plan:
    settings: Settings
    config: dict[str, Any] | None  # the model's, if it could be found
    hardware: Hardware
    work: Workload
    figures: Figures

    @cached_property
    def shape(self) -> Architecture | None:
        return read_architecture(self.config) if self.config else None

    @cached_property
    def dollars(self) -> Dollars:
        return count_dollars(self.settings, self.work, self.figures)

    @cached_property
    def pace(self) -> Pace | None:
        """On a CPU the models set the pace, and only a pilot can say what it is. A replay plays nothing."""
        unmeasured = self.settings.model.device == "cpu" and not self.figures.trainer_rate
        if unmeasured or self.settings.train.replay:
            return None
        return find_pace(self.settings, self.shape, self.hardware, self.work, self.figures)

    @property
    def episodes_at_once(self) -> int:
        return min(self.hardware.slots, max(self.work.in_flight, self.work.held_out))

    @property
    def vllm_bytes(self) -> float | None:
        """What vLLM may take of each of its cards."""
        card = smallest_card(self.hardware.placement.samplers)
        return (
            vllm_share(self.settings) * card * GIB if card and self.settings.sampler.name == "vllm" else None
        )

    @property
    def episodes_cached(self) -> int | None:
        """How many episodes of the usual length all the replicas can hold."""
        tokens, replicas = self.figures.episode_tokens, len(self.hardware.placement.samplers)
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
        """At the most, which is while one more is written and an earlier one is the last healthy."""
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
        if self.shape and (card := smallest_card(placement.trainer)):
            need = trainer_memory(settings, self.shape).likely
            need += sampler_beside_trainer(settings, self.shape, placement)
            if need > _TIGHT * card * GIB:
                yield (
                    f"The trainer may run out of memory on its longest micro-batch: about {need / GIB:.0f} "
                    f"GiB of {card}. {trainer_cures(settings)}"
                )
        if (held := self.episodes_cached) is not None and held < self.episodes_at_once:
            more = (
                "sampler.replicas or sampler.tensor_parallel" if self.vllm_bytes else "sampler.cache_tokens"
            )
            yield (
                f"The KV cache holds {held} episodes of {self.figures.episode_tokens:,.0f} tokens, and "
                f"{self.episodes_at_once} run at once. Those that it drops are read again at each turn, on "
                f"their own clock. Raise {more}, or lower rollout.slots."
            )

    def _disk_warnings(self) -> Iterator[str]:
        need = self.kept_bytes
        if (self.hardware.is_here or self.settings.cluster.joined) and need > self.free_bytes:
            yield (
                f"Checkpoints will take {need / 1e9:,.0f} GB, and the disk has {self.free_bytes / 1e9:,.0f} "
                "free. Put run.dir on a larger one, or raise run.keep_every and eval.every."
            )


def make_plan(settings: Settings, gpu: str | None = None, given: Mapping[str, Any] | None = None) -> Plan:
    """`gpu` names the kind to plan for, and `given` holds figures by their names in `Figures`."""
    hardware, work = find_hardware(settings, gpu), find_workload(settings)
    return Plan(settings, find_config(settings), hardware, work, assume(settings, given))
