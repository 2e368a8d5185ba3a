"""One output, with the record of how it was written."""

import copy
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native
from ._constraint import Constraint
from ._explanations import Cut
from ._notebook import run_html
from .errors import IncompleteError


class Result:
    """What a logits processor's `result` returns. In a notebook it shows itself token by token."""

    text: str
    """The output, without its prompt or end token."""
    tokens: list[int]
    """Its tokens, and the end token if the processor saw one."""
    is_complete: bool
    """Whether it satisfies its constraint. It does unless the host stopped before the processor's limit."""
    steered: bool
    """Whether the token limit kept the model from what it wanted to write. The output is valid all the same."""
    cuts: list[Cut]
    """The values that a bound, such as `maxLength`, kept from being what the model wanted."""

    def __init__(self, text: bytes, record: dict[str, Any], constraint: Constraint, model: dict[str, str]) -> None:
        self.text = text.decode(errors="replace")
        self.tokens = [step["token"]["id"] for step in record["trace"]["steps"]]
        self.is_complete, self.steered = record["is_complete"], record["is_steered"]
        self.cuts = [Cut(**cut) for cut in record["cuts"]]
        self._constraint, self._trace = constraint, record["trace"]
        self._trace["header"]["model"].update(model)

    @cached_property
    def value(self) -> Any:
        """The output as `Constraint.parse` reads it: an instance of the type, the JSON's value, or the text."""
        if not self.is_complete:
            raise IncompleteError(
                f"the host stopped this output after {len(self.tokens)} tokens, before it satisfied its constraint; "
                "help: give the processor the same token limit as the host, and leave out stop strings"
            )
        return self._constraint.parse(self.text)

    @cached_property
    def confidence(self) -> dict[str, dict[str, float]] | None:
        """For each value by its JSON pointer, `""` for the whole: its `probability`, and the share that the mask `removed`.

        Both are of the logits as they reached the processor. None unless that has `confidence=True` or `trace=True`.
        """
        steps, request = self._trace["steps"], self._constraint._request
        if not any("odds" in step for step in steps):
            return None
        parts = (steps, request and request["constraint"], self._constraint._composition)
        confidence: dict[str, dict[str, float]] = json.loads(_native.confidence(*map(json.dumps, parts)))
        return confidence

    def trace(self) -> dict[str, Any]:
        """The run in the format that the playground opens. With `trace=True` it has the prompt and the model's odds."""
        if self._constraint._request is None:
            raise ValueError("a trace holds one source, with a think block and tool calls, and no other composition")
        trace: dict[str, Any] = copy.deepcopy(self._trace)
        trace["header"]["request"].update(copy.deepcopy(self._constraint._request))
        trace["header"]["composition"] = copy.deepcopy(self._constraint._composition)
        return trace

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes `trace` to a file, usually named `NAME.trace.json`."""
        Path(path).write_text(json.dumps(self.trace()), encoding="utf-8")

    def _notes(self) -> list[str]:
        notes = [f"{cut.pointer or 'the output'} was cut by {cut.keyword}" for cut in self.cuts]
        if not self.is_complete:
            return ["the host stopped it before it was complete", *notes]
        return ["the token limit steered it to its end", *notes] if self.steered else notes

    def __repr__(self) -> str:
        return "; ".join([f"<railmask.Result {self.text!r}", *self._notes()]) + ">"

    def _repr_html_(self) -> str:
        return run_html(self._trace["steps"], self._notes())
