"""vLLM's back end and grammar interfaces, on a `Compiler` and a `Guide`."""

import json
import os
import weakref
from collections.abc import Sequence
from typing import Any

from vllm.v1.structured_output.backend_guidance import process_for_additional_properties
from vllm.v1.structured_output.backend_types import (
    StructuredOutputBackend,
    StructuredOutputGrammar,
    StructuredOutputOptions,
)
from vllm.v1.structured_output.utils import strip_speculative_padding

from .. import Constraint, RailmaskError, fill_masks
from .._serving import Answer, Constraints, allow_only, forbid, logger, whitespace_style

CONSTRUCTORS = {
    StructuredOutputOptions.JSON: "json_schema",
    StructuredOutputOptions.REGEX: "regex",
    StructuredOutputOptions.GRAMMAR: "grammar",
    StructuredOutputOptions.STRUCTURAL_TAG: "structural_tag",
}

# As in vLLM's own manager, a batch of more than this many masks is spread over half of the cores, up to eight.
LARGE_BATCH = 128
THREADS = max(1, min((os.cpu_count() or 1) // 2, 8))


class Backend(StructuredOutputBackend):  # type: ignore[misc]
    """Compiles the constraints of one engine. vLLM calls it on a pool of threads."""

    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int):
        super().__init__(vllm_config, tokenizer, vocab_size)
        self.settings = vllm_config.structured_outputs_config
        whitespace = whitespace_style(self.settings.disable_any_whitespace, None)
        self.constraints = Constraints(tokenizer, vocab_size, whitespace)
        self.rows = Rows()

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> "Grammar":
        """A grammar with no budget and no reasoning, for callers that have no request."""
        vocabulary = self.constraints.vocabulary_for(stop_token_ids or ())
        return Grammar(Answer(vocabulary, self._compile(request_type, grammar_spec), None), self.rows)

    def compile_request(self, request: Any, reasoner: Any) -> "Grammar":
        """The grammar of a request. What this raises becomes that request's 400."""
        try:
            grammar = self._compile_request(request, reasoner)
        except Exception as error:
            # Of such a request, `vllm.LLM` tells its caller only that it failed.
            logger.warning("Railmask refuses request %s: %s", request.request_id, error)
            raise
        grammar.request = weakref.proxy(request)
        return grammar

    def fill_batch(self, grammars: "list[Grammar]", bitmask: Any) -> Any:
        """Fills one row for each grammar, and returns those rows as a NumPy array."""
        rows, guides, indices = self.rows.of(bitmask), [], []
        for index, grammar in enumerate(grammars):
            if grammar.is_answering and grammar.answer.error is None:
                guides.append(grammar.answer.guide)
                indices.append(index)
            else:
                grammar.fill_bitmask(bitmask, index)
        try:
            fill_masks(guides, rows, indices, threads=THREADS if len(guides) > LARGE_BATCH else 1)
        except RailmaskError:
            # The error names only the first guide that failed.
            for index in indices:
                grammars[index].fill_bitmask(bitmask, index)
        return rows[: len(grammars)]

    def destroy(self) -> None:
        self.constraints.compiler.clear()

    def _compile_request(self, request: Any, reasoner: Any) -> "Grammar":
        if request.resumable:
            raise ValueError("streaming input cannot be constrained: send each part as a request of its own")
        structured, params = request.structured_output_request, request.sampling_params
        kind, source = structured.structured_output_key
        constraint = self._compile(kind, source, structured.params)
        vocabulary = self.constraints.vocabulary_for(params.all_stop_token_ids)
        max_tokens, prompt = self._max_tokens(request), request.prompt_token_ids or []

        has_reasoned = reasoner is None or structured.reasoning_ended
        if has_reasoned is None:
            has_reasoned = reasoner.is_reasoning_end(prompt)
        # The manager would keep the reasoning from the grammar, which has to count it and may have to close it.
        structured.reasoning_ended = True
        if has_reasoned:
            return Grammar(Answer(vocabulary, constraint, max_tokens), self.rows, params.ignore_eos)
        config = self.vllm_config.reasoning_config
        closing = config.reasoning_end_token_ids if config is not None and config.enabled else []
        answer = Answer(vocabulary, constraint, max_tokens, reserved=len(closing))
        limit = answer.max_reasoning_tokens(params.thinking_token_budget is not None) if closing else None
        return ReasoningGrammar(answer, self.rows, params.ignore_eos, reasoner, prompt, closing, limit)

    def _max_tokens(self, request: Any) -> int | None:
        # An instance that only prefills is asked for one token, which is thrown away.
        transfer = self.vllm_config.kv_transfer_config
        only_prefills = transfer is not None and (
            transfer.kv_role == "kv_producer" or (request.kv_transfer_params or {}).get("do_remote_decode")
        )
        if only_prefills and request.max_tokens == 1:
            return None
        return int(min(request.max_tokens, self.vllm_config.model_config.max_model_len - request.num_prompt_tokens))

    def _compile(self, kind: Any, source: str, params: Any = None) -> Constraint:
        if kind == StructuredOutputOptions.CHOICE:
            return self.constraints.compile("choice", json.loads(source))
        if kind == StructuredOutputOptions.JSON_OBJECT:
            return self._compile(StructuredOutputOptions.JSON, '{"type": "object"}', params)
        closes_objects = self.settings.disable_additional_properties or (
            params and params.disable_additional_properties
        )
        if kind == StructuredOutputOptions.JSON and closes_objects:
            source = json.dumps(process_for_additional_properties(source))
        whitespace = params and whitespace_style(params.disable_any_whitespace, params.whitespace_pattern)
        return self.constraints.compile(CONSTRUCTORS[kind], source, whitespace)


class Rows:
    """The NumPy view of the manager's tensor of masks, which takes longer to make than a mask does to fill."""

    def __init__(self) -> None:
        self._latest: tuple[Any, Any] = (None, None)

    def of(self, bitmask: Any) -> Any:
        latest = self._latest
        if latest[0] is not bitmask:
            latest = self._latest = (bitmask, bitmask.numpy())
        return latest[1]


class Grammar(StructuredOutputGrammar):  # type: ignore[misc]
    """One request, constrained from its first token."""

    def __init__(self, answer: Answer, rows: Rows, ignore_eos: bool = False):
        self.answer = answer
        self.rows = rows
        self.ignore_eos = ignore_eos
        self.is_answering = True
        self.request: Any = None

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        is_accepted = self._accept_all(tokens)
        # The budget may close an output some tokens early. With `length`, vLLM would write the end token into the text.
        if self.answer.was_narrowed and self.request is not None:
            self.request.stop_reason = "budget"
        return is_accepted

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self.answer.check_draft(strip_speculative_padding(tokens))]

    def rollback(self, num_tokens: int) -> None:
        self.answer.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self.answer.fill_mask(self.rows.of(bitmask), batch_index)

    def is_terminated(self) -> bool:
        # vLLM stops masking a terminated request. One that ignores its end token goes on with more of them.
        return not self.ignore_eos and self.answer.has_ended()

    def reset(self) -> None:
        self.rollback(self.answer.length)

    def _accept_all(self, tokens: list[int]) -> bool:
        return self.answer.advance(tokens)


