"""What `precision: auto` asks of the hardware."""

import torch


def has_native_bf16(device: str) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
