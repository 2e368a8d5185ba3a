import itertools
import json
import math
import re

import numpy
import pytest
import torch

import railmask
from railmask import Constraint
from railmask.llama_cpp import LogitsProcessor
from support import Review


def test_a_trace_has_the_models_own_odds_and_the_playground_takes_it(model, tokenizer, runner, tmp_path):
    from railmask.transformers import LogitsProcessor

    processor, inputs = LogitsProcessor(tokenizer, Review, 20, trace=True), tokenizer("A review: ", return_tensors="pt")
    settings = {"max_new_tokens": 20, "return_dict_in_generate": True, "output_logits": True}
    output = model.generate(**inputs, logits_processor=[processor], **settings)
    processor.result(output).save_trace(tmp_path / "review.trace.json")

    trace = json.loads((tmp_path / "review.trace.json").read_text())
    assert (trace["header"]["prompt"], trace["end"]["reason"]) == ("A review: ", "stop")
    for step, logits in zip(trace["steps"], output.logits, strict=True):
        assert math.isclose(step["odds"]["logprob"], torch.log_softmax(logits[0], 0)[step["token"]["id"]], abs_tol=1e-3)
    runner("export-site", tmp_path / "site", "--trace", tmp_path / "review.trace.json")
    assert any("review" in path.name for path in (tmp_path / "site").rglob("*.json"))


def test_confidence_is_the_product_over_the_tokens_of_each_value(model, tokenizer):
    from railmask.transformers import LogitsProcessor

    processor = LogitsProcessor(tokenizer, Review, 20, confidence=True)
    settings = {"max_new_tokens": 20, "return_dict_in_generate": True, "output_logits": True, "output_scores": True}
    output = model.generate(**tokenizer("A review: ", return_tensors="pt"), logits_processor=[processor], **settings)
    result = processor.result(output)
    assert list(result.confidence) == ["", "/mood", "/stars"]

    def figures(steps):
        shares = [(output.logits[step][0].softmax(0), output.scores[step][0].isfinite(), step) for step in steps]
        probability = math.prod(float(share[result.tokens[step]]) for share, _, step in shares)
        removed = 1 - math.prod(float(share[allowed].sum()) for share, allowed, _ in shares)
        return pytest.approx({"probability": probability, "removed": removed}, rel=1e-2)

    pieces = [tokenizer.decode(token) for token in result.tokens if token != tokenizer.eos_token_id]
    assert result.confidence[""] == figures(range(len(pieces)))
    start, end = re.search(r'(?<="mood":)\s*"\w+"', result.text).span()
    edges = list(itertools.accumulate(map(len, pieces), initial=0))
    steps = [step for step in range(len(pieces)) if edges[step] < end and edges[step + 1] > start]
    assert result.confidence["/mood"] == figures(steps)


def test_confidence_is_there_only_where_it_was_measured(llm):
    for confidence in [False, True]:
        processor = LogitsProcessor(llm, Constraint.choice(["yes", "no"]), max_tokens=5, confidence=confidence)
        result = processor.result(llm("Is ice cold?", logits_processor=[processor], max_tokens=5))
        assert (result.confidence and list(result.confidence)) == ([""] if confidence else None)


def test_a_notebook_shows_the_output_as_text_and_no_odds_that_were_not_measured(llm):
    for trace in [False, True]:
        processor = LogitsProcessor(llm, Constraint.choice(['<img src="x">é']), max_tokens=20, trace=trace)
        html = processor.result(llm("Go", logits_processor=[processor], max_tokens=20))._repr_html_()
        assert "<img" not in html and "&lt;" in html and "é" in html and ("probability" in html) == trace


def test_text_that_it_did_not_constrain_has_no_result(llm):
    processor = LogitsProcessor(llm, Review)
    processor(numpy.array([1]), numpy.zeros(llm.n_vocab(), dtype=numpy.float32))
    with pytest.raises(ValueError, match="not an output"):
        processor.result('{"mood": "good", "stars": 5}')
    with pytest.raises(railmask.VocabularyError, match="model's own tokenizer"):
        processor(numpy.array([1]), numpy.zeros(1000, dtype=numpy.float32))
