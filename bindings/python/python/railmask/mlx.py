"""Railmask in MLX-LM."""

from collections.abc import Iterable
from typing import Any

import mlx.core as mx
import numpy

from ._processor import Processor
from ._vocabulary import Vocabulary

__all__ = ["LogitsProcessor"]


class LogitsProcessor(Processor):
    """Constrains `mlx_lm.generate(..., logits_processors=[processor])`, with a draft model or in a batch too.

    `constraint` is a Pydantic model or any type, a schema, or a `Constraint`.
    Given the same `max_tokens` as `generate`, every output is whole and valid within it.
    `end_tokens` replaces the tokenizer's, and `think_budget` limits a think block.
    With `trace`, results have the prompt and the model's odds.
    With `confidence`, results say how sure the model was of each value.
    """

    def __init__(
        self,
        tokenizer: Any,
        constraint: Any,
        max_tokens: int | None = None,
        *,
        end_tokens: Iterable[int | str] | None = None,
        think_budget: int | None = None,
        trace: bool = False,
        confidence: bool = False,
    ) -> None:
        # The host would write any other end token into the text.
        end_tokens = getattr(tokenizer, "eos_token_ids", None) if end_tokens is None else end_tokens
        super().__init__(
            Vocabulary.from_transformers(tokenizer, end_tokens),
            constraint,
            model_name=tokenizer.name_or_path,
            max_tokens=None if max_tokens == -1 else max_tokens,
            think_budget=think_budget,
            trace=trace,
            confidence=confidence,
        )
        self._model["device"] = mx.default_device().type.name.upper()

    def __call__(self, tokens: Any, logits: Any) -> Any:
        """The logits with each masked token at minus infinity, in their dtype."""
        # MLX's devices share their memory with the CPU, so this moves nothing between them.
        masked = numpy.array(logits.astype(mx.float32))
        self._process(numpy.array(tokens), masked)
        return mx.array(masked).astype(logits.dtype)
