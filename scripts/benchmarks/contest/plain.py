"""The loop that a careful user of transformers and peft writes. Its head sees only the policy's tokens."""

import math

import torch
import torch.nn.functional as F
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from contest.work import CLIP_HIGH, CLIP_LOW, KL_COEF, Batch, Setup
from faraday.algorithm import policy_loss
from faraday.trainer.spec import ScoredSequence


def load_model(setup: Setup) -> PeftModel:
    dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}[setup.dtype]
    base = AutoModelForCausalLM.from_pretrained(setup.folder / "model", dtype=dtype).to(setup.device)
    model = PeftModel.from_pretrained(base, setup.folder / "adapter", is_trainable=True)
    for layer in model.modules():
        if isinstance(layer, LoraLayer):  # it would cast each input to fp32, and autocast would cast it back
            layer.cast_input_dtype_enabled = False
    return model


def gradients_of(model: PeftModel) -> dict[str, Tensor]:
    return {
        name.replace(".default", ""): p.grad for name, p in model.named_parameters() if p.grad is not None
    }


class Contender:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.model = setup, load_model(setup).train()
        if setup.recompute:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        self.trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.adam = torch.optim.Adam(self.trained, lr=0, fused=True)

    def step(self, batch: Batch) -> float:
        began, size = self.setup.clock(), self.setup.episodes
        self.adam.zero_grad()
        for episodes in (batch.episodes[n : n + size] for n in range(0, len(batch.episodes), size)):
            with torch.no_grad(), self.model.disable_adapter():
                base = self._logprobs(episodes)
            policy_loss(
                self._logprobs(episodes),
                base.new_tensor([x for each in episodes for x in each.sampler_logprobs]),
                base,
                base.new_tensor([x for each in episodes for x in each.advantages]),
                total_tokens=batch.policy_tokens,
                clip_low=CLIP_LOW,
                clip_high=CLIP_HIGH,
                icepop=(0, math.inf),
                kl_coef=KL_COEF,
            ).loss.backward()
        torch.nn.utils.clip_grad_norm_(self.trained, math.inf)
        self.adam.step()
        return self.setup.clock() - began

    def gradients(self) -> dict[str, Tensor]:
        return gradients_of(self.model)

    def _logprobs(self, episodes: list[ScoredSequence]) -> Tensor:
        """Padding is on the right, where causal attention needs no mask for it."""
        ids = pad_sequence([torch.tensor(each.ids) for each in episodes], True).to(self.setup.device)
        rows, places = torch.tensor([(n, p) for n, e in enumerate(episodes) for p in e.policy_positions]).T
        model = self.model.get_base_model()
        with torch.autocast(self.setup.device, torch.bfloat16, enabled=self.setup.dtype == "bf16"):
            logits = model.lm_head(model.model(ids, use_cache=False).last_hidden_state[rows, places - 1])
        return -F.cross_entropy(logits.float(), ids[rows, places], reduction="none")
