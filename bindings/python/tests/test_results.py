import json
import math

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
