"""Railmask beside llguidance, XGrammar, Lark and Python's `re`: each gives its verdict on every short text."""

import itertools
import random
import re
from importlib.metadata import version

import lark
import llguidance
import pytest
import xgrammar
from xgrammar.testing import _get_matcher_from_grammar

import railmask

SEEDS = range(100)


def texts(letters, length):
    return ["".join(text) for count in range(length + 1) for text in itertools.product(letters, repeat=count)]


def disagreements(constraint, peer, samples):
    return [(text, ours) for text in samples if (ours := constraint.matches(text)) != peer(text)][:5]


def compiled(kind, source):
    """The constraint, or None if it is refused as one that no text matches."""
    try:
        return kind(source)
    except railmask.ConstraintError as error:
        if error.kind != "unsatisfiable":
            raise
        return None


def agree(kind, source, peer, samples):
    constraint = compiled(kind, source)
    if constraint is None:
        assert [text for text in samples if peer(text)] == [], source
    else:
        assert disagreements(constraint, peer, samples) == [], source


class Bytes:
    tokens = (*(bytes([byte]) for byte in range(256)), b"<end>")
    eos_token_id = 256
    bos_token_id = None
    special_token_ids = (256,)

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


TOKENIZER = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))


def by_llguidance(source):
    start = llguidance.LLMatcher(TOKENIZER, llguidance.LLMatcher.grammar_from_lark(source), log_level=0)
    assert not start.is_error(), start.get_error()

    def matches(text):
        matcher = start.deep_copy()
        is_viable = all(matcher.compute_logit_bias()[byte] and matcher.consume_token(byte) for byte in text.encode())
        return is_viable and matcher.is_accepting()

    return matches


def by_xgrammar(grammar):
    matcher = _get_matcher_from_grammar(grammar)

    def matches(text):
        matcher.reset()
        return matcher.accept_string(text) and matcher.is_terminated()

    return matches


def by_lark(source):
    parser = lark.Lark(source)

    def matches(text):
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    return matches


def terminal(dice, depth):
    if depth == 0:
        return dice.choice(['"a"', '"ab"', "/[ab]+/", "/b*c/", "/[abc]{2,3}/", '%regex {"substring_chars": "abcab"}'])
    left, right = terminal(dice, depth - 1), terminal(dice, dice.randrange(depth))
    forms = [f"({left} & {right})", f"(/[abc]*/ & ~{left})", f"({left} | {right})", f"({left} {right})", f"({left}+)"]
    return dice.choice(forms)


@pytest.mark.parametrize("seed", SEEDS)
def test_operators_on_terminals_match_what_they_do_in_llguidance(seed):
    source = f'start: "<" T ">"\nT: {terminal(random.Random(seed), 3)}'
    agree(railmask.Constraint.grammar, source, by_llguidance(source), [f"<{text}>" for text in texts("abc", 5)])


@pytest.mark.parametrize("seed", SEEDS)
def test_lazy_rules_match_what_they_do_in_llguidance(seed):
    dice = random.Random(seed)
    attribute = dice.choice(["lazy", 'suffix="c"', 'suffix="ab"', "suffix=/[bc]c/", 'stop="c"', "capture, suffix=END"])
    # Where a stop is the only way on, llguidance takes it back out of the output.
    other = "/[ab]+/" if "stop" in attribute else terminal(dice, 2)
    body = dice.choice(["/[abc]*/", "/[ab]*/", "/a?[bc]+/", other]) + ' "a"' * (attribute == "lazy")
    source = f'start: "<" field ">"\nfield[{attribute}]: {body}\nEND: "aa" | "cb"'
    agree(railmask.Constraint.grammar, source, by_llguidance(source), [f"<{text}>" for text in texts("abc", 5)])


CALLS = '\nTEXT: /[ab<]*/\ntail: TEXT\nhead[lazy]: TEXT "<a"\nother[suffix="<b"]: TEXT'
LLGUIDANCE = {
    'start: (head "1" | other "11")* tail' + CALLS: "ab<1",
    'start: (head "1")+ tail' + CALLS: "ab<1",
    'start: "1" head "1" | "1" tail' + CALLS: "ab<1",
    'start: a "!" "1"\na[stop="!"]: /[ab]*/': "ab!1",
    'start: a "1"\na[stop=""]: /[ab]*/': "ab!1",
    'start: %regex {"substring_words": "a ab. b"} "1"': "ab .1",
    'start: "1" %regex {"substring_chunks": ["ab", "a", "ba"]} "1"': "ab1",
    '%llguidance {"ignore_once": true}\nstart: "a" "1"* "!"\n%ignore / {1,2}/': "a1! ",
    '%llguidance {"allow_initial_skip": true}\nstart: "a" "!"\n%ignore " "': "a! ",
    'start: "1" %lark {\nstart: "a" "!"\n%ignore " "\n} "1"': "a!1",
    'start: p::0\np::_: "" %if is_ones([0:2]) | "a" p::set_bit(0) %if bit_clear(0) | "b" p::set_bit(1)': "ab",
    'start: p::0\np::_: "" %if ge(_, 2) | "a" p::incr(_) %if lt(_, 3) | "b" p::decr(_) %if gt(_, 0)': "ab",
}


