"""The model that both hosts serve in the tests."""

import json
from pathlib import Path

from huggingface_hub import snapshot_download

THINK, END_THINK, CALL, END_CALL, END = 3, 4, 5, 6, 2
LONG_WORD = 9131  # " responsibilities"
NUM_LOGITS = 49152
NUM_TOKENS = NUM_LOGITS - 128

FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{% if enable_thinking %}<think>{% endif %}"
)


def write_model(folder: Path) -> Path:
    """SmolLM2's weights, with a tokenizer in Qwen3's manner: it has markers for reasoning and for tool calls, and
    fewer tokens than the model has logits."""
    source = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=FILES))
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (folder / name).symlink_to((source / name).resolve())

    tokenizer = json.loads((source / "tokenizer.json").read_text())
    names = {THINK: "<think>", END_THINK: "</think>", CALL: "<tool_call>", END_CALL: "</tool_call>"}
    for token in tokenizer["added_tokens"]:
        if token["id"] in names:
            token.update(content=names[token["id"]], special=False)
    bpe = tokenizer["model"]
    vocab = bpe["vocab"] = {names.get(id, piece): id for piece, id in bpe["vocab"].items() if id < NUM_TOKENS}
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"])
    bpe["merges"] = [[a, b] for a, b in pairs if a in vocab and b in vocab and a + b in vocab]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
