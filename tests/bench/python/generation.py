"""Tokens a second in transformers and llama-cpp-python, constrained against unconstrained: `generation.py GGUF`.

Each round writes a poem under a budget, with a new processor, and then as many tokens without one.
"""

import json
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import llama_cpp
import torch
import transformers

import railmask.llama_cpp
import railmask.transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = json.loads((Path(__file__).parents[3] / "examples/poem.schema.json").read_text())
CHAT = [{"role": "user", "content": "Write a poem about the sea."}]
LIMIT = 80
ROUNDS = int(os.environ.get("ROUNDS", "9"))

# Generates with a seed: under the schema if the count is None, and else that many tokens. Returns how many it made.
Generate = Callable[[int, int | None], int]


def with_transformers() -> Generate:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    inputs = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt", return_dict=True)

    def generate(seed: int, count: int | None) -> int:
        torch.manual_seed(seed)
        settings: dict[str, Any] = {"max_new_tokens": count, "eos_token_id": None}
        if count is None:
            processor = railmask.transformers.LogitsProcessor(tokenizer, SCHEMA, LIMIT)
            settings = {"max_new_tokens": LIMIT, "logits_processor": [processor]}
        return int(model.generate(**inputs, do_sample=True, **settings).shape[1] - inputs.input_ids.shape[1])

    return generate


def with_llama_cpp() -> Generate:
    llm = llama_cpp.Llama(sys.argv[1], n_ctx=512, n_threads=torch.get_num_threads(), verbose=False)
    prompt = railmask.ChatFormat.from_llama_cpp(llm).turn(CHAT).prompt

    def generate(seed: int, count: int | None) -> int:
        llm.set_seed(seed)
        processors = None if count else [railmask.llama_cpp.LogitsProcessor(llm, SCHEMA, LIMIT)]
        for made, token in enumerate(llm.generate(prompt, logits_processor=processors), 1):
            if made == (count or LIMIT) or (processors and token in processors[0].vocabulary.end_tokens):
                return made
        raise AssertionError("the host's generator never ends")

    return generate


def timed(generate: Generate, seed: int, count: int | None) -> tuple[int, float]:
    started = perf_counter()
    return generate(seed, count), perf_counter() - started


def main() -> None:
    print(
        "| | unconstrained tokens/s | constrained | ratio, median of rounds | least | most |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, load in [("transformers", with_transformers), ("llama-cpp-python", with_llama_cpp)]:
        generate, rounds = load(), []
        generate(ROUNDS, None)
        for seed in range(ROUNDS):
            count, with_processor = timed(generate, seed, None)
            _, without = timed(generate, seed, count)
            rounds.append((count / without, count / with_processor, without / with_processor))
        free, constrained, ratios = zip(*rounds, strict=True)
        medians = (
            f"{statistics.median(free):.1f} | {statistics.median(constrained):.1f} | {statistics.median(ratios):.3f}"
        )
        print(f"| {name} | {medians} | {min(ratios):.3f} | {max(ratios):.3f} |")


if __name__ == "__main__":
    main()
