"""Which machine and which GPUs each part of a run gets, and the GPUs that a training run has reserved."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.sandbox import Gpu
from faraday.sandbox.client import machine_bytes
from faraday.sandbox.gpus import Card, divide, find_cards, whole_cards
from faraday.store.files import write_atomically
from faraday.store.task import Resources, Task
from faraday.store.versioned import check_format

_CARDS, _LOCK = "gpus.json", ".gpus.lock"


@dataclass(frozen=True)
class Machine:
    cores: int
    cards: tuple[Card, ...] = ()
    address: str = "127.0.0.1"
    node: str | None = None  # Ray's id for it, in a cluster that isn't our own
    memory_mb: int | None = None

    @classmethod
    def this_one(cls, *, gpus: bool = True) -> "Machine":
        cores = len(os.sched_getaffinity(0))
        granted = int(os.environ.get("SLURM_CPUS_ON_NODE", cores))  # not every site binds a job to its own
        return cls(min(cores, granted), tuple(find_cards()) if gpus else (), memory_mb=machine_bytes() >> 20)


@dataclass(frozen=True)
class ModelPlacement:
    """Where a rank of the trainer or a replica of the sampler runs."""

    machine: Machine
    cards: tuple[Card, ...] = ()
    threads: int = 1

    @property
    def gpus(self) -> tuple[str, ...]:
        return tuple(card.uuid for card in self.cards)


@dataclass(frozen=True)
class WorkerPlacement:
    """Where a rollout worker runs its sandboxes."""

    machine: Machine
    slots: int
    gpu_slots: tuple[Gpu, ...] = ()

    def lacks(self, wanted: Resources) -> str | None:
        """What a task asks for that one sandbox can't have here."""
        for field, asked, most in (
            ("gpus", wanted.gpus, len(whole_cards(self.gpu_slots))),
            ("cpus", wanted.cpus, self.machine.cores),
            ("memory_mb", wanted.memory_mb, self.machine.memory_mb),
        ):
            if asked and most is not None and asked > most:
                return f"{field}={asked}, and a sandbox can have {most}"
        return None


def resource_problem(tasks: Sequence[Task], workers: Sequence[WorkerPlacement]) -> str | None:
    """Which of these tasks no worker has the hardware for."""
    unmet = {}
    largest = sorted(workers, key=lambda worker: -len(whole_cards(worker.gpu_slots)))
    for task in tasks:
        wanted = task.sandbox_resources()
        if (lacking := [worker.lacks(wanted) for worker in largest]) and all(lacking):
            unmet[task.id] = str(lacking[0])
    if not unmet:
        return None
    (first, cause), *others = unmet.items()
    problem = f"The task {first} asks for {cause}."
    if others:
        names = ", ".join(name for name, _ in others[:5]) + ", …" * (len(others) > 5)
        problem += f" {len(others)} more can't run either: {names}."
    if cause.startswith("gpus"):
        problem += " Whole GPUs need sandbox.gpu=shared, and are those of one machine that no model uses."
    return f"{problem} Use a machine that has enough, or change the task or leave it out."


@dataclass(frozen=True)
class Placement:
    trainer: tuple[ModelPlacement, ...]  # by rank
    samplers: tuple[ModelPlacement, ...]  # none if they are given by URL
    workers: tuple[WorkerPlacement, ...]
    sandbox_gigabytes: int = 0  # of the models' one card

    @property
    def models(self) -> tuple[ModelPlacement, ...]:
        return (*self.trainer, *self.samplers)

    @property
    def machines(self) -> list[Machine]:
        return list(
            dict.fromkeys(
                [*(each.machine for each in self.models), *(worker.machine for worker in self.workers)]
            )
        )


def uses_gpus(settings: Settings) -> bool:
    return settings.model.device == "cuda" or settings.sandbox.gpu != "none"


