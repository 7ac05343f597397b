"""Random models of the supported architectures, small enough to train in milliseconds."""

from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def save_tiny_model(folder, architecture="llama", *, vocab_size=256, seed=0, **config_overrides) -> Path:
    """Write a Hugging Face checkpoint of a "llama" or a "qwen3", without a tokenizer, and return `folder`."""
    settings = {
        "vocab_size": vocab_size,
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 4096,
        # At the usual 0.02 attention is nearly uniform, and would hide wrong positions or masks.
        "initializer_range": 0.1,
        "tie_word_embeddings": False,
    }
    config = AutoConfig.for_model(architecture, **settings | config_overrides)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config)
        for name, weight in model.named_parameters():
            if "norm" in name:  # They all start at one, which would hide a norm loaded in the wrong place.
                weight += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return Path(folder)
