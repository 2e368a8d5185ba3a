"""One output under a constraint."""

import json
from typing import Any, Self

from . import _native
from ._constraint import as_constraint
from ._explanations import Cut, Position, Rejection
from ._vocabulary import Vocabulary


class Guide(_native.Guide):
    """Follows one sequence of tokens: `fill_mask`, sample among the allowed tokens, `advance`, until `must_end`.

    The mask is never empty, and with a `budget` the output is whole and valid within that many tokens. `constraint` is a
    `Constraint`, or whatever `Constraint.json_schema` takes. Use a guide from one thread at a time.
    """

    def __new__(cls, vocabulary: Vocabulary, constraint: Any, budget: int | None = None) -> Self:
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(f"the first argument must be a railmask.Vocabulary, not a {type(vocabulary).__name__}")
        guide = super().__new__(cls, (vocabulary._inner, as_constraint(constraint)._inner))
        if budget is not None:
            guide.budget = budget
        return guide

    def copy(self) -> Self:
        """A guide at the same place that goes on by itself."""
        return _native.Guide.__new__(type(self), self)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def why_not(self, token: int) -> Rejection | None:
        """Why the constraint masks this token; None if it does not. A budget may still mask it: see `allows`."""
        rejection = json.loads(self._why_not(token))
        return Rejection._from_json(rejection) if rejection else None

    def cut_by(self, token: int) -> Cut | None:
        """The bound that masks this token. Ask it of the model's first choice, to learn that a value is being cut."""
        cut = json.loads(self._cut_by(token))
        return Cut(**cut) if cut else None

    def position(self) -> Position:
        """Where the output stands in its constraint."""
        return Position._from_json(json.loads(self._position()))

    def __repr__(self) -> str:
        return f"<railmask.Guide after {self.text.decode(errors='replace')!r}>"
