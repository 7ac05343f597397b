"""On a CPU both sides are plain torch, so faults are planted in the bf16 side."""

import sys

import pytest
import torch

from faraday.errors import FaradayError
from faraday.trainer import attention_kernels, delta_rule, elementwise
from faraday.trainer.architecture import QWEN3_6_27B, read_architecture
from faraday.trainer.kernel_check import check_kernels

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "head_dim": 32,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}


def check():
    shape = read_architecture(QWEN3_6_27B["text_config"] | SMALL)
    check_kernels(shape, 2, 4, torch.device("cpu"), torch.bfloat16)


def test_rounding_to_bf16_passes_with_room_to_spare(monkeypatch):
    monkeypatch.setattr("faraday.trainer.kernel_check.BOUND", 0.01)
    check()


def halved_gradient(function, x, *rest):
    return function(x / 2 + x.detach() / 2, *rest)


def one_sequence(function, *inputs):
    inputs[-1].lengths = [sum(inputs[-1].lengths)]
    return function(*inputs)


@pytest.mark.parametrize(
    ("module", "name", "fault", "message"),
    [
        (attention_kernels, "attend", halved_gradient, "attention disagrees.*gradient for the queries.* 50%"),
        (elementwise, "rms_norm", lambda f, *x: f(*x) * torch.nan, "RMSNorm disagrees.*its output"),
        (elementwise, "swiglu", halved_gradient, "SwiGLU disagrees.*gradient for the input"),
        (elementwise, "gated_norm", halved_gradient, "gated norm disagrees.*gradient for the input"),
        (delta_rule, "convolve", one_sequence, "convolution disagrees.*its output"),
        (delta_rule, "scan", one_sequence, "delta rule disagrees.*its output"),
    ],
)
def test_a_wrong_kernel_is_named(monkeypatch, module, name, fault, message):
    right = getattr(module, name)
    monkeypatch.setattr(
        module, name, lambda *x: fault(right, *x) if x[0].dtype == torch.bfloat16 else right(*x)
    )
    with pytest.raises(FaradayError, match=message):
        check()


def test_missing_kernels_are_named(monkeypatch):
    monkeypatch.setattr(delta_rule, "_uses_kernels", lambda _: True)
    monkeypatch.setitem(sys.modules, "fla.modules.causal_conv1d", None)
    with pytest.raises(FaradayError, match="pip install 'flash-linear-attention"):
        check()
