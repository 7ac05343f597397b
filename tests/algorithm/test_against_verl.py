"""verl's own functions, where its definitions and ours agree."""

import numpy as np
import pytest
import torch

from faraday.algorithm import leave_one_out, policy_loss

pytest.importorskip(
    "verl", reason="needs: pip install --no-deps verl tensordict pyvers cloudpickle orjson codetiming"
)

from verl.trainer.ppo import core_algos, rollout_corr_helper
from verl.workers.config import ActorConfig


@pytest.mark.parametrize("size", [2, 3, 8])
def test_advantages_match_rloo_and_grpo(size):
    rewards = torch.rand(size, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(size))
    group = (rewards, torch.ones(size, 1), np.zeros(size))
    rloo, _ = core_algos.compute_rloo_outcome_advantage(*group)
    grpo, _ = core_algos.compute_grpo_outcome_advantage(*group, epsilon=0)
    ours = rewards[:, 0].tolist()
    assert leave_one_out(ours, scale="none") == pytest.approx(rloo[:, 0].tolist())
    # GRPO's baseline includes the rollout itself, which shrinks its lead by (n − 1) / n.
    expected = grpo[:, 0] * size / (size - 1)
    assert leave_one_out(ours, scale="group_std", std_floor=0) == pytest.approx(expected.tolist())


def test_loss_and_gradient_match_clipped_ppo_with_icepop_and_k3():
    noise = torch.randn(4, 1, 500, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    logprobs = (noise[0] - 10).requires_grad_()
    sampler, base, advantages = logprobs.detach() + noise[1], logprobs.detach() + 3 * noise[2], noise[3]
    everything = torch.ones(1, 500)

    weights, _ = rollout_corr_helper.compute_rollout_correction_weights(
        logprobs.detach() - sampler, everything, rollout_is="token", rollout_is_threshold="0.3_4.0"
    )
    config = ActorConfig(
        strategy="fsdp",
        rollout_n=1,
        use_dynamic_bsz=True,
        clip_ratio_low=0.15,
        clip_ratio_high=0.35,
        clip_ratio_c=torch.inf,
    )
    gain, _ = core_algos.compute_policy_loss_vanilla(
        sampler, logprobs, advantages, everything, config=config, rollout_is_weights=weights > 0
    )
    kl = core_algos.kl_penalty(logprobs, base, "k3")
    theirs = gain + 3e-3 * kl.mean()
    ours = policy_loss(logprobs[0], sampler[0], base[0], advantages[0], total_tokens=500)

    assert ours.masked_fraction > 0.1
    assert kl.max() == 10
    torch.testing.assert_close(ours.loss, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x, logprobs) for x in (ours.loss, theirs)))
