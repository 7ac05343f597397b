"""Faraday's trainer."""

import math
from functools import partial

from torch import Tensor

from contest.work import CLIP_HIGH, CLIP_LOW, KL_COEF, LORA_RANK, Batch, Setup
from faraday.algorithm import grpo_loss
from faraday.trainer.spec import TrainerSpec
from faraday.trainer.trainer import Trainer

LOSS = partial(grpo_loss, clip_low=CLIP_LOW, clip_high=CLIP_HIGH, icepop=(0, math.inf), kl_coef=KL_COEF)


class Contender:
    def __init__(self, setup: Setup) -> None:
        spec = TrainerSpec(
            setup.folder / "model",
            LORA_RANK,
            LORA_RANK,
            lr=0,
            max_grad_norm=math.inf,
            device=setup.device,
            dtype=setup.dtype,
            micro_batch_tokens=setup.tokens,
            recompute=setup.recompute,
        )
        self.trainer, self._clock = Trainer(spec), setup.clock
        self.trainer.load(setup.folder / "adapter")

    def step(self, batch: Batch) -> float:
        began = self._clock()
        self.trainer.step(batch.episodes, LOSS)
        return self._clock() - began

    def gradients(self) -> dict[str, Tensor]:
        return {name: matrix.own.grad for name, matrix in self.trainer._adapter.matrices().items()}
