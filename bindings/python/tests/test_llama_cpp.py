import numpy
import pytest

import railmask
from railmask.llama_cpp import LogitsProcessor
from support import Poem, Review, ask


def test_one_processor_gives_valid_poems_under_a_tight_limit(llm):
    processor = LogitsProcessor(llm, Poem, max_tokens=48)
    for seed in range(2):
        reply = llm.create_chat_completion(
            ask("A poem."), logits_processor=[processor], max_tokens=48, temperature=1, seed=seed
        )
        result = processor.result(reply)
        assert result.value == Poem.model_validate_json(reply["choices"][0]["message"]["content"]) and result.steered


def test_the_least_limit_is_enough_and_a_prompt_may_be_the_last_one_with_its_output(llm):
    with pytest.raises(railmask.BudgetError) as raised:
        LogitsProcessor(llm, Review, max_tokens=1)
    for limit, prompts in [(raised.value.needed, 1), (40, 2)]:
        processor, prompt = LogitsProcessor(llm, Review, max_tokens=limit), "A review: "
        for _ in range(prompts):
            text = "".join(
                chunk["choices"][0]["text"]
                for chunk in llm(prompt, logits_processor=processor, max_tokens=limit, stream=True)
            )
            assert processor.result(text).value == Review.model_validate_json(text)
            prompt += text


def test_the_end_of_the_context_is_a_limit_too(llm):
    processor = LogitsProcessor(llm, Poem)
    reply = llm("sea " * (llm.n_ctx() - 48), logits_processor=[processor], max_tokens=None)
    Poem.model_validate_json(reply["choices"][0]["text"])
    assert processor.result(reply).steered


def test_errors_leave_the_hosts_call_though_it_drops_those_of_its_callbacks(llm):
    processor = LogitsProcessor(llm, Review, max_tokens=20)
    with pytest.raises(railmask.LogitsError, match="NaN.*device"):
        llm("A review: ", logits_processor=[lambda _, scores: scores * numpy.nan, processor], max_tokens=20)
    processor.cancel()
    with pytest.raises(railmask.Cancelled):
        llm("A review: ", logits_processor=[processor], max_tokens=20)
    Review.model_validate_json(llm("A review: ", logits_processor=[processor], max_tokens=20)["choices"][0]["text"])
