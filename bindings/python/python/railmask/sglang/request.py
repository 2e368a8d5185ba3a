"""Ties a grammar to its request's token limit, stop tokens and reasoning, of which SGLang tells a back end nothing."""

import functools
import weakref
from http import HTTPStatus
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarObject
from sglang.srt.disaggregation.mode import DisaggregationMode
from sglang.srt.managers.req_types import FINISH_ABORT, FINISH_MATCHED_TOKEN
from sglang.srt.plugins.hook_registry import HookRegistry

from .. import RailmaskError
from .._serving import Answer, allow_only, forbid

MANAGER = "sglang.srt.constrained.grammar_manager.GrammarManager"


@functools.cache
def install_hooks() -> None:
    """Hooks the two ways in which a request gets its grammar: from the cache, or after a compile; and its end."""

    def after_lookup(is_waiting: bool, manager: Any, req: Any) -> None:
        if not is_waiting:
            _bind(manager, req)

    def after_compile(ready: list[Any], manager: Any) -> None:
        for req in ready:
            _bind(manager, req)

    def after_step(_: None, req: Any, *args: Any, **kwargs: Any) -> None:
        has_stopped = type(req.finished_reason) is FINISH_MATCHED_TOKEN and isinstance(req.grammar, RequestGrammar)
        # The grammar may not have been given the end token yet, so its last mask is asked about too.
        if has_stopped and (req.grammar.answer.was_narrowed or req.grammar.answer.guide.mask_was_narrowed):
            req.finished_reason = ClosedByBudget(req.finished_reason.matched)

    HookRegistry.register("sglang.srt.managers.req.Req.update_finish_state", after_step)
    HookRegistry.register(f"{MANAGER}.process_req_with_grammar", after_lookup)
    HookRegistry.register(f"{MANAGER}.get_ready_grammar_requests", after_compile)
    HookRegistry.apply_hooks()


def _bind(manager: Any, req: Any) -> None:
    reasoner = req.grammar if isinstance(req.grammar, ReasonerGrammarObject) else None
    grammar = req.grammar if reasoner is None else reasoner.grammar
    if not hasattr(grammar, "bind"):  # No constraint, or one that was refused.
        return
    params, tokenizer = req.sampling_params, manager.scheduler.tokenizer
    stop_tokens = [
        tokenizer.eos_token_id,
        *(getattr(tokenizer, "additional_stop_token_ids", None) or ()),
        *(req.eos_token_ids or ()),
        *(params.stop_token_ids or ()),
    ]
    # A server that only prefills has lowered the limit to the one token that it writes, and 0 asks for no output.
    only_prefills = manager.scheduler.disaggregation_mode == DisaggregationMode.PREFILL
    max_tokens = None if only_prefills else params.max_new_tokens or None
    if reasoner is not None and (not req.require_reasoning or reasoner.reasoning_in_grammar):
        reasoner = None
    try:
        # Where the model may open the reasoning itself, that takes a token too.
        reserved = 0 if reasoner is None else len(reasoner.think_end_ids) + (reasoner.think_start_id is not None)
        answer = grammar.bind(stop_tokens, max_tokens, reserved)
    except (RailmaskError, TypeError, OverflowError) as error:  # SGLang does not check the types of all parameters.
        req.set_finish_with_abort(str(error))
        return
    answer_start = 0 if reasoner is None else _limit_reasoning(reasoner, answer, params) + reserved
    req.grammar = RequestGrammar(req, answer, answer_start)


def _limit_reasoning(reasoner: Any, answer: Answer, params: Any) -> int:
    """Has SGLang's own wrapper close the reasoning in time, and keep the model from ending its output inside it."""
    custom = params.custom_params if isinstance(params.custom_params, dict) else {}
    own_limit = reasoner.max_think_tokens if reasoner.enable_token_filter or "thinking_budget" in custom else -1
    limits = [limit for limit in (own_limit, answer.max_reasoning_tokens(own_limit >= 0)) if limit is not None]
    reasoner.max_think_tokens = min((limit for limit in limits if limit >= 0), default=-1)
    reasoner.enable_token_filter = True
    ends = [token for token in answer.end_tokens if token not in reasoner.think_end_ids]
    reasoner.think_excluded_token_ids = [*(reasoner.think_excluded_token_ids or ()), *ends]
    return max(0, int(reasoner.max_think_tokens))


class ClosedByBudget(FINISH_MATCHED_TOKEN):  # type: ignore[misc]
    """An end token that the budget may have brought about. SGLang trims it as usual, and reports `length`."""

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "type": "length"}


class RequestGrammar(BaseGrammarObject):  # type: ignore[misc]
    """Stands in front of a request's grammar and its reasoning wrapper, where it sees every token."""

    def __init__(self, req: Any, answer: Answer, latest_start: int):
        """`latest_start` is the most tokens that can come before the answer."""
        super().__init__()
        self.inner, self.answer, self.latest_start = req.grammar, answer, latest_start
        self.grammar_stats = self.inner.grammar_stats
        self.allocate_vocab_mask = self.inner.allocate_vocab_mask
        self.move_vocab_mask = self.inner.move_vocab_mask
        self.apply_vocab_mask = self.inner.apply_vocab_mask
        self.req = weakref.proxy(req)
        self.length = 0
        # SGLang's own minimum would mask the end tokens even where the constraint allows nothing else.
        self.min_tokens, req.sampling_params.min_new_tokens = req.sampling_params.min_new_tokens, 0

    def accept_token(self, token: int) -> None:
        if self.is_terminated():
            return  # SGLang may have run one step ahead, without a mask.
        self.inner.accept_token(token)
        self.current_token = token
        self.length += 1
        self._report_failure()

    def rollback(self, k: int) -> None:
        self.inner.rollback(k)
        self.length -= k

    def is_terminated(self) -> bool:
        return bool(self.inner.is_terminated())

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        # A token that ends the reasoning and starts the answer has to fit however long the reasoning has been.
        is_reasoning = self.latest_start > 0 and self.inner._is_thinking()
        self.answer.start_at(self.latest_start if is_reasoning else self.length - self.answer.length)
        self.inner.fill_vocab_mask(vocab_mask, idx)
        if self.length < self.min_tokens:
            row = vocab_mask.numpy()[idx]
            forbid(row, self.answer.end_tokens)
            if not row.any():
                allow_only(row, self.answer.end_tokens)
        self._report_failure()

    def _report_failure(self) -> None:
        # Raising from `accept_token` would do too, but among draft tokens SGLang answers that by emptying the mask.
        if self.answer.error is not None:
            status = HTTPStatus.INTERNAL_SERVER_ERROR
            self.req.request_finish(FINISH_ABORT(str(self.answer.error), status, "InternalServerError"))
