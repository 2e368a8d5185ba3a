"""The exceptions and the warning. Each message says what is wrong, where, and what to do; the attributes have the parts."""

import json
from typing import Any

from ._explanations import Location, Rejection


class RailmaskError(Exception):
    """The base of all of Railmask's exceptions."""

    row: int | None = None
    """In a batch, the row that failed."""


class _Diagnosed:
    location: Location | None = None
    """The place in the constraint's source."""
    help: str | None = None
    """What to do about it."""

    def _diagnose(self, diagnostic: dict[str, Any]) -> None:
        self.location = next((Location._from_json(label["location"]) for label in diagnostic["labels"]), None)
        self.help = diagnostic["help"]


class ConstraintError(RailmaskError, ValueError, _Diagnosed):
    """A constraint is malformed, unsatisfiable or too large, or cannot be enforced token by token."""

    kind: str = "malformed"
    """`malformed`, `unsatisfiable`, `unenforceable`, `too_large`, or `out_of_memory`, which may be tried again."""
    missing_document: str | None = None
    """The URI that a `$ref` names and that `documents` lacks."""


class ConstraintWarning(UserWarning, _Diagnosed):
    """A constraint compiles, but is probably not what was meant, as with a misspelt keyword."""


class VocabularyError(RailmaskError, ValueError):
    """A vocabulary cannot be read, does not fit the model, or cannot write the constraint."""


class BudgetError(RailmaskError, ValueError):
    """No valid output fits the token limit."""

    budget: int
    needed: int
    """The least limit that would be accepted."""


class TokenError(RailmaskError, ValueError):
    """A guide was given a token that it does not allow."""

    token: int
    rejection: Rejection | None = None


class TemplateError(RailmaskError, ValueError):
    """A chat template cannot be compiled, or refuses a conversation."""


class IncompleteError(RailmaskError, ValueError):
    """The host stopped an output before it satisfied its constraint."""


class StepError(RailmaskError, RuntimeError):
    """One step needs more work or memory than its limit. Other outputs are not affected."""


class LogitsError(RailmaskError, RuntimeError):
    """The logits have NaN or infinity, or leave no allowed token. The model or its device is at fault."""

    step: int
    """How many tokens the output had."""


class Cancelled(RailmaskError):
    """A processor's `cancel` was called."""


class InternalError(RailmaskError, RuntimeError):
    """A bug in Railmask."""


def _from_native(name: str, message: str, details: str) -> RailmaskError:
    """The exception that the native module raises."""
    error: RailmaskError = globals()[name](message)
    attributes = json.loads(details)
    if isinstance(error, ConstraintError):
        error._diagnose(attributes.pop("diagnostic"))
    if attributes.get("rejection"):
        attributes["rejection"] = Rejection._from_json(attributes["rejection"])
    vars(error).update(attributes)
    return error