class ReasoningGrammar(Grammar):
    """One request that reasons first. The reasoning is free, until `limit` tokens of it have the `closing` ones forced.

    Where a parser has no closing tokens, nothing is forced, and the model may end its output as it reasons.
    """

    def __init__(
        self,
        answer: Answer,
        rows: Rows,
        ignore_eos: bool,
        reasoner: Any,
        prompt: Sequence[int],
        closing: Sequence[int],
        limit: int | None,
    ):
        super().__init__(answer, rows, ignore_eos)
        self.reasoner = reasoner
        self.closing, self.limit = closing, limit
        self.context, self.prompt_length = list(prompt), len(prompt)
        self.is_answering = False
        # Whether the reasoning ended at a token that is part of the answer, such as the start of a tool call.
        self.ended_implicitly = False

        # Such a token has to fit even as the last one of the longest reasoning.
        answer.start_at(limit or 0)
        self.forbidden = [end for end in reasoner.implicit_reasoning_end_token_ids if not answer.check_draft([end])]
        if closing:
            self.forbidden += [end for end in answer.end_tokens if end not in closing]

    @property
    def reasoning_length(self) -> int:
        return len(self.context) - self.prompt_length

    def _accept_all(self, tokens: list[int]) -> bool:
        for taken, token in enumerate(tokens):
            if not self._accept(token):
                self.rollback(taken)
                return False
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        taken, draft = 0, strip_speculative_padding(tokens)
        while taken < len(draft) and not self.is_answering and self._accept(draft[taken]):
            taken += 1
        rest = self.answer.check_draft(draft[taken:]) if self.is_answering else 0
        self.rollback(taken)
        return tokens[: taken + rest]

    def rollback(self, num_tokens: int) -> None:
        of_answer = min(num_tokens, self.answer.length)
        self.answer.rollback(of_answer)
        del self.context[len(self.context) - (num_tokens - of_answer) :]
        if num_tokens > of_answer or (self.ended_implicitly and self.answer.length == 0):
            self.is_answering = self.ended_implicitly = False

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        rows = self.rows.of(bitmask)
        if self.is_answering or self.answer.error is not None:
            self.answer.fill_mask(rows, batch_index)
        elif self.limit is not None and 0 <= (overdue := self.reasoning_length - self.limit) < len(self.closing):
            allow_only(rows[batch_index], [self.closing[overdue]])
        else:
            rows[batch_index] = -1
            forbid(rows[batch_index], self.forbidden)

    def reset(self) -> None:
        self.rollback(self.answer.length + self.reasoning_length)

    def _accept(self, token: int) -> bool:
        if self.is_answering or self.answer.error is not None:
            return self.answer.advance([token])
        end = self.reasoner.find_reasoning_end([token])
        if end is not None and end.offset == 0 and end.implicit:
            self.answer.start_at(self.reasoning_length)
            self.is_answering = self.ended_implicitly = self.answer.advance([token])
            return self.is_answering
        self.context.append(token)
        has_ended = self.reasoner.is_reasoning_end_streaming(self.context, (token,)) if end is None else end.offset == 0
        # A parser may look for its marker in other tokens than those that the tokenizer cuts it into.
        if has_ended or (self.limit is not None and self.reasoning_length == self.limit + len(self.closing)):
            self.is_answering = True
            self.answer.start_at(self.reasoning_length)
        return True
