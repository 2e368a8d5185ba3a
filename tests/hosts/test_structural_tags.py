"""Railmask and XGrammar on the structural tags that XGrammar builds for each of its model families.

Each takes random walks through its own masks, and the other has to allow them token by token.
"""

import json
import random
import re

import numpy as np
import pytest
import xgrammar
from xgrammar import builtin_structural_tag

import railmask

FAMILIES = sorted(builtin_structural_tag._structural_tag_registry)
FAMILIES_WITH_TOKENS = sorted(builtin_structural_tag._structural_tag_marker_tokens)
WALKS = 8
MAX_TOKENS = 600


def tool(name, properties, optional=()):
    required = [key for key in properties if key not in optional]
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


POINT = tool("", {"x": {"type": "integer", "minimum": 1, "maximum": 50}, "label": {"type": "string"}})
# Only a last key is optional: Railmask lets one that was skipped come later, and XGrammar does not.
TOOLS = [
    tool("get_weather", {"city": {"type": "string"}, "unit": {"enum": ["c", "f"]}}, optional=["unit"]),
    tool("get_time", {}),
    tool(
        "plot",
        {
            "points": {"type": "array", "items": POINT["function"]["parameters"], "maxItems": 2},
            "grid": {"type": "boolean"},
            "title": {"type": ["string", "null"]},
        },
    ),
]
REQUESTS = {
    "auto": {},
    "required": {"tool_choice": "required", "reasoning": "disabled"},
    "one call": {"parallel_tool_calls": False, "reasoning": "auto", "max_whitespace_cnt": 2},
    "forced": {"tool_choice": {"type": "function", "function": {"name": "plot"}}, "reasoning": "disabled"},
    "none": {"tool_choice": "none"},
}
# The words of the styles' delimiters, which are not in a tag's own text.
DELIMITERS = [
    "</parameter>",
    "</arg_value>",
    "<arg_key>",
    "</arg_key>",
    "<arg_value>",
    "</cofl:value>",
    '<|"|>',
    "<|open|>",
    "<|close|>",
    "<|sep|>",
    "]<]minimax[>[",
    "<|close|>argument<|sep|>",
    "｜DSML｜",
    "</｜DSML｜parameter>",
] + ["</｜DSML｜ parameter>"]
MARKER = re.compile(r"<[^<>\s=]+>|\[[A-Z_]+\]|｜DSML｜")
# How a text ends at the byte where it stops being a valid call, though XGrammar allows it.
INVALID = re.compile(
    r"""
    unit.*>(\s+[cf]?\s*|[cf]\s+)\Z  # Whitespace around a raw string, which is then not a value of its enum.
    | "label"\s*:\s*"([^"\\]|\\.)*(parameter>|</arg_value>|argument<\|sep\|>)\Z  # The value's end inside its JSON.
    | key="title"\ type="(i|b|o|a|num|null"<\|sep\|>.*)\Z  # The name of another type than the value has.
    """,
    re.DOTALL | re.VERBOSE,
)


def fixed_texts(value):
    """The strings of a tag that the output may have to write."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from fixed_texts(item)
    elif isinstance(value, dict):
        yield from fixed_texts([item for key, item in value.items() if key not in ("type", "style", "json_schema")])


class Engines:
    """Both engines for one tag, with a vocabulary of characters, markers, and whole texts that span several."""

    def __init__(self, tag):
        self.tag = tag.model_dump_json()
        texts = {*fixed_texts(json.loads(self.tag)), *DELIMITERS} - {""}
        self.markers = {marker for text in texts for marker in MARKER.findall(text)}
        characters = {*map(chr, range(32, 127)), *"\n\té", *"".join(texts)}
        self.texts = [*sorted(characters | texts | self.markers | {'"}', '",', "}]", "\n<", ">\n"}), "<eos>"]
        self.end = len(self.texts) - 1
        info = xgrammar.TokenizerInfo([text.encode() for text in self.texts], stop_token_ids=[self.end])
        self.grammar = xgrammar.GrammarCompiler(info, max_threads=1).compile_structural_tag(self.tag)
        self.mask = xgrammar.allocate_token_bitmask(1, len(self.texts))
        # Walks prefer long tokens, and what closes something.
        self.weights = [0.2 if it.isspace() else 1 if len(it) == 1 and it not in '"}]<' else 12 for it in self.texts]

    def guide(self, special=(), budget=None, **style):
        special = [token for token, text in enumerate(self.texts) if text in special]
        tokens = [text.encode() for text in self.texts]
        vocabulary = railmask.Vocabulary(tokens, end_tokens=[self.end], special_tokens=special)
        return railmask.Guide(vocabulary, railmask.Constraint.structural_tag(self.tag, **style), budget)

    def draw(self, rng):
        """A random token of the mask."""
        bits = np.unpackbits(self.mask.numpy().view(np.uint8), bitorder="little")[: len(self.texts)]
        return rng.choices(range(len(self.texts)), cum_weights=np.cumsum(bits * self.weights))[0]

    def spell(self, tokens):
        return "".join(self.texts[token] for token in tokens)


def cases():
    for family in FAMILIES:
        for name, request in REQUESTS.items():
            yield pytest.param(family, request, id=f"{family}-{name}")
            if family in FAMILIES_WITH_TOKENS:
                yield pytest.param(family, request | {"token_markers": True}, id=f"{family}-{name}-tokens")


@pytest.mark.parametrize(("family", "options"), list(cases()))
def test_xgrammar_allows_what_railmask_writes(family, options):
    engines = Engines(xgrammar.get_model_structural_tag(family, TOOLS, **options))
    for seed in range(WALKS):
        guide = engines.guide(special=engines.markers if seed % 2 else (), budget=MAX_TOKENS)
        matcher, rng = xgrammar.GrammarMatcher(engines.grammar), random.Random(seed)
        while not guide.has_ended:
            guide.fill_mask(engines.mask.numpy()[0])
            token = engines.draw(rng)
            assert matcher.accept_token(token), f"{engines.texts[token]!r} after {engines.spell(guide.tokens)!r}"
            guide.advance(token)


@pytest.mark.parametrize(("family", "options"), list(cases()))
def test_railmask_allows_what_xgrammar_writes_where_that_is_valid(family, options):
    engines, finished = Engines(xgrammar.get_model_structural_tag(family, TOOLS, **options)), 0
    for seed in range(WALKS):
        matcher, guide, rng = xgrammar.GrammarMatcher(engines.grammar), engines.guide(exact=True), random.Random(seed)
        for _ in range(MAX_TOKENS):
            matcher.fill_next_token_bitmask(engines.mask)
            token = engines.draw(rng)
            if guide.try_advance(token):
                assert matcher.accept_token(token)
            else:
                # The walk goes on with another token.
                text, why = engines.spell(guide.tokens), guide.why_not(token)
                refused = (text + engines.texts[token]).encode()[: why.offset + 1].decode(errors="ignore")
                # XGrammar lets a token begin in a fixed text and end as one of `any_tokens`.
                is_split = "token_markers" in options and text.endswith("</think>\n") and refused[len(text)] == "\n"
                assert is_split or INVALID.search(refused), f"{engines.texts[token]!r} after {text!r}: {why}"
            if guide.has_ended:
                finished += 1
                break
    assert finished >= WALKS // 4
