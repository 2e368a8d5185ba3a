"""Constrained decoding: a model's output matches a JSON Schema, a regex or a grammar, and ends within its limit.

For a host's own loop, take the `LogitsProcessor` of `railmask.transformers`, `railmask.llama_cpp`, `railmask.mlx` or
`railmask.outlines`. For a loop of your own, make a `Vocabulary` once for a model, a `Constraint` once for a schema, and
a `Guide` for each output. Importing this package imports no host.
"""

from . import _native
from ._chat import ChatFormat, Delta, Reply, ReplyParser, ToolCall, Turn
from ._constraint import Compiler, Constraint, ConstraintOptions, StyleOptions
from ._explanations import Counter, Cut, Location, Position, Rejection
from ._guide import Guide
from ._logits import mask_logits
from ._native import fill_masks
from ._result import Result
from ._vocabulary import Vocabulary
from .errors import (
    BudgetError,
    Cancelled,
    ConstraintError,
    ConstraintWarning,
    IncompleteError,
    InternalError,
    LogitsError,
    RailmaskError,
    StepError,
    TemplateError,
    TokenError,
    VocabularyError,
)

__version__ = _native.VERSION

__all__ = [
    "BudgetError",
    "Cancelled",
    "ChatFormat",
    "Compiler",
    "Constraint",
    "ConstraintError",
    "ConstraintOptions",
    "ConstraintWarning",
    "Counter",
    "Cut",
    "Delta",
    "Guide",
    "IncompleteError",
    "InternalError",
    "Location",
    "LogitsError",
    "Position",
    "RailmaskError",
    "Rejection",
    "Reply",
    "ReplyParser",
    "Result",
    "StepError",
    "StyleOptions",
    "TemplateError",
    "TokenError",
    "ToolCall",
    "Turn",
    "Vocabulary",
    "VocabularyError",
    "fill_masks",
    "mask_logits",
]
