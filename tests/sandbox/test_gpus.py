import pytest

from faraday.errors import FaradayError
from faraday.sandbox import GpuAllocation, divide_gpus, gpus
from tests.sandbox.shell import fake_program


def card(uuid, minor, name="NVIDIA A100-SXM4-80GB", memory="81920 MiB", instances=(), compute="Default"):
    slices = "".join(
        f"<mig_device><index>{index}</index><gpu_instance_id>{instance}</gpu_instance_id>"
        "<compute_instance_id>0</compute_instance_id>"
        "<fb_memory_usage><total>16384 MiB</total></fb_memory_usage></mig_device>"
        for index, instance in enumerate(instances)
    )
    return f"""<gpu id="00000000:{minor}B:00.0"><product_name>{name}</product_name>
        <mig_mode><current_mig>{"Enabled" if instances else "Disabled"}</current_mig></mig_mode>
        <mig_devices>{slices or "None"}</mig_devices><uuid>{uuid}</uuid><minor_number>{minor}</minor_number>
        <fb_memory_usage><total>{memory}</total></fb_memory_usage><compute_mode>{compute}</compute_mode></gpu>"""


def report(*cards):
    head = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
    return f"{head}<nvidia_smi_log>{''.join(cards)}</nvidia_smi_log>"


# A card's index is not the number of its device file.
REPORT = report(
    card("GPU-aa11", 3),
    card("GPU-bb22", 2, "NVIDIA H200", "143771 MiB", instances=(7, 9)),
    card("GPU-cc33", 1),
    card("GPU-dd44", 0),
)
LISTING = """\
GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aa11)
GPU 1: NVIDIA H200 (UUID: GPU-bb22)
  MIG 1g.18gb     Device  0: (UUID: MIG-ee55)
  MIG 1g.18gb+me  Device  1: (UUID: MIG-ff66)
GPU 2: NVIDIA A100-SXM4-80GB (UUID: GPU-cc33)
GPU 3: NVIDIA A100-SXM4-80GB (UUID: GPU-dd44)
"""
MINORS = (
    "config 1\ngpu2/gi7/access 336\ngpu2/gi7/ci0/access 337\ngpu2/gi9/access 354\ngpu2/gi9/ci0/access 355\n"
)


def divide(mode, *, visible=None, for_models=1, per_gpu=2, report=REPORT):
    cards = gpus.visible_cards(gpus.parse_cards(report, LISTING, MINORS), visible)
    return gpus.divide(cards, mode, for_models=for_models, per_gpu=per_gpu)


def uuids(allocation):
    return allocation.models, [gpu_slot.uuid for gpu_slot in allocation.gpu_slots]


def test_shared_seats_alternate_between_the_cards_that_the_models_leave():
    allocation = divide("shared", per_gpu=7)
    assert uuids(allocation) == (["GPU-aa11"], ["GPU-cc33", "GPU-dd44"] * 7)
    assert allocation.gpu_slots[0].devices == ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia1")


@pytest.mark.parametrize(
    ("memory", "per_gpu", "words"),
    [
        ("81559 MiB", 7, " with 80 GB, shared with up to 6 others, so keep to 11 GB"),
        ("81920 MiB", 1, " with 80 GB"),
        ("4096 MiB", 7, " with 4 GB, shared with up to 6 others, so keep to 0.5 GB"),
        ("N/A", 2, ", shared with 1 other"),
    ],
)
def test_a_share_is_described_as_it_is(memory, per_gpu, words):
    allocation = divide(
        "shared", for_models=0, per_gpu=per_gpu, report=report(card("GPU-1", 0, "T4", memory))
    )
    assert allocation.gpu_slots[0].description == f"an NVIDIA T4{words}"


def test_a_slice_has_its_own_device_files():
    allocation = divide("mig", for_models=8)
    assert uuids(allocation) == (["GPU-aa11", "GPU-cc33", "GPU-dd44"], ["MIG-ee55", "MIG-ff66"])
    first, second = allocation.gpu_slots
    assert first.description == "one MIG slice (1g.18gb) of an NVIDIA H200, with 18 GB"
    caps = ("/dev/nvidia-caps/nvidia-cap354", "/dev/nvidia-caps/nvidia-cap355")
    assert second.devices == ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia2", *caps)


@pytest.mark.parametrize(
    ("mode", "visible", "models", "gpu_slots"),
    [
        ("shared", "3,0", ["GPU-dd44"], ["GPU-aa11"] * 2),
        ("shared", "GPU-cc, 2, GPU-aa11", ["GPU-cc33"], ["GPU-aa11"] * 2),
        ("mig", "MIG-ff66,2", ["GPU-cc33"], ["MIG-ff66"]),
        ("mig", "1", [], ["MIG-ee55", "MIG-ff66"]),
        ("none", "2,-1,0", ["GPU-cc33"], []),
        ("none", "", [], []),
        ("none", "NoDevFiles", [], []),
    ],
)
def test_only_visible_devices_are_used(mode, visible, models, gpu_slots):
    assert uuids(divide(mode, visible=visible)) == (models, gpu_slots)


@pytest.mark.parametrize(
    ("mode", "options", "words"),
    [
        ("mig", {"visible": "0,2"}, "sandbox.gpu=shared"),
        ("shared", {"visible": "0"}, "sandbox.gpu=none"),
        ("shared", {"for_models": 3}, "sandbox.gpu=mig"),
        ("shared", {"visible": "0,7"}, "names 7"),
        ("shared", {"visible": "GPU-"}, "names GPU-"),
        ("shared", {"per_gpu": 0}, "1 or more"),
        ("shared", {"for_models": 0, "report": report(card("GPU-1", 0, compute="Exclusive_Process"))}, "=1"),
    ],
)
def test_no_gpu_slot_is_an_error_with_a_fix(mode, options, words):
    with pytest.raises(FaradayError, match=words):
        divide(mode, **options)


def test_a_machine_with_no_driver_has_no_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert divide_gpus("none", for_models=2, per_gpu=7) == GpuAllocation([], [])
    with pytest.raises(FaradayError, match="nvidia-smi doesn't work"):
        divide_gpus("shared", for_models=2, per_gpu=7)


def test_nvidia_smi_and_the_environment_are_read(tmp_path, monkeypatch):
    cards = report(card("GPU-1", 200), card("GPU-2", 201))
    fake_program(tmp_path, "nvidia-smi", f"[ $1 = -L ] || echo '{cards}'")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    assert divide_gpus("none", for_models=1, per_gpu=7) == GpuAllocation(["GPU-2"], [])
    with pytest.raises(FaradayError, match="/dev/nvidia200"):
        divide_gpus("shared", for_models=1, per_gpu=7)
