"""MLX-LM's real loops. Its CPU back end is slow, so the models have one random layer."""

import mlx.core as mx
import mlx_lm
import pytest
from mlx_lm.models import llama
from mlx_lm.sample_utils import make_sampler
from mlx_lm.utils import load_tokenizer

import railmask
from railmask.mlx import LogitsProcessor
from support import Review


@pytest.fixture(scope="module")
def wrapper(model_folder):
    return load_tokenizer(model_folder)


def random_model(seed):
    mx.random.seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = llama.Model(llama.ModelArgs(model_type="llama", vocab_size=49152, rms_norm_eps=1e-5, **sizes))
    model.set_dtype(mx.bfloat16)
    return model


@pytest.mark.parametrize("drafted", [False, True])
def test_outputs_are_valid_within_the_limit_with_and_without_a_draft_model(wrapper, drafted):
    processor = LogitsProcessor(wrapper, Review, max_tokens=18)
    settings = {"draft_model": random_model(1)} if drafted else {}
    for prompt in ["A review:", "Another review:"]:
        settings |= {"logits_processors": [processor], "max_tokens": 18, "sampler": make_sampler(temp=1.0)}
        text = mlx_lm.generate(random_model(0), wrapper, prompt, **settings)
        assert processor.result(text).value == Review.model_validate_json(text)


def test_one_processor_serves_the_interleaved_rows_of_a_batch(wrapper):
    processor, prompts = (
        LogitsProcessor(wrapper, Review, max_tokens=18),
        [wrapper.encode(text) for text in ["a b", "c d e", "a b"]],
    )
    batch = mlx_lm.batch_generate(random_model(0), wrapper, prompts, max_tokens=18, logits_processors=[processor])
    assert [result.value for result in processor.results(batch)] == [
        Review.model_validate_json(text) for text in batch.texts
    ]


def test_nan_blames_the_model(wrapper):
    processors = [lambda _, logits: logits * mx.nan, LogitsProcessor(wrapper, Review)]
    with pytest.raises(railmask.LogitsError, match="NaN"):
        mlx_lm.generate(random_model(0), wrapper, "a", logits_processors=processors)


def test_outlines_takes_it_too(wrapper):
    import outlines

    from railmask.outlines import LogitsProcessor

    model = outlines.from_mlxlm(random_model(0), wrapper)
    processor = LogitsProcessor(model, Review, max_tokens=18)
    Review.model_validate_json(outlines.Generator(model, processor=processor)("A review:", max_tokens=18))
