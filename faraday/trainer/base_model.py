"""The base model's Hugging Face checkpoint: loads it into Megatron's model, and writes a merged copy."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from faraday.errors import FaradayError
from faraday.trainer import layout
from faraday.trainer.architecture import read_architecture
from faraday.trainer.files import open_tensors, read_json
from faraday.trainer.lora import Adapter

_SINGLE_FILE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_COMPANIONS = (
    "config.json",
    "generation_config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*",
)


class BaseModel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shape = read_architecture(read_json(folder / "config.json"))
        self._sharded = not (folder / _SINGLE_FILE).exists()
        self._shard_of: dict[str, Path] = {}
        for shard in self._shards():
            with open_tensors(shard) as file:
                self._shard_of |= dict.fromkeys(file.keys(), shard)

    @torch.no_grad()
    def load_into(self, model: nn.Module) -> None:
        """Fill every weight of `model`, reading one tensor at a time."""
        unused = set(self._shard_of)

        def read(module: str, *shape: int) -> Tensor:
            unused.discard(f"{module}.weight")
            return self._read(f"{module}.weight", shape)

        for ours, theirs in layout.plain_modules(self.shape):
            weight = model.get_parameter(f"{ours}.weight")
            weight.copy_(read(theirs, *weight.shape))
        for linear in layout.linears(self.shape):
            weight = model.get_parameter(f"{linear.path}.weight")
            for name, outputs in linear.outputs.items():
                pieces = read(name, outputs, linear.inputs).chunk(linear.groups)
                for span, piece in zip(linear.spans(name), pieces, strict=True):
                    weight[span] = piece

        if "lm_head.weight" in unused:  # Some tied checkpoints store the embeddings twice.
            size = (self.shape.vocab_size, self.shape.hidden_size)
            if not torch.equal(read("lm_head", *size), read("model.embed_tokens", *size)):
                raise self._mismatch("the embeddings should be tied, but lm_head.weight differs from them")
        # Older Llama checkpoints store the rotary frequencies, which transformers also ignores.
        if extra := sorted(name for name in unused if not name.endswith("rotary_emb.inv_freq")):
            raise self._mismatch(f"the model has no place for {extra[0]}")

    def export_merged(self, adapter: Adapter, folder: Path) -> None:
        """Copy the checkpoint with the adapter added to its weights, one shard at a time."""
        updates = {f"{name}.weight": projection for name, projection in adapter.projections.items()}
        for shard in sorted(set(self._shard_of.values())):
            with open_tensors(shard) as file:
                tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
                for name in tensors.keys() & updates.keys():
                    tensors[name] = updates[name].merged_into(tensors[name])
                save_file(tensors, folder / shard.name, metadata={"format": "pt"})
        for pattern in (*_COMPANIONS, _INDEX) if self._sharded else _COMPANIONS:
            for source in filter(Path.is_file, self.folder.glob(pattern)):
                copy = folder / source.relative_to(self.folder)
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(source, copy)

    def _shards(self) -> list[Path]:
        if not self._sharded:
            return [self.folder / _SINGLE_FILE]
        if not (self.folder / _INDEX).exists():
            raise FaradayError(
                f"{self.folder} has neither {_SINGLE_FILE} nor {_INDEX}. The trainer reads only safetensors "
                "weights: load the model with transformers and save it again to convert it."
            )
        names = set(read_json(self.folder / _INDEX).get("weight_map", {}).values())
        return [self.folder / name for name in sorted(names)]

    def _read(self, name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in self._shard_of:
            raise self._mismatch(f"{name} is missing")
        # Opening the shard for each tensor keeps the pages of the others out of memory.
        with open_tensors(self._shard_of[name]) as file:
            tensor: Tensor = file.get_tensor(name)
        if tensor.shape != shape:
            raise self._mismatch(f"{name} has shape {tuple(tensor.shape)}, not {shape}")
        return tensor

    def _mismatch(self, cause: str) -> FaradayError:
        return FaradayError(
            f"The weights in {self.folder} don't match its config.json: {cause}. "
            "Correct the config, or download the model again."
        )
