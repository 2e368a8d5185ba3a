import array
import copy
import ctypes
import json
import random

import jsonschema
import numpy
import pytest
import torch

import railmask
from railmask import Constraint, Guide
from support import Review, allowed, mask_of


def test_random_picks_end_validly_within_every_budget(vocabulary, poem_schema):
    with pytest.raises(railmask.BudgetError, match="at least") as raised:
        Guide(vocabulary, poem_schema, budget=3)
    for budget in [*range(raised.value.needed, raised.value.needed + 5), 60, 80]:
        guide, pick = Guide(vocabulary, poem_schema, budget=budget), random.Random(budget).choice
        while not guide.must_end:
            guide.advance(pick(allowed(mask_of(guide, vocabulary))))
        assert guide.token_count <= budget
        jsonschema.validate(json.loads(guide.text), poem_schema)


@pytest.mark.parametrize(
    "make",
    [
        lambda words: numpy.full(words, 7, dtype=numpy.uint32),
        lambda words: numpy.full((3, words + 9), 7, dtype=numpy.int32)[1],
        lambda words: numpy.full((1, words), 7, dtype=numpy.int32),
        lambda words: torch.full((2, words), 7, dtype=torch.int32)[1],
        lambda words: array.array("i", [7] * words),
        lambda words: (ctypes.c_int32 * words)(),
    ],
)
def test_any_writable_int32_buffer_is_filled_in_place(vocabulary, make):
    mask = make(vocabulary.mask_words)
    Guide(vocabulary, Constraint.choice(["a"])).fill_mask(mask)
    assert allowed(mask) == vocabulary.tokenize("a")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda words: numpy.zeros(words, dtype=numpy.int64), "int32"),
        (lambda words: numpy.zeros(words, dtype=numpy.float32), "int32"),
        (lambda words: numpy.zeros(words, dtype=">i4"), "int32"),
        (lambda words: numpy.zeros(2 * words, dtype=numpy.int32)[::2], "contiguous"),
        (lambda words: numpy.frombuffer(bytearray(4 * words + 1), dtype=numpy.int32, offset=1), "contiguous"),
        (lambda words: numpy.frombuffer(bytes(4 * words), dtype=numpy.int32), "read-only"),
        (lambda words: numpy.zeros(words - 1, dtype=numpy.int32), "words"),
        (lambda words: numpy.zeros((2, words), dtype=numpy.int32), "which to fill"),
        (lambda words: numpy.zeros((1, 1, words), dtype=numpy.int32), "dimensions"),
        (lambda words: [0] * words, "list"),
    ],
)
def test_any_other_buffer_is_refused(vocabulary, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Guide(vocabulary, Review).fill_mask(make(vocabulary.mask_words))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_fills_the_rows_that_it_names(vocabulary, threads):
    guides = [Guide(vocabulary, Constraint.choice([letter])) for letter in "abc"]
    masks = numpy.zeros((4, vocabulary.mask_words), dtype=numpy.int32)
    railmask.fill_masks(guides, masks, [3, 0, 1], threads=threads)
    assert list(map(allowed, masks)) == [vocabulary.tokenize(text) for text in ["b", "c", "", "a"]]
    for twice, rows in [(guides, [0, 0, 1]), (guides[:1] * 2, [0, 1])]:
        with pytest.raises(ValueError, match="twice"):
            railmask.fill_masks(twice, masks, rows)
    with pytest.raises(IndexError, match="row 4"):
        guides[0].fill_mask(masks, 4)


def test_a_masked_token_is_refused_with_the_reason_and_nothing_is_taken(vocabulary):
    guide, tokens = Guide(vocabulary, Review), vocabulary.tokenize('{"mood":"bad","stars":7')
    with pytest.raises(railmask.TokenError, match="at most 5|maximum") as raised:
        guide.advance_all(tokens)
    assert (guide.tokens, raised.value.token, raised.value.rejection.path) == ([], tokens[-1], "/stars")
    assert guide.check_draft(tokens) == len(tokens) - 1 and guide.check_draft([-1]) == 0
    guide.advance_all(numpy.array(tokens[:-1]))
    assert guide.why_not(tokens[-1]).location.pointer == "/properties/stars/maximum"
    assert guide.cut_by(tokens[-1]) == railmask.Cut("/stars", "maximum")
    assert guide.position().path == "/stars" and not guide.position().is_complete
    for unknown in [-1, len(vocabulary), 2**40]:
        with pytest.raises(railmask.TokenError):
            guide.advance(unknown)
        assert not guide.try_advance(unknown)
    assert not guide.try_advance(tokens[-1]) and guide.try_advance(*vocabulary.tokenize("5"))


def test_a_copy_goes_on_by_itself_and_a_rollback_goes_back(vocabulary):
    guide = Guide(vocabulary, Review, budget=30)
    guide.advance(torch.tensor(vocabulary.tokenize('{"')[0]))
    assert guide.forced_bytes() == b'mood"'
    fork = copy.deepcopy(guide)
    fork.advance_all([*fork.finishing_tokens(), vocabulary.end_tokens[0]])
    assert (fork.has_ended, fork.budget, guide.text, type(fork)) == (True, 30, b'{"', Guide)
    fork.rollback(fork.token_count - 1)
    assert (mask_of(fork, vocabulary) == mask_of(guide, vocabulary)).all()
    with pytest.raises(ValueError, match="only 1"):
        fork.rollback(2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_masks_apply_to_logits_of_any_width_and_type(dtype):
    mask = numpy.array([[1, -(2**31)], [2, 0]], dtype=numpy.int32)
    for width in [40, 64, 70]:
        expected = [[0, 63][: 1 + (width > 63)], [1]]
        for logits in [torch.ones(2, width, dtype=dtype), numpy.ones((2, width), dtype=numpy.float16)]:
            assert railmask.mask_logits(logits, mask) is logits
            assert [[token for token in range(width) if row[token] != -numpy.inf] for row in logits] == expected


def test_warming_fills_the_caches_and_changes_no_mask(vocabulary):
    compiler, pattern = railmask.Compiler(), r"[a-z]+@[a-z]+\.org"
    warmed, cold = Constraint.regex(pattern, compiler=compiler), Constraint.regex(pattern)
    guides, before = [Guide(vocabulary, warmed), Guide(vocabulary, cold)], compiler.memory_use
    warmed.warm(vocabulary)
    assert compiler.memory_use > before
    for token in vocabulary.tokenize("ada@example.org"):
        assert allowed(mask_of(guides[0], vocabulary)) == allowed(mask_of(guides[1], vocabulary))
        for guide in guides:
            guide.advance(token)
