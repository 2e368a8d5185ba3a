"""SGLang's grammar back end and grammar object interfaces, on a `Compiler` and a `Guide`.

SGLang compiles and caches a grammar by its text alone, and gives each request a copy. `request.py` then ties that copy
to its request.
"""

import copy
import json
from collections.abc import Callable, Iterable
from typing import Any

from sglang.srt.constrained.base_grammar_backend import (
    BaseGrammarBackend,
    BaseGrammarObject,
    GrammarStats,
    InvalidGrammarObject,
)
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend as Kernels
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from .. import ConstraintError, Guide, RailmaskError
from .._serving import Answer, Constraints, whitespace_style
from .request import install_hooks

# SGLang charges each grammar a nominal MiB, so it keeps fewer than 256. The compiler's own cache is larger, and so will
# seldom have dropped a constraint that SGLang takes for compiled.
CACHE_LIMIT_BYTES = 256 << 20


def create_backend(tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int]) -> Any:
    """The back end for the server's settings. SGLang leaves it to a plugin to wrap itself for reasoning."""
    serving = get_serving()
    pattern, most = serving.constrained_json_whitespace_pattern, serving.constrained_json_max_whitespace_cnt
    if pattern is None and most is not None:
        pattern = rf"[ \t\r\n]{{0,{most}}}"
    whitespace = whitespace_style(serving.constrained_json_disable_any_whitespace, pattern)
    backend = Backend(Constraints(tokenizer, vocab_size, whitespace), eos_token_ids)
    install_hooks()
    if serving.reasoning_parser:
        parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
        if parser.detector.get_think_end_token_ids(tokenizer):
            return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)
    return backend


class Masks:
    """SGLang's own ways to hold a mask and to apply it on each device, which it keeps in its XGrammar back end."""

    allocate_vocab_mask = staticmethod(Kernels.allocate_vocab_mask)
    move_vocab_mask = staticmethod(Kernels.move_vocab_mask)
    apply_vocab_mask = staticmethod(Kernels.apply_vocab_mask)
    set_token_filter = staticmethod(Kernels.set_token_filter)


class Backend(Masks, BaseGrammarBackend):  # type: ignore[misc]
    """Compiles the constraints of one scheduler. SGLang calls the `dispatch` methods on a pool of threads."""

    is_support_token_filter = True

    def __init__(self, constraints: Constraints, eos_token_ids: Iterable[int]):
        super().__init__(cache_limit_bytes=CACHE_LIMIT_BYTES)
        self.constraints = constraints
        self.vocabulary = constraints.vocabulary_for(eos_token_ids)

    def dispatch_json(self, key_string: str) -> Any:
        return self._compile("json_schema", "{}" if key_string == "$$ANY$$" else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile("grammar", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile("structural_tag", _standard_tag(key_string))

    def compile_framed_grammar(self, grammar: "Grammar", frame: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
        """Puts an answer inside the messages of a model whose turn has several."""
        if grammar.kind == "json_schema":
            content = {"type": "json_schema", "json_schema": json.loads(grammar.source)}
        elif grammar.kind == "regex":
            content = {"type": "regex", "pattern": grammar.source}
        elif grammar.kind == "grammar":
            content = {"type": "grammar", "grammar": grammar.source}
        else:
            content = json.loads(grammar.source)["format"]
        return self.dispatch_structural_tag(json.dumps(frame(content)))

    def reset(self) -> None:
        super().reset()
        self.constraints.compiler.clear()

    def _compile(self, kind: str, source: str) -> Any:
        try:
            # The tables for this vocabulary are built here too, away from the scheduler's thread.
            Guide(self.vocabulary, self.constraints.compile(kind, source))
        except RailmaskError as error:
            if isinstance(error, ConstraintError) and error.kind == "out_of_memory":
                raise  # SGLang would cache an invalid grammar, and this one may fit later.
            return InvalidGrammarObject(str(error))
        return Grammar(self.constraints, kind, source)


def _standard_tag(text: str) -> str:
    """Rewrites what SGLang adds to structural tags: null for any schema, and `at_least_one` in the older form."""

    def allow_any(node: Any) -> None:
        """Schemas are not entered, since they may hold anything."""
        for item in node if isinstance(node, list) else [node]:
            if not isinstance(item, dict):
                continue
            if item.get("type") in ("json_schema", "qwen_xml_parameter") and item.get("json_schema") is None:
                item["json_schema"] = {}
            for key in ("format", "content", "elements", "tags"):
                allow_any(item.get(key))

    try:
        tag = json.loads(text)
        if tag.get("structures") is not None:
            tags = [
                {
                    "type": "tag",
                    "begin": structure["begin"],
                    "content": {"type": "json_schema", "json_schema": structure.get("schema")},
                    "end": structure["end"],
                }
                for structure in tag["structures"]
            ]
            calls = {"triggers": tag["triggers"], "tags": tags, "at_least_one": bool(tag.get("at_least_one"))}
            tag = {"type": "structural_tag", "format": {"type": "triggered_tags", **calls}}
        allow_any(tag)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return text  # The compiler says what is wrong with it.
    return json.dumps(tag)


class Grammar(Masks, BaseGrammarObject):  # type: ignore[misc]
    """A constraint in SGLang's cache or, once `bind` has been called, the answer of one request.

    In the cache it holds only its source: a compiled constraint would count against the compiler's memory limit for as
    long as SGLang kept it.
    """

    answer: Answer

    def __init__(self, constraints: Constraints, kind: str, source: str):
        super().__init__()
        self.constraints, self.kind, self.source = constraints, kind, source
        self.grammar_stats = GrammarStats(dispatch_type=kind)

    def bind(self, stop_tokens: Iterable[int | None], max_tokens: int | None, reserved: int) -> Answer:
        """Starts the answer of a request. `Answer` has the meaning of the arguments."""
        constraint = self.constraints.compile(self.kind, self.source)
        self.answer = Answer(self.constraints.vocabulary_for(stop_tokens), constraint, max_tokens, reserved)
        return self.answer

    def copy(self) -> "Grammar":
        other = Grammar(self.constraints, self.kind, self.source)
        other.grammar_stats.is_cache_hit = True
        if hasattr(self, "answer"):
            other.answer = copy.copy(self.answer)
            other.answer.guide = self.answer.guide.copy()
        return other

    def accept_token(self, token: int) -> None:
        self.current_token = token
        if not self.answer.advance([token]) and self.answer.error is None:
            raise ValueError(f"the constraint does not allow token {token} here")

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.answer.check_draft(tokens) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def rollback(self, k: int) -> None:
        self.answer.rollback(k)

    def is_terminated(self) -> bool:
        return self.answer.has_ended()

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        self.answer.fill_mask(vocab_mask.numpy(), idx)