@pytest.mark.parametrize("source", LLGUIDANCE)
def test_a_grammar_matches_what_it_does_in_llguidance(source):
    if "ignore_once" in source and version("llguidance").startswith("1.7."):
        pytest.skip("this llguidance does not have the option")
    # Lark allows ignored text after the last terminal, and so does Railmask. llguidance stops there.
    samples = [text for text in texts(LLGUIDANCE[source], 6) if not text.endswith(" ")]
    peer = by_llguidance(source)
    assert any(map(peer, samples))
    agree(railmask.Constraint.grammar, source, peer, samples)


XGRAMMAR = {
    'root ::= a.b "," c\na.b ::= c (=",")\nc ::= [ab]+ ("" | "!")': "ab,!",
    'root ::= a [ab]+\na[lazy, capture="a"] ::= [ab!]* "!"': "ab!",
    'root ::= a "!"\na[max_chars=2] ::= [^!]*': "aé!",
    'root ::= [^] "\\e"? Regex("\\\\w.?") Regex(".", flags="i")?': "aé\n\x1b",
    'root ::= Substring("ab", "a", "ba") "!"': "ab!",
    'root ::= TagDispatch(("<a", n), ("bb", n))\nn ::= "1"': "ab<1",
    'root ::= TagDispatch(("<a", n), loop_after_dispatch=false, excludes=("bb",)) "bb"\nn ::= "1"': "ab<1",
}


@pytest.mark.parametrize("source", XGRAMMAR)
@pytest.mark.parametrize("is_printed", [False, True])
def test_a_grammar_matches_what_it_does_in_xgrammar(source, is_printed):
    grammar = xgrammar.Grammar.from_ebnf(source)
    peer, samples = by_xgrammar(grammar), texts(XGRAMMAR[source], 6)
    assert any(map(peer, samples))
    agree(railmask.Constraint.grammar, str(grammar) if is_printed else source, peer, samples)


def test_the_grammars_that_xgrammar_prints_with_their_hints_are_read():
    schema = {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 1}]}}
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))
    for grammar in (compiler.compile_json_schema(schema).grammar, compiler.compile_builtin_json_grammar().grammar):
        assert "(=" in str(grammar)
        agree(railmask.Constraint.grammar, str(grammar), by_xgrammar(grammar), texts('[]",10 ', 5))


def regex(dice, depth):
    if depth == 0:
        return dice.choice(["a", "b", "c", "[ab]", "[^a;]", "{", "}"])
    left, right = regex(dice, depth - 1), regex(dice, dice.randrange(depth))
    look = dice.choice([f"(?={right})", f"(?!{right})", "(?<=a)", "(?<!b)", "(?<![bc]a)", r"\b"])
    repeat = dice.choice(["*", "+", "?", "{,2}", "*?", "+?", "??"])
    return dice.choice([left + right, f"(?:{left}|{right})", f"(?:{left}[abc]){repeat}", look + left, left + look])


def with_reference(dice):
    group = dice.choice(["[ab]", "a|bc", "a?", "[ab]{1,2}", "c|ca"])
    return f"{regex(dice, 1)}({group}){regex(dice, 2)}" + dice.choice([r"\1", r"\1*", r"(?!\1).", r"(?:c|\1)\1"])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_regex_matches_what_it_does_in_python(seed):
    dice = random.Random(seed)
    for source in (regex(dice, 4), with_reference(dice)):
        agree(railmask.Constraint.regex, source, lambda text: bool(re.fullmatch(source, text)), texts("abc{}", 5))  # noqa: B023


@pytest.mark.parametrize("seed", SEEDS)
def test_lookaround_in_a_terminal_matches_what_it_does_in_lark(seed):
    dice = random.Random(seed)
    for body in (f"{regex(dice, 3)}[abc;]*?{regex(dice, 1)}(?<!c);", f"{with_reference(dice)};"):
        source = f'start: "<" /{body}/ ">"'
        agree(railmask.Constraint.grammar, source, by_lark(source), [f"<{text};>" for text in texts("abc;", 4)])
