"""Railmask in the `generate` of Hugging Face's transformers."""

from collections.abc import Iterable
from typing import Any

import numpy
import torch
import transformers

from ._logits import masked_tokens
from ._processor import Processor
from ._vocabulary import Vocabulary

__all__ = ["LogitsProcessor"]


class LogitsProcessor(Processor, transformers.LogitsProcessor):  # type: ignore[misc]
    """Constrains `model.generate(..., logits_processor=[processor])`, with any way of decoding, any number of times.

    `constraint` is a Pydantic model or any type, a schema, or a `Constraint`; or a list with one for each prompt.
    Given the same `max_new_tokens` as `generate`, every output is whole and valid within it.
    `end_tokens` replaces the tokenizer's, and `think_budget` limits a think block.
    With `trace`, results have the prompt and the model's odds, at the price of a copy of the logits at each step.
    With `confidence`, results say how sure the model was of each value, at the same price.
    """

    # Continuous batching shows a processor only each row's last token.
    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        constraint: Any,
        max_new_tokens: int | None = None,
        *,
        end_tokens: Iterable[int | str] | None = None,
        think_budget: int | None = None,
        trace: bool = False,
        confidence: bool = False,
    ) -> None:
        if isinstance(tokenizer, Vocabulary):
            vocabulary = tokenizer if end_tokens is None else tokenizer.with_end_tokens(end_tokens)
        else:
            vocabulary = Vocabulary.from_transformers(tokenizer, end_tokens)
        name = getattr(tokenizer, "name_or_path", "")
        super().__init__(
            vocabulary,
            constraint,
            model_name=name,
            max_tokens=max_new_tokens,
            think_budget=think_budget,
            trace=trace,
            confidence=confidence,
        )

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """The scores with each masked token at minus infinity, on their device and in their dtype."""
        tokens = input_ids.numpy(force=True)
        if scores.is_cpu and scores.dtype == torch.float32 and not scores.requires_grad:
            # `generate` may hand the unprocessed scores to its caller, so they stay as they are.
            logits = scores.numpy().copy()
            self._process(tokens, logits)
            return torch.from_numpy(logits)
        self._check_cancelled()
        with self._lock:
            return self._mask_on_device(numpy.ascontiguousarray(tokens, dtype=numpy.uint32), scores)

    def _mask_on_device(self, tokens: Any, scores: torch.Tensor) -> torch.Tensor:
        """Only masks go to the device. A row of logits comes back only where its first choice is masked or not finite."""
        self._model["device"] = str(scores.device).upper()
        rows, width = scores.shape
        # The largest of a row that has NaN is NaN.
        largest, first = scores.max(dim=-1)
        choices = [None if token < 0 else token for token in torch.where(largest.isfinite(), first, -1).tolist()]
        masks = numpy.empty((rows, self._tracker.mask_words(width)), dtype=numpy.int32)
        over, observed = self._tracker.fill_masks(tokens, width, choices, masks)
        if observed:
            self._tracker.observe(observed, scores[observed].float().numpy(force=True), masks)
        if over:
            scores = scores.index_fill(0, torch.tensor(over, device=scores.device), 0)
        return scores.masked_fill(masked_tokens(torch.from_numpy(masks).to(scores.device), width), -torch.inf)
