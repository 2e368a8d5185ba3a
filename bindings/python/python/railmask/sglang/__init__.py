"""Railmask as SGLang's grammar back end.

    sglang serve --model-path MODEL --grammar-backend railmask

Importing this package imports neither SGLang nor Railmask's native module.
"""

import re
from importlib.metadata import version
from typing import Any

__all__ = ["register"]

NAME = "railmask"
SERIES = "1.0"


def register() -> None:
    """SGLang's entry point. It adds a name to SGLang's registry, and nothing else until that name is chosen."""
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    add_grammar_backend_choices([NAME])
    register_grammar_backend(NAME, _create_backend)


def _create_backend(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    if not re.fullmatch(rf"{re.escape(SERIES)}\.\d+(\.post\d+)?(\+.*)?", version("sglang")):
        raise RuntimeError(
            f"Railmask hooks into SGLang's scheduler, and knows only its {SERIES} releases; this is SGLang "
            f"{version('sglang')}. Install 'sglang=={SERIES}.*', upgrade Railmask, or choose another back end."
        )
    from .backend import create_backend

    return create_backend(tokenizer, vocab_size, eos_token_ids or ())
