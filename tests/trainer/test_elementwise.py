import pytest
import torch
import torch.nn.functional as F

from faraday.trainer.elementwise import norm_and_rotate, rms_norm, swiglu

RANDOM = torch.Generator().manual_seed(0)
WEIGHT, ANGLES = torch.randn(32, generator=RANDOM), torch.randn(1500, 1, 16, generator=RANDOM)


def rotated(x, angles):
    n = angles.shape[-1]
    turned = torch.complex(x[..., :n], x[..., n : 2 * n]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag, x[..., 2 * n :]], dim=-1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: rms_norm(x, WEIGHT, 0.1), lambda x: F.rms_norm(x, [32], WEIGHT, 0.1)),
        (swiglu, lambda x: F.silu(x[..., :16]) * x[..., 16:]),
        (lambda x: norm_and_rotate(x, ANGLES.cos(), ANGLES.sin(), None, 0), lambda x: rotated(x, ANGLES)),
        (
            lambda x: norm_and_rotate(x, ANGLES[..., :4].cos(), ANGLES[..., :4].sin(), None, 0),
            lambda x: rotated(x, ANGLES[..., :4]),
        ),
    ],
    ids=["norm", "swiglu", "rotation", "partial rotation"],
)
def test_values_and_gradients_are_autograds_and_no_input_changes(ours, theirs):
    random = torch.Generator().manual_seed(1)
    whole = torch.randn(1500, 8, 32, generator=random, requires_grad=True)
    x = whole[:, 2:]  # as queries are a span of a fused projection
    upstream = torch.randn(theirs(x).shape, generator=random)
    before = whole.clone(), upstream.clone()
    results = [(y, *torch.autograd.grad(y, x, upstream)) for y in (ours(x), theirs(x))]
    torch.testing.assert_close(*results)
    torch.testing.assert_close((whole, upstream), before, atol=0, rtol=0)


def test_compiling_can_be_turned_off(monkeypatch):
    expected = swiglu(x := torch.randn(5, 8))
    monkeypatch.setattr("faraday.trainer.elementwise._is_compiled", lambda _: True)
    with torch._dynamo.config.patch(disable=True):
        assert torch.equal(swiglu(x), expected)
