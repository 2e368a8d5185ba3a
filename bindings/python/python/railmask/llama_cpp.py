"""Railmask in llama-cpp-python."""

import os
import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy
from numpy.typing import NDArray

from ._processor import Processor
from ._vocabulary import Vocabulary

__all__ = ["LogitsProcessor"]


class LogitsProcessor(Processor):
    """Constrains `llm(..., logits_processor=[processor])` and `llm.create_chat_completion`, any number of times.

    `constraint` is a Pydantic model or any type, a schema, or a `Constraint`.
    Given the same `max_tokens` as the call, every output is whole and valid within that and the context.
    `think_budget` limits a think block. With `trace`, results have the prompt and the model's odds.
    With `confidence`, results say how sure the model was of each value.
    """

    def __init__(
        self,
        llm: Any,
        constraint: Any,
        max_tokens: int | None = None,
        *,
        think_budget: int | None = None,
        trace: bool = False,
        confidence: bool = False,
    ) -> None:
        if llm.draft_model is not None:
            raise ValueError(
                "with a draft_model, llama-cpp-python shows a logits processor tokens that it has not accepted; "
                "help: load the model without one"
            )
        super().__init__(
            Vocabulary.from_llama_cpp(llm),
            constraint,
            model_name=os.path.basename(llm.model_path),
            # As for the host, a limit that is not positive means the rest of the context.
            max_tokens=max_tokens if max_tokens and max_tokens > 0 else None,
            think_budget=think_budget,
            trace=trace,
            confidence=confidence,
            context=llm.n_ctx(),
            is_sequential=True,
        )
        if not isinstance(llm.sample, _Sample):
            llm.sample = _Sample(llm)
        self._sample: _Sample = llm.sample

    def __call__(self, input_ids: NDArray[numpy.intc], scores: NDArray[numpy.float32]) -> NDArray[numpy.float32]:
        """The scores with each masked token at minus infinity."""
        try:
            logits = numpy.array(scores, dtype=numpy.float32)
            self._process(input_ids, logits)
            return logits
        except BaseException as error:
            if not self._sample.is_running:
                raise
            self._sample.error = error
            return numpy.zeros(len(scores), dtype=numpy.float32)

    def __iter__(self) -> Iterator[Self]:
        """It is a list of itself, since the host would otherwise ignore a processor that is passed without a list."""
        yield self


class _Sample:
    """Stands in for a model's `sample`, and raises what its processors raised.

    The host calls them from C, where an exception is printed and dropped, and the token sampled without a mask.
    """

    def __init__(self, llm: Any) -> None:
        # A strong reference would keep the weights in memory until a cycle is collected.
        self._sample = weakref.WeakMethod(llm.sample)
        self.is_running = False
        self.error: BaseException | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        sample: Any = self._sample()
        self.is_running = True
        try:
            token = sample(*args, **kwargs)
        finally:
            error, self.error, self.is_running = self.error, None, False
        if error:
            raise error
        return token
