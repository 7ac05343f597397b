"""The LM head: log-probabilities and entropies of chosen tokens, without ever holding all their logits."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

from faraday.trainer.elementwise import softmax_terms
from faraday.trainer.parallel import all_reduce

# Logits are made in tiles of tokens × vocabulary entries: 4 MB and 1 GB in fp32. A CPU needs hundreds of
# tokens in each, or it spends its time reading the weight.
_TILE_LOGITS = {"cpu": 1 << 20, "cuda": 256_000_000}
_TILE_VOCAB = {"cpu": 2048, "cuda": 1 << 20}
_LOWEST = -1e30  # a logit with no mass. Unlike -inf, it gives 0 when multiplied by that


def token_logprobs(
    hidden: Tensor,
    weight: Tensor,
    targets: Tensor,
    temperature: float,
    group: dist.ProcessGroup | None = None,
) -> tuple[Tensor, Tensor]:
    """Each target's log-probability and each distribution's entropy, as fp32 tensors of shape [tokens].

    `hidden` is [tokens, hidden size] and `weight`, which is frozen, is [vocabulary, hidden size]. Entropies
    have no gradient.

    The ranks of `group` hold consecutive slices of the vocabulary, and all get the same results. Each gets
    only its own slice's term of the gradient, and the caller adds them up.
    """
    logprobs, entropies = _FrozenHead.apply(hidden, weight, targets, temperature, group)
    return logprobs, entropies


class _FrozenHead(torch.autograd.Function):
    """The LM head with a frozen weight W.

    The only gradient is ∂ log p(target) / ∂ hidden = (onehot(target) − p) W / temperature.
    That is one hidden-sized vector a token. The forward pass works it out while a tile's probabilities are
    at hand, so logits are neither kept nor computed twice.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        targets: Tensor,
        temperature: float,
        group: dist.ProcessGroup | None,
    ) -> tuple[Tensor, Tensor]:
        logprobs = hidden.new_empty(len(hidden), dtype=torch.float32)
        entropies = torch.empty_like(logprobs)
        slopes = torch.empty_like(hidden) if ctx.needs_input_grad[0] else None
        vocab_tile = min(len(weight), _TILE_VOCAB[hidden.device.type])
        tokens = max(1, _TILE_LOGITS[hidden.device.type] // vocab_tile)
        targets = targets - (group.rank() * len(weight) if group else 0)
        for start in range(0, len(hidden), tokens):
            chunk = slice(start, start + tokens)
            states, place = hidden[chunk], targets[chunk].clamp(0, len(weight) - 1)
            ours = (place == targets[chunk])[:, None]
            origin = None
            if hidden.is_cpu and hidden.dtype != torch.float32:
                origin = all_reduce((states * weight[place]).sum(-1, keepdim=True).where(ours, 0.0), group)
            sums = _Sums(targets[chunk, None], None if slopes is None else states.shape[1])
            for first in range(0, len(weight), vocab_tile):
                rows = weight[first : first + vocab_tile]
                logits = _logits(states, rows, origin)
                sums.add(logits if temperature == 1 else logits.div_(temperature), rows, first)
            sums.raise_top(all_reduce(sums.top.clone(), group, dist.ReduceOp.MAX))
            others, moment, chosen = all_reduce(torch.stack([sums.mass, sums.moment, sums.chosen]), group)
            chosen = chosen - sums.top
            mass = others + chosen.exp()
            logprobs[chunk] = (chosen - mass.log())[:, 0]
            entropies[chunk] = (mass.log() - (moment + chosen * chosen.exp()) / mass)[:, 0]
            if slopes is not None:
                slopes[chunk] = (others.where(ours, 0.0) * weight[place] - sums.rows) / (mass * temperature)
        ctx.save_for_backward(slopes)
        ctx.mark_non_differentiable(entropies)
        return logprobs, entropies

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, logprob_grads: Tensor, _: Tensor) -> tuple[Tensor, None, None, None, None]:
        (slopes,) = ctx.saved_tensors
        return (logprob_grads[:, None] * slopes).to(slopes.dtype), None, None, None, None


def _logits(states: Tensor, rows: Tensor, origin: Tensor | None) -> Tensor:
    """One tile's logits in fp32, less each token's `origin`: an offset near its target's logit.

    Logits in bf16 have steps of 1/8 above 16, which is most of the way to the ratio's lower clip. A CPU's
    bf16 matmul can't return its fp32 sums, so it takes `origin` off before it rounds them.
    """
    if states.dtype == torch.float32:
        return states @ rows.T
    if origin is None:
        return torch.mm(states, rows.T, out_dtype=torch.float32)
    return torch.addmm(-origin, states, rows.T).float()


class _Sums:
    """A softmax's running sums for some tokens. Each vocabulary entry so far counts as e^(logit − top).

    `mass` sums those terms, `moment` each times logit − top, and `rows` each times its row of the weight.
    The target is left out of them. Where it is nearly certain, it would round the others away.
    """

    def __init__(self, targets: Tensor, row_size: int | None) -> None:
        self._targets = targets
        self.mass, self.moment, self.chosen = (
            torch.zeros_like(targets, dtype=torch.float32) for _ in range(3)
        )
        self.top = torch.full_like(self.mass, _LOWEST)
        self.rows = self.mass.new_zeros(len(targets), row_size or 0)

    def add(self, logits: Tensor, weight: Tensor, first_id: int) -> None:
        place = (self._targets - first_id).clamp(0, len(weight) - 1)
        is_here = place == self._targets - first_id
        chosen = logits.gather(-1, place)
        self.chosen += chosen.where(is_here, 0.0)
        self.raise_top(self.top.maximum(logits.amax(-1, keepdim=True)))
        logits.scatter_(-1, place, chosen.where(~is_here, _LOWEST))
        mass, moment, terms = softmax_terms(logits, self.top, weight.dtype if self.rows.shape[1] else None)
        self.mass += mass
        self.moment += moment
        if terms is not None:
            self.rows += terms @ weight

    def raise_top(self, top: Tensor) -> None:
        fall = self.top - top
        scale = fall.exp()
        self.moment = (self.moment + fall * self.mass) * scale
        self.mass *= scale
        self.rows *= scale
        self.top = top
