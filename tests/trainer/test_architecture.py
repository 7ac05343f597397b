import json
import math
from copy import deepcopy

import pytest
import torch
from transformers import Qwen3_5Config, Qwen3_5ForConditionalGeneration

from faraday.errors import FaradayError
from faraday.trainer import layout
from faraday.trainer.architecture import QWEN3_6_27B, check_layout, check_model, read_architecture


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "qwen3_moe"}, "'qwen3_moe'.*llama or qwen3"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"attention_bias": True, "mlp_bias": True}, "attention_bias, mlp_bias"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope type 'yarn'"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "rope type 'linear'"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "lacks 'factor'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"use_sliding_window": True}, "sliding-window"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "sliding-window"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantization_config"),
    ],
)
def test_what_would_be_computed_wrongly_is_refused(llama, change, message):
    config = json.loads((llama / "config.json").read_text())
    check_model(config)
    with pytest.raises(FaradayError, match=message):
        check_model(config | change)


@pytest.mark.parametrize(
    ("outer", "text", "message"),
    [
        ({"model_type": "qwen3_5_moe"}, {}, "'qwen3_5_moe'"),
        ({}, {"num_experts": 256}, "mixture of experts"),
        ({"quantization_config": {"quant_method": "fp8"}}, {}, "quantization_config"),
        ({}, {"rope_parameters": {"rope_type": "yarn"}}, "rope type 'yarn'"),
        ({}, {"attn_output_gate": False}, "attn_output_gate"),
        ({}, {"output_gate_type": "sigmoid"}, "output_gate_type 'sigmoid'"),
        ({}, {"layer_types": ["linear_attention"]}, "layer_types must have"),
        ({}, {"linear_num_value_heads": 40}, "must divide"),
    ],
)
def test_a_hybrid_that_would_be_computed_wrongly_is_refused(outer, text, message):
    with pytest.raises(FaradayError, match=message):
        check_model(QWEN3_6_27B | outer | {"text_config": QWEN3_6_27B["text_config"] | text})


def test_the_map_has_every_tensor_of_qwen3_6s_language_model():
    with torch.device("meta"):
        model = Qwen3_5ForConditionalGeneration(Qwen3_5Config(**deepcopy(QWEN3_6_27B)))
    theirs = {name: tuple(p.shape) for name, p in model.named_parameters() if ".visual." not in name}
    shape = read_architecture(QWEN3_6_27B)
    adapted = {
        f"{name}.weight": (n, x.inputs) for x in layout.linears(shape) for name, n in x.outputs.items()
    }
    assert adapted | {plain.name: plain.shape for plain in layout.plain_weights(shape)} == theirs
    assert sum(map(math.prod, theirs.values())) == pytest.approx(26.9e9, rel=1e-3)
    assert 128 * sum(map(sum, adapted.values())) == pytest.approx(934e6, rel=1e-3)


@pytest.mark.parametrize(
    ("tensor", "context", "message"),
    [
        (8, 1, r"trainer\.tensor_parallel=8 .* 4 key-value heads\. Set it to 1 or 2 or 4\."),
        (3, 1, "16 delta-net key heads"),
        (4, 4, r"24 attention heads\. Set trainer\.context_parallel to 1 or 2,"),
        (1, 3, r"16 delta-net key heads\. Set trainer\.context_parallel to 1 or 2 or 4 or 8,"),
    ],
)
def test_a_layout_that_cannot_work_is_refused_with_those_that_can(tensor, context, message):
    shape = read_architecture(QWEN3_6_27B)
    for possible in (4, 2), (2, 4), (1, 8):
        check_layout(shape, *possible)
    with pytest.raises(FaradayError, match=message):
        check_layout(shape, tensor, context)
