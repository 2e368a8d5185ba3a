"""Railmask in Outlines."""

import importlib
from typing import Any

from outlines.processors import OutlinesLogitsProcessor

from ._processor import Processor
from ._result import Result

__all__ = ["LogitsProcessor"]

# For the array library of each of Outlines' local models: our module for its host, and the attribute that it needs.
_HOSTS = {"torch": ("transformers", "hf_tokenizer"), "numpy": ("llama_cpp", "model"), "mlx": ("mlx", "mlx_tokenizer")}


class LogitsProcessor(OutlinesLogitsProcessor):  # type: ignore[misc]
    """Constrains `outlines.Generator(model, processor=processor)`, for a model of transformers, llama.cpp or MLX.

    `max_tokens` is the limit that the generator is called with. The other arguments are those of the host's processor.
    """

    def __init__(self, model: Any, constraint: Any, max_tokens: int | None = None, **options: Any) -> None:
        if (library := getattr(model, "tensor_library_name", None)) not in _HOSTS:
            raise TypeError(f"a {type(model).__name__} is not an Outlines model that runs here and shows its logits")
        host, attribute = _HOSTS[library]
        # The base class only converts between shapes and array types, which the host's processor has no need of.
        module = importlib.import_module(f"railmask.{host}")
        self._call = module.LogitsProcessor(getattr(model, attribute), constraint, max_tokens, **options)
        self._processor: Processor = self._call

    def __call__(self, input_ids: Any, logits: Any) -> Any:
        return self._call(input_ids, logits)

    process_logits = __call__

    def reset(self) -> None:
        """Forgets all outputs. Outlines calls it before each generation."""
        self._processor.reset()

    def describe(self, max_bytes: int = 4096) -> str:
        """What to tell the model about its constraint, in the prompt."""
        return self._processor.describe(max_bytes)

    def result(self, output: Any) -> Result:
        """The parsed value of the text that the generator returned, and what the limit or a bound cut."""
        return self._processor.result(output)

    def results(self, outputs: Any) -> list[Result]:
        """A result for each text of a batch."""
        return self._processor.results(outputs)

    def cancel(self) -> None:
        """Makes the next step raise `Cancelled`. Any thread may call it."""
        self._processor.cancel()
