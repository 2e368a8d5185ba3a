"""Writes a model of the Llama architecture, from the Hub's safetensors, into a folder that transformers.js loads.

The test then runs the very weights that the runner's default model is made of, and downloads nothing more.

Usage: export_onnx.py MODEL FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import numpy
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

model, folder = sys.argv[1], Path(sys.argv[2])
(folder / "onnx").mkdir(parents=True, exist_ok=True)
for name in ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]:
    shutil.copyfile(hf_hub_download(model, name), folder / name)
config = json.loads((folder / "config.json").read_text())
# Importing onnx has taught NumPy bfloat16.
weights = load_file(hf_hub_download(model, "model.safetensors"))
heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
head_size = config["hidden_size"] // heads

nodes, constants = [], []


def constant(value, dtype=numpy.float32):
    constants.append(numpy_helper.from_array(numpy.ascontiguousarray(value, dtype), f"constant{len(constants)}"))
    return constants[-1].name


def op(kind, *inputs, more_outputs=(), output=None, **attributes):
    output = output or f"node{len(nodes)}"
    nodes.append(helper.make_node(kind, inputs, [output, *more_outputs], **attributes))
    return output


def linear(x, name, output=None):
    return op("MatMul", x, constant(weights[f"{name}.weight"].T), output=output)


def norm(x, name):
    return op("RMSNormalization", x, constant(weights[f"{name}.weight"]), epsilon=config["rms_norm_eps"])


def tensor(name, kind, *shape):
    return helper.make_tensor_value_info(name, kind, shape)


frequencies = config["rope_theta"] ** (-numpy.arange(0, head_size, 2) / head_size)
angles = numpy.outer(numpy.arange(config["max_position_embeddings"]), frequencies)
cosines, sines = constant(numpy.cos(angles)), constant(numpy.sin(angles))

# A token attends to those up to itself that are not padding.
new, total = op("Shape", "input_ids", start=1), op("Shape", "attention_mask", start=1)
ones = op("Expand", constant([1], numpy.int64), op("Concat", new, total, axis=0))
causal = op("Trilu", ones, op("Squeeze", op("Sub", total, new)), upper=0)
seen = op("Mul", causal, op("Unsqueeze", "attention_mask", constant([1, 2], numpy.int64)))
bias = op("Where", op("Cast", seen, to=TensorProto.BOOL), constant([0]), constant([-1e9]))

inputs = [
    tensor("input_ids", TensorProto.INT64, "batch_size", "sequence_length"),
    tensor("attention_mask", TensorProto.INT64, "batch_size", "total_sequence_length"),
    tensor("position_ids", TensorProto.INT64, "batch_size", "sequence_length"),
]
outputs = [tensor("logits", TensorProto.FLOAT, "batch_size", "sequence_length", config["vocab_size"])]
x = op("Gather", constant(weights["model.embed_tokens.weight"]), "input_ids")
for index in range(config["num_hidden_layers"]):
    layer = f"model.layers.{index}"
    past = [f"past_key_values.{index}.{part}" for part in ["key", "value"]]
    present = [f"present.{index}.{part}" for part in ["key", "value"]]
    inputs += [
        tensor(it, TensorProto.FLOAT, "batch_size", shared_heads, "past_sequence_length", head_size) for it in past
    ]
    outputs += [tensor(it, TensorProto.FLOAT, "batch_size", shared_heads, None, head_size) for it in present]

    normed = norm(x, f"{layer}.input_layernorm")
    query, key, value = (linear(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv")
    query = op("RotaryEmbedding", query, cosines, sines, "position_ids", num_heads=heads)
    key = op("RotaryEmbedding", key, cosines, sines, "position_ids", num_heads=shared_heads)
    counts = {"q_num_heads": heads, "kv_num_heads": shared_heads}
    attended = op("Attention", query, key, value, bias, *past, more_outputs=present, **counts)
    x = op("Add", x, linear(attended, f"{layer}.self_attn.o_proj"))

    normed = norm(x, f"{layer}.post_attention_layernorm")
    gate = linear(normed, f"{layer}.mlp.gate_proj")
    gated = op("Mul", op("Mul", gate, op("Sigmoid", gate)), linear(normed, f"{layer}.mlp.up_proj"))
    x = op("Add", x, linear(gated, f"{layer}.mlp.down_proj"))
linear(norm(x, "model.norm"), "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head", output="logits")

graph = helper.make_graph(nodes, "llama", inputs, outputs, constants)
onnx.save(
    helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11), folder / "onnx/model.onnx"
)
