"""Finding a model's files, and telling whether two models are the same."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from faraday.config.paths import cache_folder
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.store.files import atomic_folder
from faraday.store.ownership import discard, is_copy
from faraday.trainer.architecture import read_architecture
from faraday.trainer.files import new_file_mode
from faraday.trainer.spec import TrainerSpec

LINEAGE_FILE = "trained_on.json"  # fetched with a model, but no part of its hash

_FILES = [
    "config.json",
    "generation_config.json",
    "model*.safetensors*",
    "tokenizer*",
    "*_map.json",
    "*.jinja",
]
_PROCESSOR_FILES = ["*processor_config.json"]  # vLLM reads a multimodal model's, though it's given no image


def model_config(settings: Settings, folder: Path | None = None) -> dict[str, Any]:
    """The `config.json` of `model.name`, with no weights fetched. An unsupported model is refused."""
    name = settings.model.name
    local = folder or Path(name).expanduser().absolute()
    path = (local if local.is_dir() else _download(name, ["config.json"])) / "config.json"
    try:
        config: dict[str, Any] = json.loads(path.read_bytes())
        positions = read_architecture(config).max_positions
    except (OSError, ValueError) as error:
        raise FaradayError(f"model.name={name} has no config.json that can be read: {error}") from None
    if settings.rollout.context_tokens > positions:
        raise FaradayError(f"{name} takes {positions} tokens at most. Lower rollout.context_tokens to that.")
    return config


def fetch_model(settings: Settings) -> Path:
    local = Path(settings.model.name).expanduser().absolute()
    return (
        local
        if local.is_dir()
        else _download(settings.model.name, [*_FILES, *_PROCESSOR_FILES, LINEAGE_FILE])
    )


def lineage_folder(name: str, *, fetch: bool = False) -> Path:
    """Where the model's `trained_on.json` lies, if it has one. For a name on the Hub, that's the cache."""
    if (local := Path(name).expanduser()).is_dir():
        return local
    with suppress(FaradayError):  # whoever needs the model itself reports a bad name
        if fetch:  # the Hub's client warns if no file matches, and every model has a config.json
            return _download(name, ["config.json", LINEAGE_FILE])
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if isinstance(cached := try_to_load_from_cache(name, LINEAGE_FILE), str):
            return Path(cached).parent
    return local


def template_folder(settings: Settings) -> Path:
    """A folder with the chat template and the lineage of `model.name`. No weights are fetched."""
    local = Path(settings.model.name).expanduser().absolute()
    files = ["tokenizer_config.json", "*.jinja", LINEAGE_FILE]
    return local if local.is_dir() else _download(settings.model.name, files)


def shows_tools(model: Path) -> bool:
    """Whether the model's chat template puts the tools into its prompt. No tokenizer is loaded to tell."""
    config = model / "tokenizer_config.json"
    templates = [file.read_text(encoding="utf-8") for file in model.glob("*.jinja")]
    templates += [str(json.loads(config.read_bytes()).get("chat_template"))] if config.exists() else []
    return any("tools" in template for template in templates)


def hash_model(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def copy_model(source: Path, target: Path) -> None:
    """Copy a model's folder, by hard links where the file system allows, so that it costs no space."""
    with atomic_folder(target) as draft:
        for file in filter(Path.is_file, source.iterdir()):
            copy = draft / file.name
            with suppress(OSError):
                if file.stat().st_mode == new_file_mode(draft):  # a link would share its permissions
                    os.link(file, copy)
            if not copy.exists():
                shutil.copyfile(file, copy)


def discard_warm_start(folder: Path) -> None:
    """Remove a run's copy of a cached warm start. A model that someone else put there is kept."""
    cached = list((cache_folder() / "warm-start").glob("*/model"))
    discard(folder, lambda file: any(is_copy(file, model / file.name) for model in cached))


def trainer_spec(settings: Settings, model: Path) -> TrainerSpec:
    return TrainerSpec(
        model=model,
        lora_rank=settings.lora.rank,
        lora_alpha=settings.lora.alpha,
        lr=settings.optim.lr,
        max_grad_norm=settings.optim.max_grad_norm,
        temperature=settings.sampler.temperature,
        device=settings.model.device,
        dtype=settings.trainer.precision,
        micro_batch_tokens=settings.trainer.micro_batch_tokens,
        recompute=settings.trainer.recompute,
        keep_attention=settings.trainer.keep_attention,
        keep_layers=settings.trainer.keep_layers,
        tensor_parallel=settings.trainer.tensor_parallel,
        context_parallel=settings.trainer.context_parallel,
        data_parallel=settings.trainer.data_parallel,
        seed=settings.seed,
    )


def _download(name: str, files: list[str]) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # they show even for a cached model
    from huggingface_hub import snapshot_download

    try:
        _cache_by_name(name, files)
        return Path(snapshot_download(name, allow_patterns=files))
    except Exception as error:
        raise FaradayError(
            f"model.name={name} is not a folder, and can't be fetched from the Hugging Face Hub: "
            f"{str(error).strip().splitlines()[0]}"
        ) from None


def _cache_by_name(name: str, files: list[str]) -> None:
    """Download the matching files one by one.

    Some mirrors of the Hub can't list a commit. `snapshot_download` then returns what is cached, if only
    `config.json`.
    """
    from huggingface_hub import hf_hub_download, model_info, resolve_revision

    try:
        listed = [each.rfilename for each in model_info(name).siblings or []]
    except Exception:
        return  # `snapshot_download` takes the cached copy, or says what is wrong
    revision = resolve_revision(name)
    for file in listed:
        if any(fnmatchcase(file, pattern) for pattern in files):
            hf_hub_download(name, file, revision=revision)
