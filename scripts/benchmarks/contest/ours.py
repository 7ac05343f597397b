"""Faraday's trainer."""

import math

from torch import Tensor

from contest.work import CLIP_HIGH, CLIP_LOW, KL_COEF, LORA_RANK, Batch, Setup
from faraday.trainer.spec import TrainerSpec
from faraday.trainer.trainer import Trainer


class Contender:
    def __init__(self, setup: Setup) -> None:
        spec = TrainerSpec(
            setup.folder / "model",
            LORA_RANK,
            LORA_RANK,
            lr=0,
            max_grad_norm=math.inf,
            clip_low=CLIP_LOW,
            clip_high=CLIP_HIGH,
            icepop=(0, math.inf),
            kl_coef=KL_COEF,
            device=setup.device,
            dtype=setup.dtype,
            micro_batch_tokens=1 << 20 if setup.is_whole else 1,
            recompute=setup.recompute,
        )
        self.trainer = Trainer(spec)
        self.trainer.load(setup.folder / "adapter")

    def step(self, batch: Batch) -> None:
        self.trainer.step(batch.episodes)

    def gradients(self) -> dict[str, Tensor]:
        return {name: matrix.own.grad for name, matrix in self.trainer._adapter.matrices().items()}
