"""The small JSON files that stamp a run, a checkpoint or an evaluation."""

import json
from pathlib import Path
from typing import Any

from faraday.errors import FaradayError
from faraday.store.run_folder import STAMP, RunFolder


def read_stored(path: Path, *keys: str) -> dict[str, Any]:
    """It must be of format 1, and have these keys."""
    try:
        fields = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise FaradayError(f"{path} can't be read: {error.strerror}.") from None
    except (ValueError, TypeError):
        fields = {}
    if fields.get("format", 1) != 1:
        raise FaradayError(f"{path} has format {fields['format']}, and this Faraday reads 1. Upgrade it.")
    if not fields.keys() >= {"format", *keys}:
        raise FaradayError(f"{path} is damaged. Restore it from a copy.")
    return fields


def input_hashes(run: RunFolder) -> dict[str, str]:
    """The hashes of a begun run's `model`, `tasks` and `prompts`.

    If provenance.json is lost they come from a checkpoint, and any but the model's may be absent.
    """
    if not run.provenance.exists():
        for stamp in (run.checkpoint(step) / STAMP for step in reversed(run.checkpoint_steps())):
            if stamp.exists() and is_json(stamp.read_bytes()):
                fields = read_stored(stamp, "model_hash")
                return {"model": fields["model_hash"], **fields.get("hashes", {})}
    return dict(read_stored(run.provenance, "hashes")["hashes"])


def is_json(text: bytes) -> bool:
    """Whether it parses, which an object or a list that was cut short doesn't."""
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
