"""An engine's own Python package as a contestant of `railmask-bench`: `contestant.py railmask|llguidance|xgrammar`.

It speaks the protocol of `bench-contestant`. Each engine is called in the quickest way that it offers, on one thread.
Only XGrammar, which has no other contestant, reads more than schemas here.
"""

import json
import sys
from time import perf_counter_ns
from typing import Any

import numpy

# A token's bytes, or None if it is not text.
Tokens = list[bytes | None]


class Railmask:
    def __init__(self, tokens: Tokens, end: int) -> None:
        import railmask

        self.railmask = railmask
        special = [token for token, text in enumerate(tokens) if text is None]
        self.vocabulary = railmask.Vocabulary(named(tokens), special_tokens=special, end_tokens=[end])
        self.vocabulary.prepare()
        self.mask = numpy.zeros(self.vocabulary.mask_words, dtype=numpy.int32)

    def compile(self, kind: str, schema: str) -> Any:
        return self.railmask.Constraint.json_schema(schema, exact=True, warn=False)

    def start(self, compiled: Any) -> Any:
        return self.railmask.Guide(self.vocabulary, compiled)

    def step(self, guide: Any, token: int) -> tuple[int, bool]:
        mask, started = self.mask, perf_counter_ns()
        guide.fill_mask(mask)
        taken = guide.try_advance(token)
        return perf_counter_ns() - started, taken


class Llguidance:
    def __init__(self, tokens: Tokens, end: int) -> None:
        import llguidance

        class Tokenizer:
            eos_token_id, bos_token_id = end, None

            def __init__(self) -> None:
                self.tokens = named(tokens)
                self.special_token_ids = [token for token, text in enumerate(tokens) if text is None]

            def __call__(self, text: bytes) -> list[int]:
                return [single[byte] for byte in text]

        single = {text[0]: token for token, text in enumerate(tokens) if text and len(text) == 1}
        self.matcher, self.tokenizer = (
            llguidance.LLMatcher,
            llguidance.LLTokenizer(llguidance.TokenizerWrapper(Tokenizer())),
        )
        self.mask = numpy.zeros((len(tokens) + 31) // 32, dtype=numpy.int32)
        self.address = self.mask.ctypes.data

    def compile(self, kind: str, schema: str) -> Any:
        # With forcing, a mask has only the tokenizer's own cut of a forced text, and the other engines' have every cut.
        grammar = '%llguidance {"no_forcing": true}\nstart: %json ' + schema
        matcher = self.matcher(self.tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def start(self, compiled: Any) -> Any:
        return compiled.deep_copy()

    def step(self, matcher: Any, token: int) -> tuple[int, bool]:
        address, size, started = self.address, self.mask.nbytes, perf_counter_ns()
        matcher.unsafe_compute_mask_ptr(address, size)
        taken = matcher.consume_token(token)
        return perf_counter_ns() - started, taken


class Xgrammar:
    def __init__(self, tokens: Tokens, end: int) -> None:
        import xgrammar

        self.matcher = xgrammar.GrammarMatcher
        info = xgrammar.TokenizerInfo([text or b"" for text in tokens], stop_token_ids=[end])
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1)
        self.tensor = xgrammar.allocate_token_bitmask(1, len(tokens))
        self.mask = self.tensor[0].numpy()

    def compile(self, kind: str, source: str) -> Any:
        if kind == "Schema":
            return self.compiler.compile_json_schema(source, strict_mode=False)
        return {
            "Regex": self.compiler.compile_regex,
            "Grammar": self.compiler.compile_lark,
            "StructuralTag": self.compiler.compile_structural_tag,
        }[kind](source)

    def start(self, compiled: Any) -> Any:
        return self.matcher(compiled)

    def step(self, matcher: Any, token: int) -> tuple[int, bool]:
        tensor, started = self.tensor, perf_counter_ns()
        matcher.fill_next_token_bitmask(tensor)
        taken = matcher.accept_token(token)
        return perf_counter_ns() - started, taken


def named(tokens: Tokens) -> list[bytes]:
    return [f"<{token}>".encode() if text is None else text for token, text in enumerate(tokens)]


def run(engine: Any, job: dict[str, Any], end: int) -> dict[str, Any]:
    """Compiles afresh and runs every text once."""
    started = perf_counter_ns()
    compiled = engine.compile(job["kind"], job["source"])
    engine.step(engine.start(compiled), end)
    first, cold_steps, passed = (perf_counter_ns() - started) / 1000, 0, True
    steps: list[float] = []
    # Indexing with NumPy between two steps would push the next step's code out of the processor's caches.
    words = memoryview(engine.mask)
    for tokens, is_valid in job["texts"]:
        sequence, is_allowed = engine.start(compiled), True
        for token in [*tokens, end]:
            time, taken = engine.step(sequence, token)
            steps.append(time / 1000)
            if not (is_allowed := taken and bool(words[token // 32] >> token % 32 & 1)):
                break
        passed &= is_allowed == is_valid
        cold_steps = cold_steps or len(steps)
    return {"passed": passed, "first": first, "steps": steps, "cold_steps": cold_steps}


def main() -> None:
    failed: dict[str, Any] = {"passed": False, "first": None, "steps": [], "cold_steps": 0}
    vocabulary = json.loads(input())
    tokens, started = [None if text is None else bytes(text) for text in vocabulary["bytes"]], perf_counter_ns()
    engine = {"railmask": Railmask, "llguidance": Llguidance, "xgrammar": Xgrammar}[sys.argv[1]](
        tokens, vocabulary["end"]
    )
    print(json.dumps({**failed, "passed": True, "first": (perf_counter_ns() - started) / 1000}), flush=True)
    for line in sys.stdin:
        try:
            result = run(engine, json.loads(line), vocabulary["end"])
        except (ValueError, RuntimeError):
            result = failed
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
