"""Divides a node's GPUs between the models and the sandboxes."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from faraday.errors import FaradayError

Mode = Literal["none", "mig", "shared"]

_CONTROL_DEVICES = ("/dev/nvidiactl", "/dev/nvidia-uvm")
_MIG_MINORS = Path("/proc/driver/nvidia-caps/mig-minors")
_NOTHING_VISIBLE = ("", "-1", "NoDevFiles")  # The last is SLURM's.
_SLICE = re.compile(r"^\s+MIG (\S+)\s+Device\s+(\d+): \(UUID: (MIG-[^)]+)\)", re.MULTILINE)


@dataclass(frozen=True)
class Gpu:
    """The GPU, the part of one, or the several that a sandbox gets."""

    uuid: str
    """As CUDA_VISIBLE_DEVICES takes it, so with commas between several."""
    description: str
    """A phrase for the policy's prompt."""
    devices: tuple[str, ...]
    """The device files that it needs. The sandbox gets no others."""
    card: str = ""
    """The whole card that this is a share of, as "NVIDIA A100 with 80 GB".

    Empty if no sandbox can have that card to itself: for a MIG slice, or a part of the models' card.
    """


@dataclass(frozen=True)
class GpuAllocation:
    models: list[str]
    """The UUIDs of whole cards, for the trainer and the sampler."""
    gpu_slots: list[Gpu]
    """One for each sandbox that may run at once."""


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str
    gigabytes: int
    device: str
    is_whole: bool
    is_exclusive: bool
    slices: tuple[Gpu, ...]


def divide_gpus(mode: Mode, *, for_models: int, per_gpu: int) -> GpuAllocation:
    """Give the models up to `for_models` whole cards. In mode "shared", each other has `per_gpu` slots."""
    if mode == "none" and for_models == 0:
        return GpuAllocation([], [])
    allocation = divide(find_cards(required=mode != "none"), mode, for_models=for_models, per_gpu=per_gpu)
    require_devices(allocation.gpu_slots)
    return allocation


def find_cards(*, required: bool = False) -> list[Card]:
    """The GPUs that this process may use. With no driver there are none."""
    try:
        report, listing = _nvidia_smi("-q", "-x"), _nvidia_smi("-L")
    except FaradayError:
        if required:
            raise
        return []
    cards = parse_cards(report, listing, _MIG_MINORS.read_text() if _MIG_MINORS.exists() else "")
    return visible_cards(cards, os.environ.get("CUDA_VISIBLE_DEVICES"))


def parse_cards(report: str, listing: str, mig_minors: str) -> list[Card]:
    """Reads `nvidia-smi -q -x`, `nvidia-smi -L`, and the driver's table of MIG device files."""
    minors = dict(line.split() for line in mig_minors.splitlines())
    listed = re.split(r"^(?=GPU \d+:)", listing, flags=re.MULTILINE)
    cards = []
    for gpu in ElementTree.fromstring(report).iterfind("gpu"):
        uuid, name, minor = (gpu.findtext(tag, "") for tag in ("uuid", "product_name", "minor_number"))
        name, device = f"NVIDIA {name.removeprefix('NVIDIA ')}", f"/dev/nvidia{minor}"
        instances = {mig.findtext("index"): mig for mig in gpu.iterfind("mig_devices/mig_device")}
        slices = []
        for profile, index, slice_uuid in _SLICE.findall("".join(part for part in listed if uuid in part)):
            outer = f"gpu{minor}/gi{instances[index].findtext('gpu_instance_id')}"
            inner = f"{outer}/ci{instances[index].findtext('compute_instance_id')}"
            if not (gates := [minors.get(f"{path}/access") for path in (outer, inner)])[-1]:
                raise FaradayError(f"{_MIG_MINORS} doesn't list {slice_uuid}. Update the NVIDIA driver.")
            gigabytes = profile.partition("gb")[0].rpartition(".")[2]
            description = f"one MIG slice ({profile}) of an {name}, with {gigabytes} GB"
            devices = (*_CONTROL_DEVICES, device, *(f"/dev/nvidia-caps/nvidia-cap{gate}" for gate in gates))
            slices.append(Gpu(slice_uuid, description, devices))
        mebibytes = gpu.findtext("fb_memory_usage/total", "").removesuffix(" MiB")
        cards.append(
            Card(
                uuid,
                name,
                gigabytes=round(int(mebibytes) / 1024) if mebibytes.isdigit() else 0,
                device=device,
                is_whole=gpu.findtext("mig_mode/current_mig") != "Enabled",
                is_exclusive=gpu.findtext("compute_mode", "Default") != "Default",
                slices=tuple(slices),
            )
        )
    return cards


