import math
from dataclasses import fields

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.algorithm import policy_loss

seeded = settings(derandomize=True, deadline=None)


def run(tokens, dtype=torch.float64, **options):
    """The result and the gradient, for rows of (logprob, sampler's, base's, advantage)."""
    logprobs, *others = torch.tensor(tokens, dtype=dtype).reshape(-1, 4).T
    logprobs = logprobs.clone().requires_grad_()
    result = policy_loss(logprobs, *others, **{"total_tokens": len(tokens)} | options)
    return result, torch.autograd.grad(result.loss, logprobs)[0].tolist()


def at_ratio(ratio, advantage):
    return (-2, -2 - math.log(ratio), -2, advantage)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "gradient", "clipped", "masked"),
    [
        (1.0, 2, -2.0, -2.0, 0, 0),
        (1.3, 1, -1.3, -1.3, 0, 0),
        (1.4, 1, -1.35, 0, 1, 0),
        (3.9, -1, 3.9, 3.9, 0, 0),
        (0.8, -1, 0.85, 0, 1, 0),
        (0.31, 1, -0.31, -0.31, 0, 0),
        (0.29, 1, 0, 0, 0, 1),
        (0.29, -1, 0, 0, 0, 1),
        (4.1, -1, 0, 0, 0, 1),
    ],
)
def test_each_region_of_the_ratio(ratio, advantage, loss, gradient, clipped, masked):
    result, gradients = run([at_ratio(ratio, advantage)])
    assert (result.loss.item(), gradients[0]) == pytest.approx((loss, gradient))
    assert (result.clip_fraction, result.masked_fraction) == (clipped, masked)


def test_without_the_clip_it_is_the_importance_weighted_policy_gradient():
    _, gradients = run([at_ratio(3, 1), at_ratio(0.4, -1), at_ratio(5, 1)], clip_low=1, clip_high=math.inf)
    assert gradients == pytest.approx([-1, 0.4 / 3, 0])


def test_a_masked_token_still_pays_the_kl_penalty():
    result, gradients = run([(-2, -9, -1, 1)], total_tokens=4)
    assert result.loss.item() == pytest.approx(3e-3 * (math.e - 2) / 4)
    assert gradients == pytest.approx([3e-3 * (1 - math.e) / 4])


@pytest.mark.parametrize("token", [(-2000, -2000, -1, 0), (-1, -1, -2000, 0)])
def test_a_kl_spike_is_clamped(token):
    result, gradients = run([token])
    assert (result.kl, gradients) == (10, [0])


def test_divergence_from_the_sampler():
    p, q = 0.2, 0.5
    result, _ = run([(math.log(p), math.log(q), -1, 1)])
    assert result.js_divergence.item() == pytest.approx(math.log(((p + q) / 2) ** 2 / (p * q)) / 2)
    assert result.logprob_gap.item() == pytest.approx(math.log(q / p))
    tiny, _ = run([(-(2**-16), 0, 0, 1)], torch.float32)
    assert tiny.js_divergence.item() == pytest.approx(2**-32 / 8, rel=1e-4, abs=0)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("column", range(4))
def test_a_non_finite_token_is_left_out_and_counted(column, bad):
    good = (-1.0, -1.1, -1.5, 2.0)
    broken = [bad if i == column else x for i, x in enumerate(good)]
    result, gradients = run([good, broken])
    alone, [gradient] = run([good], total_tokens=2)
    assert (result.loss, result.non_finite_tokens, gradients) == (alone.loss, 1, [gradient, 0])


@seeded
@given(
    st.lists(st.tuples(*[st.floats(width=32)] * 3, st.floats(-50, 50)), min_size=1, max_size=6),
    st.sampled_from([torch.float32, torch.bfloat16]),
    st.sampled_from([{}, {"clip_low": 1, "clip_high": math.inf, "icepop": (0, math.inf)}]),
)
def test_no_log_probability_makes_anything_non_finite(tokens, dtype, options):
    result, gradients = run(tokens, dtype, **options)
    assert all(getattr(result, field.name).isfinite() for field in fields(result))
    assert all(map(math.isfinite, gradients))


@seeded
@given(st.lists(st.tuples(*[st.floats(-4, 0)] * 3, st.floats(-5, 5)), min_size=1, max_size=20), st.data())
def test_micro_batches_add_up(tokens, data):
    cut = data.draw(st.integers(0, len(tokens)))
    whole, gradients = run(tokens)
    (left, first), (right, second) = (run(p, total_tokens=len(tokens)) for p in (tokens[:cut], tokens[cut:]))
    assert first + second == pytest.approx(gradients)
    for field in fields(whole):
        total = getattr(left, field.name) + getattr(right, field.name)
        assert total.item() == pytest.approx(getattr(whole, field.name).item(), abs=1e-6)


def test_only_the_policy_gets_a_gradient():
    logprobs = torch.tensor([-1.0], requires_grad=True)
    policy_loss(logprobs, logprobs, logprobs, -logprobs, total_tokens=1).loss.backward()
    assert logprobs.grad == -1


@pytest.mark.parametrize(
    "options", [{"total_tokens": 0}, {"clip_low": -0.1}, {"icepop": (4, 0.3)}, {"kl_coef": math.nan}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        run([at_ratio(1, 1)], **options)


@pytest.mark.parametrize("shapes", [[3, 3, 3, 1], [(1, 3)] * 4])
def test_inputs_are_never_broadcast(shapes):
    with pytest.raises(ValueError, match="1-D and of one length"):
        policy_loss(*map(torch.zeros, shapes), total_tokens=3)
