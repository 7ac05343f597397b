"""The GPUs that a plan is made for: this machine's, or those that the settings ask for."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from faraday.cluster.placement import Machine, ModelPlacement, Placement, place
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.sandbox import Gpu
from faraday.sandbox.gpus import Card
from faraday.session.preflight import local_placement

_MIG_SLICES = 7


@dataclass(frozen=True)
class GpuKind:
    name: str
    gigabytes: int  # GiB, as nvidia-smi reports them
    teraflops: float  # in dense bf16: data sheets often give twice this, for sparse weights
    terabytes_a_second: float


GPUS = (
    GpuKind("B200", 179, 2250, 7.7),
    GpuKind("H200", 140, 989, 4.8),
    GpuKind("H100", 80, 989, 3.35),
    GpuKind("H100 PCIe", 80, 756, 2.0),
    GpuKind("A100", 80, 312, 2.0),
    GpuKind("A100 40GB", 40, 312, 1.55),
    GpuKind("L40S", 45, 362, 0.86),
    GpuKind("RTX 4090", 24, 165, 1.0),
)
_USUAL = "H200"


@dataclass(frozen=True)
class Hardware:
    placement: Placement
    is_here: bool

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self.placement.workers)


def find_hardware(settings: Settings, gpu: str | None = None) -> Hardware:
    """The hardware to plan for: this machine's, or else what the settings ask for.

    The latter applies if `gpu` names a kind, the run is for a cluster, or it doesn't fit here.
    """
    sampling = not settings.train.replay
    if gpu is None and not settings.cluster.joined:
        with suppress(FaradayError):
            return Hardware(local_placement(settings, sampling=sampling), is_here=True)
    machine = _machine_asked_for(settings, named_gpu(gpu or _USUAL))
    return Hardware(place(settings, [machine], sampling=sampling), is_here=False)


def named_gpu(name: str) -> GpuKind:
    if (kind := _kind(name)) is None:
        raise FaradayError(f"--gpu {name} is not known. Choose from {', '.join(k.name for k in GPUS)}.")
    return kind


def kind_at(places: tuple[ModelPlacement, ...]) -> GpuKind | None:
    """The slowest kind of GPU in these placements, if all are known."""
    kinds = [_kind(card.name) for model in places for card in model.cards]
    known = [kind for kind in kinds if kind]
    return min(known, key=lambda kind: kind.teraflops) if known and known == kinds else None


def _kind(name: str) -> GpuKind | None:
    """The known GPU that best matches a name such as NVIDIA A100-SXM4-40GB."""
    words = set(re.findall(r"[a-z0-9]+", name.lower()))
    matching = [kind for kind in GPUS if set(kind.name.lower().split()) <= words]
    return max(matching, key=lambda kind: len(kind.name), default=None)


def _shares_one_gpu(settings: Settings) -> bool:
    """Whether the plan is for one GPU, which is the least that a user's environment trains on."""
    if settings.sampler.colocate:
        return True
    can_share = settings.sampler.name == "in_process" and settings.trainer.ranks == 1
    is_alone = settings.sandbox.gpu == "none" and not settings.cluster.joined
    return can_share and is_alone and not settings.is_replication


def _machine_asked_for(settings: Settings, kind: GpuKind) -> Machine:
    """An imaginary machine with as many GPUs of this kind as the settings need."""

    def card(number: int, slices: int = 0) -> Card:
        pieces = tuple(Gpu(f"MIG-{number}-{i}", "", ()) for i in range(slices))
        return Card(f"GPU-{number}", kind.name, kind.gigabytes, "", not slices, False, pieces)

    sampler, sandbox, slots = settings.sampler, settings.sandbox, settings.rollout.slots
    whole = 0
    if settings.model.device == "cuda":
        whole += settings.trainer.ranks
        if not (sampler.urls or settings.train.replay or _shares_one_gpu(settings)):
            whole += sampler.replicas * sampler.tensor_parallel
    if sandbox.gpu == "shared" and not (sampler.colocate and sandbox.shared_gb):
        whole += math.ceil(slots / sandbox.per_gpu)
    sliced = math.ceil(slots / _MIG_SLICES) if sandbox.gpu == "mig" else 0
    cards = (card(number, _MIG_SLICES * (number >= whole)) for number in range(whole + sliced))
    return Machine(slots * sandbox.cpus, tuple(cards))
