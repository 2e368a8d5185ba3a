import outlines

from railmask.outlines import LogitsProcessor
from support import Review


def test_a_generator_over_transformers_gives_a_valid_batch(model, tokenizer):
    wrapped = outlines.from_transformers(model, tokenizer)
    processor = LogitsProcessor(wrapped, Review, max_tokens=16)
    texts = outlines.Generator(wrapped, processor=processor).batch(
        ["I loved it.", "It was a waste."], max_new_tokens=16
    )
    assert [result.value for result in processor.results(texts)] == [Review.model_validate_json(text) for text in texts]


def test_a_generator_over_llama_cpp_can_be_called_again(llm):
    wrapped = outlines.from_llamacpp(llm)
    processor = LogitsProcessor(wrapped, Review, max_tokens=16)
    generator = outlines.Generator(wrapped, processor=processor)
    for prompt in ["I loved it.", "It was a waste."]:
        text = generator(prompt, max_tokens=16)
        assert processor.result(text).value == Review.model_validate_json(text)
