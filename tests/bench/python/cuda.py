"""Steps a second in transformers on a CUDA card, constrained against unconstrained: `cuda.py TOKENIZER_JSON`.

The model has the shape of Llama 3.2 1B and random weights, so it needs no download. Each round samples poems under a
budget, with a new processor, and then as many steps without one.
"""

import statistics
import sys
from time import perf_counter
from typing import Any

import torch
import transformers

import railmask
from railmask.transformers import LogitsProcessor

POEM = {"type": "string", "minLength": 150, "maxLength": 200}
SCHEMA = {"type": "object", "properties": {"poem": POEM}, "required": ["poem"]}
LIMIT = 80
ROUNDS = 7


def main() -> None:
    vocabulary = railmask.Vocabulary.from_file(sys.argv[1])
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_key_value_heads": 8}
    ends = {"eos_token_id": vocabulary.end_tokens, "pad_token_id": vocabulary.end_tokens[0]}
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(vocabulary), **sizes, **ends))
    model.to(torch.bfloat16).eval()

    def timed(prompts: torch.Tensor, steps: int | None) -> tuple[int, float]:
        started = perf_counter()
        settings: dict[str, Any] = {"max_new_tokens": steps, "eos_token_id": vocabulary.end_tokens[0]}
        if steps is None:
            settings = {"max_new_tokens": LIMIT, "logits_processor": [LogitsProcessor(vocabulary, SCHEMA, LIMIT)]}
        output = model.generate(prompts, attention_mask=torch.ones_like(prompts), do_sample=True, **settings).cpu()
        return output.shape[1] - prompts.shape[1], perf_counter() - started

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}\n")
    print("| rows | unconstrained step, ms | constrained | ratio of speeds | least | most |\n|--:|--:|--:|--:|--:|--:|")
    for rows in (1, 8, 64):
        prompts, rounds = torch.randint(1000, (rows, 32), device="cuda"), []
        timed(prompts, LIMIT)
        timed(prompts, None)
        for _ in range(ROUNDS):
            steps, with_processor = timed(prompts, None)
            free_steps, without = timed(prompts, steps)
            rounds.append((1000 * without / free_steps, 1000 * with_processor / steps))
        ratios = [free / constrained for free, constrained in rounds]
        medians = " | ".join(f"{statistics.median(column):.3f}" for column in (*zip(*rounds, strict=True), ratios))
        print(f"| {rows} | {medians} | {min(ratios):.3f} | {max(ratios):.3f} |")


if __name__ == "__main__":
    main()
