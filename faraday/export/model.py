"""A checkpoint's adapter merged into its base model, as a folder that needs neither peft nor Faraday."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from faraday.config.resolve import read_settings
from faraday.errors import FaradayError
from faraday.evaluation.agents import Origin
from faraday.export.cards import describe_model
from faraday.peft_options import read_adapter_config
from faraday.rollout.renderer import Renderer
from faraday.session.checkpoints import read_stamp
from faraday.session.lineage import Lineage, checkpoint_lineage
from faraday.session.models import fetch_model, hash_model
from faraday.store.files import atomic_folder, write_atomically
from faraday.store.run_folder import RunFolder
from faraday.trainer.files import open_tensors, read_json, writing_in
from faraday.trainer.hf_checkpoint import HFCheckpoint
from faraday.trainer.lora import Update

_PREFIX, _A, _B = "base_model.model.", ".lora_A.weight", ".lora_B.weight"
_TOKEN_KEYS = ("bos_token_id", "eos_token_id", "pad_token_id")


@dataclass(frozen=True)
class _MeasuredUpdate(Update):
    """A LoRA update that records how much of it is lost by rounding to the weight's type."""

    in_fp32: bool
    squares: list[tuple[float, float]]  # of each update, and of its error

    def merged_into(self, weight: Tensor) -> Tensor:
        before = weight.float()
        exact = super().merged_into(before)
        merged = exact if self.in_fp32 else exact.to(weight.dtype)
        self.squares.append((float((exact - before).square().sum()), float((merged - exact).square().sum())))
        return merged


def export_model(origin: Origin, out: Path, base: Path | None, *, in_fp32: bool) -> float:
    """Write the merged model to `out`. Returns the rounding error, as a share of the update's size."""
    checkpoint = origin.checkpoint
    assert checkpoint, "the command makes sure"
    if not (stamp := read_stamp(checkpoint)):
        raise FaradayError(f"{checkpoint} is not Faraday's. Merge it with peft's `merge_and_unload`.")
    adapter = read_adapter_config(checkpoint)
    base = base or _base_of(origin.run, Path(adapter["base_model_name_or_path"]))
    if hash_model(base) != stamp["model_hash"]:
        raise FaradayError(f"{checkpoint} was not trained on {base}. Give the folder of its own as --base.")

    squares: list[tuple[float, float]] = []
    with open_tensors(checkpoint / "adapter_model.safetensors") as file:
        scale = adapter["lora_alpha"] / (
            math.sqrt(adapter["r"]) if adapter.get("use_rslora") else adapter["r"]
        )
        names = file.offset_keys()
        updates = {
            name.removeprefix(_PREFIX): _MeasuredUpdate(
                file.get_tensor(name + _A), file.get_tensor(name + _B), scale, in_fp32, squares
            )
            for name in (name.removesuffix(_A) for name in names if name.endswith(_A))
        }
    with writing_in(out), atomic_folder(out) as draft:
        HFCheckpoint(base).export_merged(updates, draft)
        learned, lost = sum(size for size, _ in squares), sum(error for _, error in squares)
        if len(squares) != len(updates) or not math.isfinite(learned):
            raise FaradayError(f"The adapter in {checkpoint} is damaged. Use another checkpoint.")
        if in_fp32:
            _declare_fp32(draft / "config.json")
        declare_stop_tokens(draft)
        for licence in filter(Path.is_file, base.glob("LICEN[CS]E*")):
            shutil.copyfile(licence, draft / licence.name)
        rounding = math.sqrt(lost / learned) if learned else 0
        Lineage(model=(training_data := checkpoint_lineage(checkpoint).whole)).save(draft)
        describe_model(draft, out.name, origin.run, stamp["step"], adapter["r"], training_data, rounding)
    return rounding


def _base_of(run: RunFolder | None, named: Path) -> Path:
    if run and run.base_model.is_dir():
        return run.base_model
    if named.is_dir():
        return named
    if run and not (settings := read_settings(run.config)).warm_start.steps:
        return fetch_model(settings)
    raise FaradayError(f"The adapter's base model is no longer in {named}. Give its folder as --base.")


def declare_stop_tokens(model: Path) -> None:
    """Have every loader end a turn where training did. A base model's configs may not list those tokens."""
    stops, config = Renderer(model).stop_ids, read_json(model / "config.json")
    language = config.get("text_config") or config
    file = model / "generation_config.json"
    inherited = {key: value for key, value in language.items() if key in _TOKEN_KEYS}
    generation = read_json(file) if file.exists() else inherited
    generation.pop("_from_model_config", None)  # or transformers may derive it anew
    for path, whole, part in [(model / "config.json", config, language), (file, generation, generation)]:
        listed = part.get("eos_token_id")
        listed = listed if isinstance(listed, list) else [] if listed is None else [listed]
        if missing := sorted(stops.difference(listed)):
            part["eos_token_id"] = [*listed, *missing]
            write_atomically(path, json.dumps(whole, indent=2) + "\n")  # it may be a link to a cached file


def _declare_fp32(file: Path) -> None:
    """Set the config's type to float32, or a loader would round the weights after all."""
    config = read_json(file)
    for part in filter(None, (config, config.get("text_config"))):
        part.pop("torch_dtype", None)
        part["dtype"] = "float32"
    file.write_text(json.dumps(config, indent=2) + "\n")
