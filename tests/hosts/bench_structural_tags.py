"""Railmask beside XGrammar on the structural tag for 128 tools, with Llama 3's tokens and on one thread each.

The tools are function schemas from MaskBench, and the calls its valid instances. Every time includes a call from Python.
"""

import gzip
import json
import os
import statistics
import time
from pathlib import Path

import numpy as np
import xgrammar

import railmask

DATA = Path(os.environ.get("RAILMASK_DATA", Path(__file__).parents[3] / "shared"))
TOOLS, ROUNDS, ROWS = 128, 5, 64
PROSE = "Let me look that up for you, and then compare what the two sources say about it.\n"
CALLS = {
    "qwen_3": lambda name, arguments: (
        f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
    ),
    "qwen_3_5": lambda name, arguments: (
        f"<tool_call>\n<function={name}>\n"
        + "".join(
            f"<parameter={key}>\n{value if isinstance(value, str) else json.dumps(value)}\n</parameter>\n"
            for key, value in arguments.items()
        )
        + "</function>\n</tool_call>"
    ),
}


def read_tools():
    """Each tool, with the arguments of one call."""
    with gzip.open(DATA / "cases/maskbench.jsonl.gz", "rt") as lines:
        cases = [case for case in map(json.loads, lines) if case["id"].startswith("Glaiveai2K") and case["accept"]]
    functions = ({"name": case["id"].split("---")[1], "parameters": case["schema"]} for case in cases)
    return [({"type": "function", "function": it}, json.loads(case["accept"][0])) for it, case in zip(functions, cases)]


def micros(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return (time.perf_counter() - start) * 1e6, result


class Railmask:
    def __init__(self, vocabulary):
        self.vocabulary, self.compiler = vocabulary, railmask.Compiler()
        self.mask = np.zeros(vocabulary.mask_words, np.int32)

    def start(self, tag):
        constraint = railmask.Constraint.structural_tag(tag, compiler=self.compiler, warn=False, key_order="any")
        guide = railmask.Guide(self.vocabulary, constraint)
        guide.fill_mask(self.mask)
        return guide

    def step(self, guide, token):
        guide.fill_mask(self.mask)
        return guide.try_advance(token)


class XGrammar:
    def __init__(self, vocabulary):
        tokens = [vocabulary.token_bytes(token) for token in range(len(vocabulary))]
        info = xgrammar.TokenizerInfo(tokens, stop_token_ids=vocabulary.end_tokens)
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1)
        self.mask = xgrammar.allocate_token_bitmask(1, len(tokens))

    def start(self, tag):
        matcher = xgrammar.GrammarMatcher(self.compiler.compile_structural_tag(tag))
        matcher.fill_next_token_bitmask(self.mask)
        return matcher

    def step(self, matcher, token):
        matcher.fill_next_token_bitmask(self.mask)
        return matcher.accept_token(token)


def measure(engine, vocabulary, family, tools):
    """Microseconds: the first mask with new tools and with one changed, and a step in text and in a call."""

    def tag(some):
        return xgrammar.get_model_structural_tag(family, [it[0] for it in some], reasoning=False).model_dump_json()

    engine.start(tag(tools[-4:]))
    new, changed, in_text, in_call = [], [], [], []
    for start in range(0, ROUNDS * (TOOLS + 1), TOOLS + 1):
        some = tools[start : start + TOOLS]
        new.append(micros(engine.start, tag(some))[0])
        text = tag([*some[1:], tools[start + TOOLS]])
        changed.append(micros(engine.start, text)[0])
        for tool, arguments in some[1:9]:
            state = engine.start(text)
            in_text += [micros(engine.step, state, token)[0] for token in vocabulary.tokenize(PROSE)]
            for token in vocabulary.tokenize(CALLS[family](tool["function"]["name"], arguments)):
                taken, is_allowed = micros(engine.step, state, token)
                in_call.append(taken)
                if not is_allowed:
                    break
    return [*map(statistics.median, (new, changed, in_text, in_call)), statistics.mean(in_call)]


def mask_copies_in_text(vocabulary, tools):
    """The time of a mask in free text, in copies of a mask. A batch keeps Python's share small."""
    tag = xgrammar.get_model_structural_tag("qwen_3", [it[0] for it in tools[:TOOLS]], reasoning=False)
    guide = Railmask(vocabulary).start(tag.model_dump_json())
    guide.advance_all(vocabulary.tokenize(PROSE))
    guides, masks = [guide.copy() for _ in range(ROWS)], np.zeros((ROWS, vocabulary.mask_words), np.int32)
    row = np.ones(vocabulary.mask_words, np.int32)
    fill = min(micros(railmask.fill_masks, guides, masks)[0] for _ in range(200))
    return fill / min(micros(np.copyto, masks, row)[0] for _ in range(200))


def main():
    vocabulary, tools = railmask.Vocabulary.from_file(DATA / "vocab/llama3.tokenizer.json"), read_tools()
    vocabulary.prepare()
    print("| family | engine | first mask, new tools | one tool changed | step in text | in a call | in a call, mean |")
    print("|---|---|---|---|---|---|---|")
    for family in CALLS:
        for engine in (Railmask, XGrammar):
            times = measure(engine(vocabulary), vocabulary, family, tools)
            print(f"| {family} | {engine.__name__} | " + " | ".join(f"{it:,.1f} µs" for it in times) + " |", flush=True)
    print(f"\nA mask in free text takes as long as {mask_copies_in_text(vocabulary, tools):.1f} copies of a mask.")


if __name__ == "__main__":
    main()
