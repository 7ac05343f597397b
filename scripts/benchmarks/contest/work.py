"""One model, one adapter and three batches, the same for every contender."""

import math
import random
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch

from faraday.trainer.spec import ScoredSequence

QWEN3_0_6B = {
    "model_type": "qwen3",
    "vocab_size": 151_936,
    "num_hidden_layers": 28,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
}
TINY = {"vocab_size": 512, "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96, "head_dim": 16}
BATCHES = {  # the length of the prompt that they share, and of each episode
    "short": (160, [256, 272, 288, 288, 304, 304, 320, 336]),
    "mixed": (32, [230, 410, 700]),
    "long": (64, [640, 1280, 2176]),
    "episodes": (1024, [4096, 8192, 16_384]),  # for a GPU
}
LORA_RANK, KL_COEF = 32, 3e-3
# So wide that rounding can't put a token on either side of a bound for different contenders.
CLIP_LOW, CLIP_HIGH = 0.999, 1000.0


@dataclass(frozen=True)
class Batch:
    prompt: int  # tokens that all its episodes begin with
    episodes: list[ScoredSequence]

    @property
    def policy_tokens(self) -> int:
        return sum(len(episode.policy_positions) for episode in self.episodes)


@dataclass(frozen=True)
class Setup:
    folder: Path  # with model/ and adapter/
    device: str
    dtype: str
    episodes: int = 1  # in a micro-batch
    tokens: int = 1  # that so many take when padded
    recompute: bool = False

    def gradients(self, contender: str) -> Path:
        return self.folder / f"{contender}.safetensors"

    def clock(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


def batch(prompt: int, lengths: list[int], policy_share: float, vocabulary: int) -> Batch:
    """After the prompt, the policy's turns alternate with results, and one of its turns comes last."""
    luck, episodes = random.Random(0), []
    shared = luck.choices(range(vocabulary), k=prompt)
    for length in lengths:
        turns = max(2, length // 256)
        written = round(policy_share * length / turns)
        gap = (length - prompt - written) / (turns - 1)
        starts = [prompt + round(gap * turn) for turn in range(turns)]
        assert all(later - earlier >= written for earlier, later in pairwise(starts))
        positions = [start + k for start in starts for k in range(written)]
        ids = shared + luck.choices(range(vocabulary), k=length - prompt)
        logprobs, advantages = [-math.log(vocabulary)] * len(positions), [luck.gauss(0, 1)] * len(positions)
        episodes.append(ScoredSequence(ids, positions, logprobs, advantages))
    return Batch(prompt, episodes)


def write_model(folder: Path, config: dict[str, object]) -> None:
    from peft import LoraConfig, get_peft_model
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=torch.bfloat16)
    model.save_pretrained(folder / "model")
    model = get_peft_model(model, LoraConfig(r=LORA_RANK, lora_alpha=LORA_RANK, target_modules="all-linear"))
    for name, weight in model.named_parameters():
        if "lora_B" in name:  # at zero, no A would have a gradient
            torch.nn.init.normal_(weight, std=0.005)
    model.save_pretrained(folder / "adapter")
