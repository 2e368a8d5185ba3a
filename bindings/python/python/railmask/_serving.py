"""What the vLLM and SGLang back ends share: a server's constraints, and the answer to one request."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

from . import BudgetError, Compiler, Constraint, Guide, RailmaskError, Vocabulary
from ._warming import warm_in_background

logger = logging.getLogger("railmask")

OPTIONS = ("exact", "whitespace", "key_order", "extra_keys", "spelling", "memory_limit")


class Constraints:
    """A server's compiler, vocabulary and style."""

    def __init__(self, tokenizer: Any, num_logits: int, whitespace: str | None):
        """`whitespace` is the host's setting, if it has been given one."""
        self.style = _read_options()
        self.compiler = Compiler(memory_limit=self.style.pop("memory_limit", None))
        self.vocabulary = read_vocabulary(tokenizer, num_logits)
        self.whitespace = whitespace
        # A style that cannot be used is the server's fault, and is not left for a request to find.
        self.compile("json_schema", '{"type": "object"}')

    def compile(self, kind: str, source: Any, whitespace: str | None = None) -> Constraint:
        """`kind` names a constructor of `Constraint`. `whitespace` is the request's setting."""
        options = {**self.style, "compiler": self.compiler, "warn": False}
        whitespace = whitespace or self.whitespace
        # The hosts' settings are about JSON. In a grammar, Railmask's would also bound the ignored text.
        if whitespace is not None and kind in ("json_schema", "structural_tag"):
            options["whitespace"] = whitespace
        constraint: Constraint = getattr(Constraint, kind)(source, **options)
        return constraint

    def vocabulary_for(self, stop_tokens: Iterable[int | None]) -> Vocabulary:
        """The vocabulary with the tokens at which the host stops as its end tokens, so that they are masked until the
        output is complete. Ids that the tokenizer lacks are always masked."""
        known = sorted({token for token in stop_tokens if token is not None and 0 <= token < len(self.vocabulary)})
        return self.compiler.with_end_tokens(self.vocabulary, known) if known else self.vocabulary


def read_vocabulary(tokenizer: Any, num_logits: int) -> Vocabulary:
    """The tokens that the model has logits for, with their tables built."""
    eos = tokenizer.eos_token_id
    vocabulary = Vocabulary.from_transformers(tokenizer, None if eos is None else [eos]).truncated(num_logits)
    vocabulary.prepare()
    return vocabulary


def _read_options() -> dict[str, Any]:
    text = os.environ.get("RAILMASK_OPTIONS") or "{}"
    try:
        options = json.loads(text)
    except ValueError:
        options = None
    if not isinstance(options, dict) or not options.keys() <= set(OPTIONS):
        raise ValueError(f"RAILMASK_OPTIONS must be a JSON object with some of the keys {', '.join(OPTIONS)}: {text}")
    return options


def whitespace_style(compact: bool, pattern: str | None) -> str | None:
    """Railmask's word for the two settings that both hosts have."""
    if compact:
        return "compact"
    return None if pattern is None else f"regex:{pattern}"


def allow_only(row: Any, tokens: Iterable[int]) -> None:
    """Writes a NumPy row that allows these tokens and no others."""
    words = row.view("uint32")
    words[:] = 0
    for token in tokens:
        words[token >> 5] |= 1 << (token & 31)


def forbid(row: Any, tokens: Iterable[int]) -> None:
    """Takes these tokens out of a NumPy row."""
    words = row.view("uint32")
    for token in tokens:
        words[token >> 5] &= 0xFFFFFFFF ^ (1 << (token & 31))


class Answer:
    """The constrained part of an output: a guide whose budget is what the reasoning leaves of `max_tokens`.

    A step never raises, since the host's scheduler would die of it. A guide that fails sets `error`, and from then on
    its masks allow only the end tokens.
    """

    def __init__(self, vocabulary: Vocabulary, constraint: Constraint, max_tokens: int | None, reserved: int = 0):
        """`reserved` is the number of tokens that it takes to close the reasoning."""
        self.guide = Guide(vocabulary, constraint)
        warm_in_background([constraint], vocabulary)
        self.end_tokens = vocabulary.end_tokens
        self.max_tokens = max_tokens
        self.error: RailmaskError | None = None
        self.length = 0
        # Whether the budget has ruled out a token that the constraint allows, at a step that has been taken.
        self.was_narrowed = False
        self._start = self._reserved = reserved
        if max_tokens is None:
            return
        try:
            self.guide.budget = max(0, max_tokens - reserved)
            if reserved <= max_tokens:
                return
        except BudgetError:
            pass
        closing = f", {reserved} of them to close the reasoning" if reserved else ""
        needed = len(self.guide.finishing_tokens()) + reserved
        raise BudgetError(
            f"the limit of {max_tokens} tokens is too small: the shortest valid output needs {needed}{closing}; "
            "raise max_tokens, or shorten the prompt if the context is what limits it"
        )

    def max_reasoning_tokens(self, has_own_limit: bool) -> int | None:
        """After how many tokens the reasoning has to be closed: half of those that the shortest answer leaves, or all
        of them if the request limits its reasoning itself. Call it before the first token."""
        if self.max_tokens is None:
            return None
        spare = self.max_tokens - self._reserved - len(self.guide.finishing_tokens())
        return spare if has_own_limit else spare // 2

    def start_at(self, start: int) -> None:
        """Says how many tokens of the output come before the answer."""
        if start == self._start or self.max_tokens is None or self.error is not None:
            return
        self._start = start
        try:
            self.guide.budget = max(0, self.max_tokens - start)
        except BudgetError:
            # Reasoning that could not be closed has left too little. The host cuts the answer, and reports that.
            self.guide.budget = None
        except RailmaskError as error:
            self._fail(error)

    def fill_mask(self, rows: Any, row: int) -> None:
        """Writes the mask into one row of a NumPy array."""
        if self.error is None:
            try:
                return self.guide.fill_mask(rows, row)
            except RailmaskError as error:
                self._fail(error)
        allow_only(rows[row], self.end_tokens)

    def advance(self, tokens: Sequence[int]) -> bool:
        """Takes all of the tokens or none. Refuses everything once the guide has failed.

        The call in which it fails still succeeds: after a refused draft token the hosts stop masking, in the belief
        that the mask before it rules it out.
        """
        if self.error is not None:
            return False
        try:
            self.was_narrowed |= self.guide.mask_was_narrowed
            for taken, token in enumerate(tokens):
                if not self.guide.try_advance(token):
                    if taken:
                        self.guide.rollback(taken)
                    return False
        except RailmaskError as error:
            self._fail(error)
        self.length += len(tokens)
        return True

    def check_draft(self, tokens: Sequence[int]) -> int:
        """How many of the tokens the masks would allow."""
        if self.error is None:
            try:
                return self.guide.check_draft(tokens)
            except RailmaskError as error:
                self._fail(error)
        return 0

    def rollback(self, count: int) -> None:
        """Takes tokens back. A failure is not taken back."""
        self.length -= count
        if self.error is None:
            try:
                self.guide.rollback(count)
            except RailmaskError as error:
                self._fail(error)

    def has_ended(self) -> bool:
        """Whether an end token has been taken. An answer that has failed never ends, since it must stay masked."""
        return self.error is None and self.guide.has_ended

    def _fail(self, error: RailmaskError) -> None:
        logger.error("Railmask ends a request: %s", error)
        self.error = error
