"""Reads a Hugging Face `config.json`, and refuses what the trainer would compute wrongly."""

from dataclasses import dataclass
from typing import Any

from faraday.errors import FaradayError

_MODEL_CLASSES = {"llama": "LlamaForCausalLM", "qwen3": "Qwen3ForCausalLM"}


@dataclass(frozen=True)
class Llama3RopeScaling:
    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


@dataclass(frozen=True)
class Architecture:
    vocab_size: int
    layers: int
    hidden_size: int
    mlp_size: int
    heads: int
    kv_heads: int
    head_size: int
    norm_eps: float
    qk_norm: bool
    tied_embeddings: bool
    max_positions: int
    rope_theta: float
    rope_scaling: Llama3RopeScaling | None


def check_model(config: dict[str, Any]) -> None:
    """Raise FaradayError unless the trainer supports the model that this `config.json` describes."""
    read_architecture(config)


def read_architecture(config: dict[str, Any]) -> Architecture:
    model_type = config.get("model_type")
    if model_type not in _MODEL_CLASSES:
        raise FaradayError(
            f"The trainer does not support models of type {model_type!r}. "
            f"Choose one whose config.json has model_type {' or '.join(_MODEL_CLASSES)}."
        )
    # transformers 4 wrote rope_scaling and rope_theta, where 5 writes rope_parameters.
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    rope = {"rope_type": rope.get("type", "default"), "rope_theta": config.get("rope_theta", 1e4)} | rope
    if features := _unsupported_features(config, rope):
        raise FaradayError(
            f"The trainer does not support this model's {', '.join(features)}. "
            f"Choose a plain, unquantised {_MODEL_CLASSES[model_type]} checkpoint."
        )
    qwen = model_type == "qwen3"
    try:
        heads = config["num_attention_heads"]
        return Architecture(
            vocab_size=config["vocab_size"],
            layers=config["num_hidden_layers"],
            hidden_size=config["hidden_size"],
            mlp_size=config["intermediate_size"],
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=config.get("head_dim") or (128 if qwen else config["hidden_size"] // heads),
            norm_eps=config.get("rms_norm_eps", 1e-6),
            qk_norm=qwen,
            tied_embeddings=config.get("tie_word_embeddings", False),
            max_positions=config["max_position_embeddings"],
            rope_theta=rope["rope_theta"],
            rope_scaling=_llama3_scaling(rope) if rope["rope_type"] == "llama3" else None,
        )
    except KeyError as missing:
        raise FaradayError(f"The model's config.json lacks {missing}. Add it, or fetch it again.") from None


def _llama3_scaling(rope: dict[str, Any]) -> Llama3RopeScaling:
    return Llama3RopeScaling(
        rope["factor"],
        rope["low_freq_factor"],
        rope["high_freq_factor"],
        rope["original_max_position_embeddings"],
    )


def _unsupported_features(config: dict[str, Any], rope: dict[str, Any]) -> list[str]:
    classes = config.get("architectures") or []
    activation = config.get("hidden_act", "silu")
    rotary_share = rope.get("partial_rotary_factor") or config.get("partial_rotary_factor") or 1
    if layer_types := config.get("layer_types"):
        sliding = set(layer_types) != {"full_attention"}
    else:
        sliding = bool(config.get("use_sliding_window"))
    present = {
        f"class {classes}": classes not in ([], [_MODEL_CLASSES[config["model_type"]]]),
        f"activation {activation!r}": activation != "silu",
        f"rope type {rope['rope_type']!r}": rope["rope_type"] not in ("default", "llama3"),
        "partial_rotary_factor": rotary_share != 1,
        "sliding-window attention": sliding,
        "attention_bias": config.get("attention_bias"),
        "mlp_bias": config.get("mlp_bias"),
        "quantization_config": config.get("quantization_config"),
    }
    return [feature for feature, found in present.items() if found]
