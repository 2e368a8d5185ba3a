"""What the logits processors of all hosts share."""

import json
import threading
from collections.abc import Mapping
from typing import Any

import numpy

from . import _native
from ._constraint import as_constraint
from ._result import Result
from ._vocabulary import Vocabulary
from ._warming import warm_in_background
from .errors import Cancelled

# The candidates that a trace lists at each step.
_CANDIDATES = 10


class Processor:
    """Masks the logits of a host's decoding loop. It finds each row's state from its tokens, so it can be used again."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        constraint: Any,
        *,
        model_name: str,
        max_tokens: int | None,
        think_budget: int | None,
        trace: bool,
        confidence: bool,
        context: int | None = None,
        is_sequential: bool = False,
    ) -> None:
        if max_tokens is not None and max_tokens < 1:
            raise ValueError(f"the token limit must be at least 1, or None, not {max_tokens}")
        wanted = constraint if isinstance(constraint, list | tuple) else [constraint]
        if not wanted:
            raise ValueError("the list of constraints is empty")
        self.vocabulary = vocabulary
        self.constraints = [as_constraint(one) for one in wanted]
        self._tracker = _native.Tracker(
            vocabulary._inner,
            [constraint._inner for constraint in self.constraints],
            max_tokens=max_tokens,
            context=context,
            think_budget=think_budget,
            candidates=_CANDIDATES if trace else 0 if confidence else None,
            is_sequential=is_sequential,
        )
        self._model = {"name": model_name, "device": "CPU"}
        self._lock = threading.Lock()
        self._is_cancelled = False
        warm_in_background(self.constraints, vocabulary)

    def describe(self, max_bytes: int = 4096) -> str:
        """What to tell the model about its constraint, in the prompt. See `Constraint.describe`."""
        if len(self.constraints) > 1:
            raise ValueError("each row has its own constraint; call describe() on those in .constraints")
        return self.constraints[0].describe(max_bytes)

    def result(self, output: Any) -> Result:
        """The parsed value of the one output that the host returned, and what the limit or a bound cut."""
        results = self.results(output)
        if len(results) != 1:
            raise ValueError(f"there are {len(results)} outputs; use results()")
        return results[0]

    def results(self, outputs: Any) -> list[Result]:
        """A result for each output. Pass what the host returned: tokens, with or without the prompt, or text."""
        rows = _rows(outputs)
        with self._lock:
            outcomes = [self._tracker.outcome(row, index, len(rows)) for index, row in enumerate(rows)]
        records = [(text, json.loads(record)) for text, record in outcomes]
        return [Result(text, record, self.constraints[record["constraint"]], self._model) for text, record in records]

    def cancel(self) -> None:
        """Makes the next step raise `Cancelled`, out of the host's call. Any thread may call it."""
        self._is_cancelled = True

    def reset(self) -> None:
        """Forgets all outputs. It is needed only before a prompt that is an earlier one with its own output appended."""
        with self._lock:
            self._tracker.reset()

    def _check_cancelled(self) -> None:
        if self._is_cancelled:
            self._is_cancelled = False
            raise Cancelled("the generation was cancelled")

    def _process(self, tokens: Any, logits: Any) -> None:
        """Checks and masks a contiguous float32 NumPy array in place."""
        self._check_cancelled()
        with self._lock:
            self._tracker.process(numpy.ascontiguousarray(tokens, dtype=numpy.uint32), logits)


def _rows(outputs: Any) -> list[bytes | list[int]]:
    """Each output in what a host returned, as its bytes or its tokens."""
    if isinstance(outputs, str):
        return [outputs.encode()]
    if isinstance(outputs, Mapping) and "choices" in outputs:
        return _rows([choice.get("text", choice.get("message", {}).get("content")) for choice in outputs["choices"]])
    outputs = getattr(outputs, "sequences", getattr(outputs, "texts", outputs))
    rows = outputs.tolist() if hasattr(outputs, "tolist") else list(outputs)
    if all(isinstance(token, int | numpy.integer) for token in rows):
        return [rows]
    return [one for row in rows for one in _rows(row)]
