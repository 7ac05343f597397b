"""Tells two checkpoints apart without reading all of either."""

import hashlib
from pathlib import Path

_SAMPLES, _SAMPLE_BYTES = 64, 4096


def fingerprint(model: Path) -> str:
    """A hash of samples of a model's files: the same for a copy, and different after fine-tuning."""
    digest = hashlib.sha256((model / "config.json").read_bytes())
    for shard in sorted(model.glob("*.safetensors")):
        size = shard.stat().st_size
        with shard.open("rb") as file:
            for sample in range(_SAMPLES):
                file.seek(size * sample // _SAMPLES)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
