"""Tokens a second in transformers and llama-cpp-python, constrained against unconstrained: `generation.py GGUF`.

Each round writes a poem under a budget, with a new processor, and then as many tokens without one. The forward passes
are the same work in both, and their drift can hide a few percent, so the time outside them is given too.
"""

import functools
import json
import os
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


class Stopwatch:
    """Adds up the time spent in the functions that it wraps."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            started = perf_counter()
            result = function(*args, **kwargs)
            self.seconds += perf_counter() - started
            return result

        return timed


def with_transformers(forward: Stopwatch) -> Generate:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    model.forward = forward.wrap(model.forward)
    inputs = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt", return_dict=True)

    def generate(seed: int, count: int | None) -> int:
        torch.manual_seed(seed)
        settings: dict[str, Any] = {"max_new_tokens": count, "eos_token_id": None}
        if count is None:
            processor = railmask.transformers.LogitsProcessor(tokenizer, SCHEMA, LIMIT)
            settings = {"max_new_tokens": LIMIT, "logits_processor": [processor]}
        return int(model.generate(**inputs, do_sample=True, **settings).shape[1] - inputs.input_ids.shape[1])

    return generate


def with_llama_cpp(forward: Stopwatch) -> Generate:
    llm = llama_cpp.Llama(sys.argv[1], n_ctx=512, n_threads=torch.get_num_threads(), verbose=False)
    llm.eval = forward.wrap(llm.eval)
    prompt = railmask.ChatFormat.from_llama_cpp(llm).turn(CHAT).prompt

    def generate(seed: int, count: int | None) -> int:
        llm.set_seed(seed)
        processors = None if count else [railmask.llama_cpp.LogitsProcessor(llm, SCHEMA, LIMIT)]
        for made, token in enumerate(llm.generate(prompt, logits_processor=processors), 1):
            if made == (count or LIMIT) or (processors and token in processors[0].vocabulary.end_tokens):
                return made
        raise AssertionError("the host's generator never ends")

    return generate


def timed(generate: Generate, forward: Stopwatch, seed: int, count: int | None) -> tuple[int, float, float]:
    """The number of tokens, the seconds that they took, and how many of those were outside the forward passes."""
    forward.seconds, started = 0, perf_counter()
    count = generate(seed, count)
    seconds = perf_counter() - started
    return count, seconds, seconds - forward.seconds


def main() -> None:
    transformers.logging.disable_progress_bar()
    heading = "unconstrained tokens/s | constrained | ratio | ms a token outside the model | constrained"
    print(f"| | {heading} | ratio with equal forward passes |\n|---{'|--:' * 6}|")
    for name, load in [("transformers", with_transformers), ("llama-cpp-python", with_llama_cpp)]:
        forward, rounds = Stopwatch(), []
        generate = load(forward)
        generate(ROUNDS, None)
        for seed in range(ROUNDS):
            run = timed(generate, forward, seed, None)
            rounds.append((*run, *timed(generate, forward, seed, run[0])[1:]))
        count, constrained, constrained_outside, free, free_outside = map(sum, zip(*rounds, strict=True))
        print(
            f"| {name} | {count / free:.1f} | {count / constrained:.1f} | {free / constrained:.3f} "
            f"| {1000 * free_outside / count:.2f} | {1000 * constrained_outside / count:.2f} "
            f"| {free / (free - free_outside + constrained_outside):.3f} |"
        )


if __name__ == "__main__":
    main()
