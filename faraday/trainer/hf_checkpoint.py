"""The base model's Hugging Face checkpoint: loads a rank's slices of it, and writes a merged copy."""

import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from faraday.errors import FaradayError
from faraday.trainer import layout
from faraday.trainer.architecture import read_architecture
from faraday.trainer.files import open_tensors, read_json, save_tensors
from faraday.trainer.layout import Partition
from faraday.trainer.lora import Update
from faraday.trainer.parallel import ParallelContext

_SINGLE_FILE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_NON_WEIGHT_FILES = (
    "config.json",
    "generation_config.json",
    "*processor_config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*",
)
# The vision tower and the multi-token prediction layer, which text doesn't pass through.
_SKIPPED = ("model.visual.", "mtp.")


class HFCheckpoint:
    """A Hugging Face model folder with safetensors weights."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shape = read_architecture(read_json(folder / "config.json"))
        self._sharded = not (folder / _SINGLE_FILE).exists()

    @torch.no_grad()
    def load_into(self, model: nn.Module, parallel: ParallelContext) -> None:
        """Fill every weight of `model`, reading this rank's slice of one tensor at a time."""
        unused = {
            name
            for name in self._shard_of
            # Older Llama checkpoints store the rotary frequencies, which transformers also ignores.
            if not name.endswith("rotary_emb.inv_freq")
            and not (self.shape.delta_net and name.startswith(_SKIPPED))
        }

        def read(name: str, shape: tuple[int, ...], partition: Partition | None) -> Tensor:
            unused.discard(self._stored_name(name))
            return self._read(self._stored_name(name), shape, partition, parallel)

        for plain in layout.plain_weights(self.shape):
            model.get_parameter(plain.path).copy_(read(plain.name, plain.shape, plain.partition))
        for linear in layout.linears(self.shape):
            start, weight = 0, model.get_parameter(f"{linear.path}.weight")
            for name, outputs in linear.outputs.items():
                rows = read(f"{name}.weight", (outputs, linear.inputs), linear.weight_partition(name))
                weight[start : start + len(rows)] = rows
                start += len(rows)

        if "lm_head.weight" in unused:  # Some tied checkpoints store the embeddings twice.
            embeddings = layout.embeddings(self.shape)
            copies = (
                read(name, embeddings.shape, embeddings.partition)
                for name in ("lm_head.weight", embeddings.name)
            )
            if not torch.equal(*copies):
                raise self._mismatch("the embeddings should be tied, but lm_head.weight differs from them")
        if unused:
            raise self._mismatch(f"the model has no place for {min(unused)}")

    def export_merged(self, updates: Mapping[str, Update], folder: Path) -> None:
        """Copy the checkpoint with each projection's update added to its weight, one shard at a time."""
        updates = {self._stored_name(f"{name}.weight"): update for name, update in updates.items()}
        for shard in sorted(set(self._shard_of.values())):
            with open_tensors(shard) as file:
                tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
                for name in tensors.keys() & updates.keys():
                    tensors[name] = updates[name].merged_into(tensors[name])
                save_tensors(tensors, folder / shard.name, metadata={"format": "pt"})
        for pattern in (*_NON_WEIGHT_FILES, _INDEX) if self._sharded else _NON_WEIGHT_FILES:
            for source in filter(Path.is_file, self.folder.glob(pattern)):
                copy = folder / source.relative_to(self.folder)
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(source, copy)

    @cached_property
    def _shard_of(self) -> dict[str, Path]:
        shard_of: dict[str, Path] = {}
        for shard in self._shards():
            with open_tensors(shard) as file:
                shard_of |= dict.fromkeys(file.keys(), shard)
        return shard_of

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

    def _stored_name(self, name: str) -> str:
        """A tensor's name in the file. A language model taken out of a multimodal one keeps its old names."""
        old_name = name.replace("model.", "model.language_model.", 1)
        return old_name if old_name in self._shard_of else name

    def _read(
        self, name: str, shape: tuple[int, ...], partition: Partition | None, parallel: ParallelContext
    ) -> Tensor:
        if name not in self._shard_of:
            raise self._mismatch(f"{name} is missing")
        # Opening the shard for each tensor keeps the pages of the others out of memory.
        with open_tensors(self._shard_of[name]) as file:
            stored = file.get_slice(name)
            if tuple(stored.get_shape()) != shape:
                raise self._mismatch(f"{name} has shape {tuple(stored.get_shape())}, not {shape}")
            tensor: Tensor = parallel.own_slice(stored, partition) if partition else stored[:]
        return tensor

    def _mismatch(self, cause: str) -> FaradayError:
        return FaradayError(
            f"The weights in {self.folder} don't match its config.json: {cause}. "
            "Correct the config, or download the model again."
        )
