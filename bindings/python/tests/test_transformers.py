"""The real `generate`. Where many steps are needed, a model with one random layer stands in for the trained one."""

import json
import re

import jsonschema
import pytest
import torch
import transformers

import railmask
from railmask import Constraint
from railmask.transformers import LogitsProcessor
from support import Poem, Review, ask


def prompts(tokenizer, *texts):
    chats = [ask(text) for text in texts]
    return tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )


def generate(model, tokenizer, processor, texts, limit, **settings):
    """The host's sequences, and their texts as its tokenizer decodes them."""
    inputs = prompts(tokenizer, *texts)
    output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=limit, **settings)
    return output, tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)


def random_model(tokenizer, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    # Wider than the tokenizer, as many models are.
    config = transformers.LlamaConfig(vocab_size=len(tokenizer) + 40, initializer_range=0.5, **sizes, **ids)
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def tiny(tokenizer):
    return random_model(tokenizer, 0)


def test_a_padded_batch_of_poems_is_valid_under_a_tight_limit_and_says_so(model, tokenizer):
    torch.manual_seed(0)
    processor = LogitsProcessor(tokenizer, Poem, max_new_tokens=46)
    output, texts = generate(
        model, tokenizer, processor, ["A poem.", "Write a poem about the sea."], 46, do_sample=True
    )
    results = processor.results(output)
    assert [result.value for result in results] == [Poem.model_validate_json(text) for text in texts]
    assert all(result.steered for result in results)


def test_a_bound_that_cuts_the_real_model_is_reported(model, tokenizer):
    processor = LogitsProcessor(tokenizer, {"type": "string", "maxLength": 12}, max_new_tokens=40)
    output, _ = generate(model, tokenizer, processor, ["Describe the sea in a sentence."], 40)
    result = processor.result(output)
    assert (result.cuts, result.steered, len(result.value)) == ([railmask.Cut("", "maxLength")], False, 12)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_sample": True, "num_return_sequences": 3, "top_k": 0},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 2, "do_sample": True},
        {"repetition_penalty": 1.5, "pad_token_id": 100},
    ],
    ids=str,
)
def test_each_prompt_keeps_its_own_constraint_in_every_way_of_decoding(tiny, tokenizer, settings):
    schemas = [
        Review.model_json_schema(),
        {"type": "array", "items": {"type": "string"}, "minItems": 2},
        {"enum": [1, 2]},
    ]
    processor = LogitsProcessor(tokenizer, schemas, max_new_tokens=18)
    for questions in [["a", "a", "b c d"], ["e f", "a", "g"]]:
        output, _ = generate(tiny, tokenizer, processor, questions, 18, **settings)
        start = prompts(tokenizer, *questions).input_ids.shape[1]
        for index, (row, result) in enumerate(zip(output.tolist(), processor.results(output), strict=True)):
            text = re.split(r"<\|im_end\|>|<\|endoftext\|>|<repo", tokenizer.decode(row[start:]))[0]
            jsonschema.validate(json.loads(text), schemas[index * 3 // len(output)])
            assert result.text == text


@pytest.mark.parametrize("do_sample", [False, True])
@pytest.mark.parametrize("drafter", ["assistant_model", "prompt_lookup_num_tokens"])
def test_assisted_decoding_is_valid_and_greedy_is_unchanged(tiny, tokenizer, drafter, do_sample):
    schema, question = (
        {"type": "array", "items": {"enum": ["ab", 12]}, "minItems": 4},
        ['["ab", "ab", 12, 12, x] ["ab" 7'],
    )
    settings = {drafter: random_model(tokenizer, 1) if drafter == "assistant_model" else 4, "do_sample": do_sample}
    processor = LogitsProcessor(tokenizer, schema, max_new_tokens=24)
    output, texts = generate(tiny, tokenizer, processor, question, 24, **settings)
    jsonschema.validate(json.loads(texts[0]), schema)
    assert processor.result(output).text == texts[0]
    if not do_sample:
        assert generate(tiny, tokenizer, LogitsProcessor(tokenizer, schema, 24), question, 24)[1] == texts


def test_one_processor_serves_a_whole_conversation(tiny, tokenizer):
    processor, chat = LogitsProcessor(tokenizer, Review, max_new_tokens=20), []
    for _ in range(3):
        chat += ask("Again.")
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
        output = tiny.generate(**inputs, logits_processor=[processor], max_new_tokens=20, return_dict_in_generate=True)
        text = tokenizer.decode(output.sequences[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        assert processor.result(output).value == processor.result(text).value == Review.model_validate_json(text)
        chat += [{"role": "assistant", "content": text}]


@pytest.mark.parametrize("beams", [1, 2])
def test_an_encoder_decoder_model_answers_each_row_under_its_constraint(beams):
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    constraints = [Constraint.choice([" yes", " no"]), Constraint.regex(" [A-Z][a-z]{2,8}")]
    processor = LogitsProcessor(tokenizer, constraints, max_new_tokens=6)
    inputs = tokenizer(["Is water wet?", "Translate to German: house"], padding=True, return_tensors="pt")
    output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=6, num_beams=beams)
    texts = tokenizer.batch_decode(output, skip_special_tokens=True)
    assert texts[0] in ("yes", "no") and re.fullmatch("[A-Z][a-z]{2,8}", texts[1])
    assert [result.text for result in processor.results(output)] == [f" {text}" for text in texts]


def test_a_model_that_forces_its_first_and_last_token_is_valid_between_them(tokenizer):
    torch.manual_seed(0)
    sizes = {
        f"{side}_{name}": 2 for side in ["encoder", "decoder"] for name in ["layers", "attention_heads", "ffn_dim"]
    }
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder_start_token_id": 2}
    model = transformers.BartForConditionalGeneration(
        transformers.BartConfig(vocab_size=len(tokenizer), d_model=8, **sizes, **ids)
    )
    processor = LogitsProcessor(tokenizer, Constraint.regex(r"[a-z ]+\."), max_new_tokens=8)
    forced = {"forced_bos_token_id": 1, "forced_eos_token_id": 2}
    output = model.generate(torch.tensor([[100]]), logits_processor=[processor], max_new_tokens=8, **forced)
    assert output[0, :2].tolist() == [2, 1] and output[0, -1] == 2
    assert re.fullmatch(r"[a-z ]+\.", tokenizer.decode(output[0, 2:-1])) and processor.result(output).steered


def test_a_host_limit_below_the_processors_is_an_error_and_no_value(tiny, tokenizer):
    processor = LogitsProcessor(tokenizer, Poem)
    result = processor.result(generate(tiny, tokenizer, processor, ["a"], 4)[0])
    with pytest.raises(railmask.IncompleteError, match="same token limit"):
        _ = result.value
    with pytest.raises(railmask.BudgetError):
        LogitsProcessor(tokenizer, Poem, max_new_tokens=4)


def test_a_cancel_leaves_generate_at_the_next_step_and_the_processor_usable(tiny, tokenizer):
    processor, steps = LogitsProcessor(tokenizer, Review, max_new_tokens=20), []

    def cancel_at_the_third(input_ids, scores):
        steps.append(None)
        if len(steps) == 3:
            processor.cancel()
        return scores

    with pytest.raises(railmask.Cancelled):
        tiny.generate(**prompts(tokenizer, "a"), logits_processor=[cancel_at_the_third, processor], max_new_tokens=20)
    assert len(steps) == 3
    Review.model_validate_json(generate(tiny, tokenizer, processor, ["a"], 20)[1][0])
