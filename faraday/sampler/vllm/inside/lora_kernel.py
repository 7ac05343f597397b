"""Keeps vLLM's `lora_expand` kernel to narrow blocks on Hopper cards.

With its default of 128 columns it's reported to give NaN there, for Qwen3.5 and 3.6 past a few hundred
tokens: https://github.com/vllm-project/vllm/issues/48590
"""

import json
import os
from pathlib import Path

from faraday.store.files import write_atomically

_HOPPER = 9
_MOST_SLICES = 8  # of a packed layer. The delta-net's has four
# vLLM's defaults, but for `block_n`.
_BLOCKS = {"block_m": 64, "block_n": 32, "block_k": 32, "num_warps": 4, "num_ctas": 1, "num_stages": 2}


def narrow_lora_blocks(folder: Path) -> None:
    """Write the kernel's configuration in `folder`, and name that to vLLM, unless the user has their own."""
    import torch

    if "VLLM_TUNED_CONFIG_FOLDER" in os.environ or not torch.cuda.is_available():
        return
    if torch.cuda.get_device_capability()[0] != _HOPPER:
        return
    # The keys are adapters, slices, tokens, rank and width. For all but slices, vLLM takes the nearest.
    table = {1: {slices: {1: {1: {1: _BLOCKS}}} for slices in range(1, _MOST_SLICES + 1)}}
    card = torch.cuda.get_device_name().replace(" ", "_").replace("-", "_")
    folder.mkdir(parents=True, exist_ok=True)
    for adds_inputs in ("TRUE", "FALSE"):
        write_atomically(folder / f"{card}_EXPAND_{adds_inputs}.json", json.dumps(table))
    os.environ["VLLM_TUNED_CONFIG_FOLDER"] = str(folder)