def place(settings: Settings, machines: Sequence[Machine], *, sampling: bool = True) -> Placement:
    """Place a training run on these machines.

    Models take whole cards first, each tensor-parallel group on one machine. Sandboxes get the rest.
    """
    trainer = settings.trainer
    groups = [trainer.tensor_parallel] * (trainer.ranks // trainer.tensor_parallel)
    return _place(settings, machines, groups, sampling=sampling, with_sandboxes=sampling)


def place_evaluation(settings: Settings, machines: Sequence[Machine], *, sampling: bool) -> Placement:
    """Place an evaluation, which has no trainer. Without `sampling`, the sandboxes get every card."""
    return _place(settings, machines, [], sampling=sampling, with_sandboxes=True)


def _place(
    settings: Settings,
    machines: Sequence[Machine],
    groups: list[int],
    *,
    sampling: bool,
    with_sandboxes: bool,
) -> Placement:
    trainer, sampler = settings.trainer, settings.sampler
    replicas = 0 if sampler.urls or not sampling else sampler.replicas
    if settings.model.device == "cpu":
        spread = [
            machines[i * len(machines) // (len(groups) + replicas)] for i in range(len(groups) + replicas)
        ]
        ranks = [
            ModelPlacement(machine)
            for machine in spread[: len(groups)]
            for _ in range(trainer.tensor_parallel)
        ]
        samplers = [ModelPlacement(machine) for machine in spread[len(groups) :]]
    else:
        taken = _take_cards(settings, machines, groups, replicas)
        ranks = [
            ModelPlacement(each.machine, (card,)) for each in taken[: len(groups)] for card in each.cards
        ]
        samplers = taken[len(groups) :]
    training, sampling_on = (Counter(model.machine for model in models) for models in (ranks, samplers))
    # With no staleness and no validation, the trainer and the sampler take turns on the same cores.
    take_turns = not (settings.train.staleness or settings.eval.every)
    processes_on = training | sampling_on if take_turns else training + sampling_on

    def with_threads(places: list[ModelPlacement]) -> tuple[ModelPlacement, ...]:
        return tuple(
            replace(each, threads=_threads(each.machine, processes_on[each.machine])) for each in places
        )

    used = {card for each in (*ranks, *samplers) for card in each.cards}
    sandbox = settings.sandbox
    is_split = sampler.colocate and sampler.name == "vllm" and bool(samplers) and len(used) == 1
    lent = (sandbox.shared_gb or 0) if is_split and sandbox.gpu == "shared" else 0
    workers = _place_workers(settings, machines, used, lent, with_sandboxes)
    return Placement(with_threads(ranks), with_threads(samplers), workers, lent)


def _threads(machine: Machine, processes: int) -> int:
    """A process's share of the cores, and OMP_NUM_THREADS at most. Threads that lack a core only spin."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    most = int(asked) if asked.isdecimal() else 0
    return max(1, min(machine.cores // processes, most or machine.cores))


def _take_cards(
    settings: Settings, machines: Sequence[Machine], groups: list[int], replicas: int
) -> list[ModelPlacement]:
    # The fullest machines first, so that the trainer's traffic crosses as few as it can.
    whole = {machine: [card for card in machine.cards if card.is_whole] for machine in machines}
    free = dict(sorted(whole.items(), key=lambda entry: -len(entry[1])))
    have = sum(map(len, free.values()))
    can_share = (groups, replicas, settings.sampler.tensor_parallel) == ([1], 1, 1)
    if settings.sampler.colocate and groups and replicas and not can_share:
        raise FaradayError("sampler.colocate is for one trainer rank and one replica, on one GPU.")
    if can_share and (settings.sampler.colocate or (have <= 1 and settings.sampler.name == "in_process")):
        if not have:
            raise FaradayError("The models need 1 whole GPU, and there is none. Give model.device=cpu.")
        machine, cards = next(iter(free.items()))
        _check_sharing(settings, cards[0])
        return [ModelPlacement(machine, (cards[0],))] * 2
    sizes = [*groups, *[settings.sampler.tensor_parallel] * replicas]
    places = []
    for size in sizes:
        if (host := next((machine for machine, cards in free.items() if len(cards) >= size), None)) is None:
            raise FaradayError(_too_few(settings, len(machines), have, sum(groups), sum(sizes)))
        places.append(ModelPlacement(host, tuple(free[host][:size])))
        free[host] = free[host][size:]
    return places


def _check_sharing(settings: Settings, card: Card) -> None:
    if card.is_exclusive:
        raise FaradayError(
            f"{card.uuid} admits one process at a time, so the trainer and the sampler can't share it. "
            f"Run: sudo nvidia-smi -i {card.uuid} -c DEFAULT"
        )
    is_limited = "gpu-memory-utilization" in " ".join(settings.sampler.vllm_args).replace("_", "-")
    if settings.sampler.name == "vllm" and not (card.gigabytes or is_limited):
        raise FaradayError(
            f"The {card.name} reports no size, so it can't be split. Give vLLM's share, as in "
            "sampler.vllm_args=[--gpu-memory-utilization=0.4]."
        )


def _too_few(settings: Settings, machines: int, have: int, for_trainer: int, need: int) -> str:
    here = "this machine has" if machines == 1 else f"the cluster's {machines} machines have"
    wanted = f"The models need {need} whole GPU{'s' * (need > 1)}"
    if 0 < for_trainer < need:
        wanted += f" ({for_trainer} for the trainer, {need - for_trainer} for the sampler)"
    if have >= need:
        return f"{wanted}, and {here} {have}, but a tensor-parallel group must lie on one machine."
    if not for_trainer:
        fix = (
            "Lower sampler.replicas or sampler.tensor_parallel, or give cluster.address or model.device=cpu."
        )
        return f"{wanted}, and {here} {have or 'none'}. {fix}"
    if not settings.is_replication and have == 1:
        return f"{wanted}, and {here} 1. Give sampler.colocate=true, for the two to share it."
    fitting = {0: "laptop", 1: "one_gpu"}.get(have, "two_gpus" if have < 8 else "node")
    fix = f"Try profile={fitting}"
    fix += "." if settings.cluster.address else ", or give cluster.address for several machines."
    return f"{wanted}, and {here} {have or 'none'}. {fix}"


def _place_workers(
    settings: Settings, machines: Sequence[Machine], used: set[Card], lent: int, with_sandboxes: bool
) -> tuple[WorkerPlacement, ...]:
    sandbox, gpu_slots = settings.sandbox, dict.fromkeys(machines, tuple[Gpu, ...]())
    if sandbox.gpu != "none" and with_sandboxes:
        for machine in machines:
            spare = [card for card in machine.cards if card not in used]
            if lent:
                spare = [replace(card, gigabytes=lent) for card in machine.cards if card in used]
            if any(card.slices if sandbox.gpu == "mig" else card.is_whole for card in spare):
                own = divide(spare, sandbox.gpu, for_models=0, per_gpu=sandbox.per_gpu).gpu_slots
                gpu_slots[machine] = tuple(replace(gpu, card="") if lent else gpu for gpu in own)
        gpu_slots = {machine: own for machine, own in gpu_slots.items() if own}
        if not gpu_slots:
            lacking = "no MIG slice" if sandbox.gpu == "mig" else "no whole GPU that the models leave free"
            other = "shared" if sandbox.gpu == "mig" else "mig"
            share = " To lend them part of the models' GPU, give sandbox.shared_gb."
            raise FaradayError(
                f"sandbox.gpu={sandbox.gpu} finds {lacking}. Add GPUs, or set it to {other} or none."
                + share * (settings.sampler.colocate and sandbox.gpu == "shared" and not sandbox.shared_gb)
            )
    room = {machine: len(own) or machine.cores for machine, own in gpu_slots.items()}
    slots: Counter[Machine] = Counter()
    for _ in range(min(settings.rollout.slots, sum(map(len, gpu_slots.values())) or settings.rollout.slots)):
        slots[min(room, key=lambda machine: (slots[machine] + 1) / room[machine])] += 1
    return tuple(WorkerPlacement(machine, count, gpu_slots[machine]) for machine, count in slots.items())


@contextmanager
def reserved(placement: Placement, run: Path) -> Iterator[None]:
    """Mark the run's GPUs as taken. The lock ends with the process, so a killed run reserves nothing."""
    cards = {card.uuid for each in placement.models for card in each.cards}
    cards |= {card.uuid for each in placement.workers if each.gpu_slots for card in each.machine.cards}
    if not cards:
        yield
        return
    with FileLock(run / _LOCK):
        write_atomically(run / _CARDS, json.dumps({"format": 1, "cards": sorted(cards)}))
        try:
            yield
        finally:
            (run / _CARDS).unlink(missing_ok=True)


@contextmanager
def without_reserved(machines: Sequence[Machine], run: Path | None) -> Iterator[list[Machine]]:
    """The machines less the run's cards. An error in the block is told where the others are."""
    taken = _taken(run) if run else set()
    free = [replace(m, cards=tuple(card for card in m.cards if card.uuid not in taken)) for m in machines]
    try:
        yield free
    except FaradayError as error:
        if free == list(machines):
            raise
        raise FaradayError(f"{error}\nThat leaves out the GPUs on which {run} is training.") from None


def _taken(run: Path) -> set[str]:
    try:
        stored = json.loads((run / _CARDS).read_bytes())
    except FileNotFoundError:
        return set()
    # A run that is another user's, or on a read-only mount, can't be asked, and is believed.
    with suppress(Timeout, OSError), FileLock(run / _LOCK, blocking=False):
        return set()
    check_format(run / _CARDS, stored["format"])
    return set(stored["cards"])
