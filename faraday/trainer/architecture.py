"""Reads a Hugging Face `config.json`, and refuses what the trainer would compute wrongly."""

import math
from dataclasses import dataclass
from typing import Any

from faraday.errors import FaradayError

_MODEL_CLASSES = {
    "llama": "LlamaForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_5": "Qwen3_5ForConditionalGeneration",
    "qwen3_5_text": "Qwen3_5ForCausalLM",
}

# The `config.json` of the model that the method trains, for planning and measuring without its weights.
QWEN3_6_27B: dict[str, Any] = {
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    "model_type": "qwen3_5",
    "tie_word_embeddings": False,
    "text_config": {
        "model_type": "qwen3_5_text",
        "vocab_size": 248_320,
        "num_hidden_layers": 64,
        "full_attention_interval": 4,
        "hidden_size": 5120,
        "intermediate_size": 17_408,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "num_attention_heads": 24,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "attention_bias": False,
        "attn_output_gate": True,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 48,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "max_position_embeddings": 262_144,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 10_000_000,
            "partial_rotary_factor": 0.25,
            "mrope_interleaved": True,
            "mrope_section": [11, 11, 10],
        },
        "mtp_num_hidden_layers": 1,
        "tie_word_embeddings": False,
    },
    "vision_config": {
        "depth": 27,
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_heads": 16,
        "out_hidden_size": 5120,
    },
}
_QWEN3: dict[str, Any] = {
    "model_type": "qwen3",
    "vocab_size": 151_936,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40_960,
    "rope_theta": 1_000_000,
    "tie_word_embeddings": True,
}
# The configs of the models that the recipes and `faraday doctor` name, for a machine that can't fetch them.
KNOWN: dict[str, dict[str, Any]] = {
    "Qwen/Qwen3.6-27B": QWEN3_6_27B,
    "Qwen/Qwen3-8B": _QWEN3
    | {"num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12_288, "num_attention_heads": 32}
    | {"tie_word_embeddings": False},
    "Qwen/Qwen3-4B": _QWEN3
    | {"num_hidden_layers": 36, "hidden_size": 2560, "intermediate_size": 9728, "num_attention_heads": 32},
    "Qwen/Qwen3-1.7B": _QWEN3
    | {"num_hidden_layers": 28, "hidden_size": 2048, "intermediate_size": 6144, "num_attention_heads": 16},
}


@dataclass(frozen=True)
class Llama3RopeScaling:
    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


@dataclass(frozen=True)
class DeltaNet:
    """The gated delta-net layers of a hybrid model."""

    layers: tuple[int, ...]  # Their indices. The other layers have full attention.
    key_heads: int
    value_heads: int
    key_size: int  # The size of one head's keys.
    value_size: int
    conv_width: int


@dataclass(frozen=True)
class Architecture:
    """The sizes and features of a model, as the trainer needs them."""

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
    rotary_size: int  # How many of a head's dimensions, from the first, rotate with position.
    attention_gate: bool  # q_proj also gives a gate for each head's output.
    zero_centred_norms: bool  # A norm scales by 1 + its weight.
    delta_net: DeltaNet | None
    multimodal: bool  # The language model lies under `model.language_model`, beside a vision tower.

    def delta_net_at(self, layer: int) -> DeltaNet | None:
        return self.delta_net if self.delta_net and layer in self.delta_net.layers else None


def check_model(config: dict[str, Any]) -> None:
    """Raise FaradayError unless the trainer supports the model that this `config.json` describes."""
    read_architecture(config)


def check_layout(shape: Architecture, tensor_parallel: int, context_parallel: int) -> None:
    """Raise FaradayError unless the model can be divided over ranks like this."""
    # Inside a layer's attention each rank has all the tokens of some heads. Key-value heads may be
    # repeated over context-parallel ranks, which hold the same weights.
    heads = {"attention heads": shape.heads}
    if shape.delta_net:
        heads["delta-net key heads"] = shape.delta_net.key_heads
    weights = heads | {
        "key-value heads": shape.kv_heads,
        "MLP units": shape.mlp_size,
        "hidden units": shape.hidden_size,
        "vocabulary entries": shape.vocab_size,
    }
    for name, count in weights.items():
        if count % tensor_parallel:
            raise FaradayError(
                f"trainer.tensor_parallel={tensor_parallel} does not divide the model's {count} {name}. "
                f"Set it to {_divisors(math.gcd(*weights.values()))}."
            )
    for name, count in heads.items():
        if count % (tensor_parallel * context_parallel):
            raise FaradayError(
                f"trainer.tensor_parallel={tensor_parallel} × trainer.context_parallel={context_parallel} "
                f"does not divide the model's {count} {name}. Set trainer.context_parallel to "
                f"{_divisors(math.gcd(*heads.values()) // tensor_parallel)}, "
                "and give any other GPUs to trainer.data_parallel."
            )


def read_architecture(config: dict[str, Any]) -> Architecture:
    """Parse a `config.json`. Raises FaradayError if the trainer doesn't support the model."""
    model_type = config.get("model_type")
    if model_type not in _MODEL_CLASSES:
        raise FaradayError(
            f"The trainer does not support models of type {model_type!r}. "
            f"Choose one whose config.json has model_type {' or '.join(_MODEL_CLASSES)}."
        )
    try:
        return _read(config, model_type)
    except KeyError as missing:
        raise FaradayError(f"The model's config.json lacks {missing}. Add it, or fetch it again.") from None


def _read(config: dict[str, Any], model_type: str) -> Architecture:
    multimodal, hybrid = model_type == "qwen3_5", model_type.startswith("qwen3_5")
    if multimodal:
        outer = config.keys() & {"architectures", "quantization_config", "tie_word_embeddings"}
        config = config["text_config"] | {"architectures": None} | {key: config[key] for key in outer}
    # transformers 4 wrote rope_scaling and rope_theta, where 5 writes rope_parameters.
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    rope = {
        "rope_type": rope.get("type", "default"),
        "rope_theta": config.get("rope_theta", 1e4),
        "partial_rotary_factor": config.get("partial_rotary_factor") or (0.25 if hybrid else 1),
    } | rope
    if features := _unsupported_features(config, rope, model_type):
        raise FaradayError(
            f"The trainer does not support this model's {', '.join(features)}. "
            f"Choose a plain, unquantised {_MODEL_CLASSES[model_type]} checkpoint."
        )
    heads = config["num_attention_heads"]
    usual_head_size = 256 if hybrid else 128 if model_type == "qwen3" else config["hidden_size"] // heads
    head_size = config.get("head_dim") or usual_head_size
    return Architecture(
        vocab_size=config["vocab_size"],
        layers=config["num_hidden_layers"],
        hidden_size=config["hidden_size"],
        mlp_size=config["intermediate_size"],
        heads=heads,
        kv_heads=config["num_key_value_heads"] if hybrid else config.get("num_key_value_heads") or heads,
        head_size=head_size,
        norm_eps=config.get("rms_norm_eps", 1e-6),
        qk_norm=model_type != "llama",
        tied_embeddings=config.get("tie_word_embeddings", False),
        max_positions=config["max_position_embeddings"],
        rope_theta=rope["rope_theta"],
        rope_scaling=_llama3_scaling(rope) if rope["rope_type"] == "llama3" else None,
        # Text has the same position on all three axes of the multimodal rotation, which makes it plain RoPE.
        rotary_size=int(head_size * (rope["partial_rotary_factor"] or 1)),
        attention_gate=hybrid,
        zero_centred_norms=hybrid,
        delta_net=_delta_net(config) if hybrid else None,
        multimodal=multimodal,
    )


def _delta_net(config: dict[str, Any]) -> DeltaNet:
    layers = range(config["num_hidden_layers"])
    period = config.get("full_attention_interval", 4)
    kinds = config.get("layer_types") or ["linear_attention" if (i + 1) % period else "" for i in layers]
    key_heads, value_heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    if len(kinds) != len(layers) or value_heads % key_heads:
        raise FaradayError(
            "The model's config.json contradicts itself: layer_types must have num_hidden_layers entries, "
            "and linear_num_key_heads must divide linear_num_value_heads. Correct it, or fetch it again."
        )
    return DeltaNet(
        layers=tuple(i for i in layers if kinds[i] == "linear_attention"),
        key_heads=key_heads,
        value_heads=value_heads,
        key_size=config["linear_key_head_dim"],
        value_size=config["linear_value_head_dim"],
        conv_width=config["linear_conv_kernel_dim"],
    )


def _llama3_scaling(rope: dict[str, Any]) -> Llama3RopeScaling:
    return Llama3RopeScaling(
        rope["factor"],
        rope["low_freq_factor"],
        rope["high_freq_factor"],
        rope["original_max_position_embeddings"],
    )


def _unsupported_features(config: dict[str, Any], rope: dict[str, Any], model_type: str) -> list[str]:
    hybrid = model_type.startswith("qwen3_5")
    classes = config.get("architectures") or []
    activation = config.get("hidden_act", "silu")
    gate = config.get("output_gate_type") or "silu"
    known_layers = {"full_attention", "linear_attention"} if hybrid else {"full_attention"}
    if layer_types := config.get("layer_types"):
        sliding = not set(layer_types) <= known_layers
    else:
        sliding = bool(config.get("use_sliding_window"))
    present = {
        f"class {classes}": classes not in ([], [_MODEL_CLASSES[model_type]]),
        f"activation {activation!r}": activation != "silu",
        f"rope type {rope['rope_type']!r}": rope["rope_type"] not in ("default", "llama3"),
        "partial_rotary_factor": not hybrid and (rope["partial_rotary_factor"] or 1) != 1,
        "sliding-window attention": sliding,
        "attention_bias": config.get("attention_bias"),
        "mlp_bias": config.get("mlp_bias"),
        "mixture of experts": config.get("num_experts"),
        "attn_output_gate=false": hybrid and not config.get("attn_output_gate", True),
        f"output_gate_type {gate!r}": gate not in ("silu", "swish"),
        "quantization_config": config.get("quantization_config"),
    }
    return [feature for feature, found in present.items() if found]


def _divisors(number: int) -> str:
    return " or ".join(str(n) for n in range(1, number + 1) if number % n == 0)