def visible_cards(cards: Sequence[Card], variable: str | None) -> list[Card]:
    """The cards and slices that CUDA_VISIBLE_DEVICES names, in its order."""
    if variable is None:
        return list(cards)
    chosen: dict[int, set[Gpu]] = {}
    for word in map(str.strip, variable.split(",")):
        if word in _NOTHING_VISIBLE:
            break
        matches = [
            (index, card.slices)
            for index, card in enumerate(cards)
            if word == str(index) or card.uuid.startswith(word)
        ] + [
            (index, (piece,))
            for index, card in enumerate(cards)
            for piece in card.slices
            if piece.uuid.startswith(word)
        ]
        if len(matches) != 1:
            raise FaradayError(
                f"CUDA_VISIBLE_DEVICES names {word}, which is not one GPU of this machine. "
                "Use the indices or UUIDs that `nvidia-smi -L` shows."
            )
        index, slices = matches[0]
        chosen.setdefault(index, set()).update(slices)
    return [
        replace(cards[index], slices=tuple(piece for piece in cards[index].slices if piece in wanted))
        for index, wanted in chosen.items()
    ]


def divide(cards: Sequence[Card], mode: Mode, *, for_models: int, per_gpu: int) -> GpuAllocation:
    whole = [card for card in cards if card.is_whole]
    models, spare = [card.uuid for card in whole[:for_models]], whole[for_models:]
    slices = [piece for card in cards for piece in card.slices]
    match mode:
        case "none":
            return GpuAllocation(models, [])
        case "mig" if slices:
            return GpuAllocation(models, slices)
        case "mig":
            raise FaradayError(
                "sandbox.gpu=mig needs MIG slices, and this job can see none. Ask for some, or make them "
                "with `nvidia-smi mig`, or set sandbox.gpu=shared or sandbox.gpu=none."
            )
        case "shared" if per_gpu < 1:
            raise FaradayError(f"sandbox.per_gpu must be 1 or more, not {per_gpu}.")
        case "shared" if spare:
            # Interleaved, so that a few sandboxes each have a card to themselves.
            return GpuAllocation(models, [_shared_gpu(card, per_gpu) for card in spare] * per_gpu)
        case "shared":
            raise FaradayError(
                f"sandbox.gpu=shared needs a whole GPU that no model uses. This job can see {len(whole)}, "
                f"and the models take {len(models)}. Ask for more GPUs, or set "
                f"sandbox.gpu={'mig' if slices else 'none'}."
            )


def _shared_gpu(card: Card, sandboxes: int) -> Gpu:
    if card.is_exclusive and sandboxes > 1:
        raise FaradayError(
            f"{card.uuid} admits one process at a time, so sandboxes can't share it. Set sandbox.per_gpu=1, "
            f"or run: sudo nvidia-smi -i {card.uuid} -c DEFAULT"
        )
    # A card that uses the machine's own memory reports no size.
    whole = card.name + (f" with {card.gigabytes} GB" if card.gigabytes else "")
    description = f"an {whole}"
    if sandboxes > 1:
        description += ", shared with " + ("1 other" if sandboxes == 2 else f"up to {sandboxes - 1} others")
        if share := card.gigabytes / sandboxes:
            description += f", so keep to {int(share) or int(share * 10) / 10} GB"
    return Gpu(card.uuid, description, (*_CONTROL_DEVICES, card.device), whole)


def whole_cards(gpu_slots: Sequence[Gpu]) -> list[Gpu]:
    """One slot of each card that a sandbox can have to itself."""
    return [gpu for gpu in dict.fromkeys(gpu_slots) if gpu.card]


def as_one(cards: Sequence[Gpu]) -> Gpu:
    """These whole cards, for one sandbox."""
    kinds = Counter(gpu.card for gpu in cards)
    return Gpu(
        ",".join(gpu.uuid for gpu in cards),
        " and ".join(f"{n} GPUs, each an {kind}" if n > 1 else f"an {kind}" for kind, n in kinds.items()),
        tuple(dict.fromkeys(device for gpu in cards for device in gpu.devices)),
    )


def _nvidia_smi(*arguments: str) -> str:
    try:
        done = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        if done.returncode == 0:
            return done.stdout
        cause = (done.stdout + done.stderr).strip()
    raise FaradayError(
        f"Sandboxes are to have GPUs, but nvidia-smi doesn't work here ({cause}). "
        "Use a machine with NVIDIA's driver, or set sandbox.gpu=none."
    )


def require_devices(gpu_slots: Sequence[Gpu]) -> None:
    devices = sorted({device for gpu_slot in gpu_slots for device in gpu_slot.devices})

    def missing() -> list[str]:
        return [device for device in devices if not Path(device).exists()]

    # CUDA does this on its first use after a boot, which it can't from inside a sandbox.
    if missing() and shutil.which("nvidia-modprobe"):
        subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True)
    if absent := missing():
        raise FaradayError(
            f"Sandboxes need {', '.join(absent)}, which this machine lacks. Run any CUDA program once, "
            "which makes the driver's device files, or set sandbox.gpu=none."
        )
