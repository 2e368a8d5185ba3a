import enum
import pickle
import threading
from dataclasses import dataclass

import pytest

import railmask
from railmask import Constraint
from support import Review

TAG = {"structures": [{"begin": "<n>", "schema": {"type": "integer"}, "end": "</n>"}], "triggers": ["<n>"]}


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("constraint", "text", "value", "invalid"),
    [
        (lambda: Constraint.json_schema(Review), '{"mood":"bad","stars":2}', Review(mood="bad", stars=2), "{}"),
        (lambda: Constraint.json_schema(list[Point]), '[{"x":1}]', [Point(1)], '[{"x":"1"}]'),
        (lambda: Constraint.json_schema(Colour | None), '"red"', Colour.RED, '"blue"'),
        (lambda: Constraint.json_schema(str), '"é"', "é", "é"),
        (lambda: Constraint.json_schema({"const": 10**30}), str(10**30), 10**30, str(10**30 + 1)),
        (lambda: Constraint.json_schema('\ufeff{"type": "null"}'), "null", None, "0"),
        (lambda: Constraint.json_schema({"$ref": "a:b"}, documents={"a:b": {"enum": [1]}}), "1", 1, "2"),
        (Constraint.json_object, '{"a":[]}', {"a": []}, "[]"),
        (lambda: Constraint.regex(r"\d+"), "12", "12", "1a"),
        (lambda: Constraint.grammar('root ::= "a"+'), "aa", "aa", "b"),
        (lambda: Constraint.grammar('start: "a"+'), "aa", "aa", "b"),
        (lambda: Constraint.structural_tag(TAG), "So <n>4</n>.", "So <n>4</n>.", "So <n>four</n>."),
        (lambda: Constraint.choice(["a.", "b"]), "a.", "a.", "ab"),
        (
            lambda: Constraint.sequence(Constraint.text(":"), Constraint.literal("a").repeat(1, 2)),
            "x:a",
            "x:a",
            "x:aaa",
        ),
        (lambda: Constraint.any_of(Constraint.marker("<a>"), Constraint.regex("b")), "<a>", "<a>", "a"),
        (lambda: Constraint.json_schema(int).after_thinking(), "<think>7</think>\n3", 3, "<think>7"),
    ],
)
def test_each_kind_checks_and_parses_its_texts(constraint, text, value, invalid):
    constraint = constraint()
    assert constraint.matches(text) and constraint.parse(text) == value
    assert not constraint.matches(invalid) and constraint.why_not(invalid) and constraint.why_not(text) is None


def test_a_pickled_constraint_keeps_its_style_and_its_type():
    copy = pickle.loads(pickle.dumps(Constraint.json_schema(Review, whitespace="compact")))
    assert copy.parse('{"mood":"bad","stars":2}') == Review(mood="bad", stars=2)
    assert not copy.matches('{"mood": "bad","stars":2}')


def test_exact_widens_the_options_that_are_not_given():
    swapped = '{"stars":2,"mood":"bad"}'
    assert Constraint.json_schema(Review).why_not(swapped).style_option == "key_order"
    assert Constraint.json_schema(Review, exact=True).matches(swapped)
    assert not Constraint.json_schema(Review, exact=True, key_order="declared").matches(swapped)


def test_a_refusal_has_its_place_and_the_way_out_and_survives_pickling():
    with pytest.raises(railmask.ConstraintError, match="/properties/code/pattern.*help:") as raised:
        Constraint.json_schema({"properties": {"code": {"type": "string", "pattern": r"^(.+)\1$"}}})
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.kind, error.location.pointer) == ("unenforceable", "/properties/code/pattern")
    assert error.help and isinstance(error, ValueError)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: Constraint.json_schema({"maximum": float("nan")}),
            railmask.ConstraintError,
            "cannot be written as JSON",
        ),
        (lambda: Constraint.json_schema({"enum": {1}}), railmask.ConstraintError, "a set"),
        (lambda: Constraint.json_schema({"$ref": "a:b"}), railmask.ConstraintError, "a:b"),
        (lambda: Constraint.regex("a", key_order="sorted"), ValueError, "sorted.*declared"),
        (lambda: Constraint.regex("a", exat=True), TypeError, "exat"),
        (lambda: Constraint.choice("yes"), TypeError, "not one string"),
        (lambda: Constraint.choice([1]), TypeError, "must be a string"),
        (lambda: Constraint.choice([]), railmask.ConstraintError, "nothing to choose"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_likely_mistake_is_a_warning_that_points_at_the_caller():
    with pytest.warns(railmask.ConstraintWarning, match="maxLength") as warned:
        Constraint.json_schema({"type": "string", "maxLenght": 3})
    assert (warned[0].filename, warned[0].message.location.pointer) == (__file__, "/maxLenght")
    Constraint.json_schema({"type": "string", "maxLenght": 3}, warn=False)


def test_the_description_has_each_field_and_its_meaning():
    description = Constraint.json_schema(Review).describe()
    assert "How the writer felt" in description and "stars" in description and "properties" not in description


def test_a_compiler_keeps_to_its_memory_limit():
    compiler = railmask.Compiler(memory_limit=1 << 20)
    with pytest.raises(railmask.ConstraintError) as raised:
        Constraint.regex("[ab]*a[ab]{14}", compiler=compiler)
    assert raised.value.kind == "too_large"
    Constraint.regex("a", compiler=compiler)
    assert 0 < compiler.memory_use <= 1 << 20


def test_other_threads_run_during_a_compile():
    seen, compiler = set(), railmask.Compiler()
    thread = threading.Thread(target=lambda: Constraint.regex("[ab]*a[ab]{14}", compiler=compiler))
    thread.start()
    while thread.is_alive():
        seen.add(compiler.memory_use)
    # Had the compile held the GIL, only the use before it and the use after it could have been read.
    assert len(seen) > 3
