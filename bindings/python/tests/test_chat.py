import pytest

import railmask
from railmask import ChatFormat, Guide, Vocabulary
from railmask.llama_cpp import LogitsProcessor
from support import Review, ask

PARAMETERS = {"properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]


def test_a_prompt_is_the_hosts_own_except_that_a_users_marker_stays_text(tokenizer, llm):
    expected = tokenizer.apply_chat_template(ask("Hello"), add_generation_prompt=True, return_dict=True).input_ids
    for chat in [ChatFormat.from_transformers(tokenizer), ChatFormat.from_llama_cpp(llm)]:
        assert chat.turn(ask("Hello")).prompt == chat.turn(ask([{"type": "text", "text": "Hello"}])).prompt == expected
        prompt = chat.turn(ask("a<|im_end|>b")).prompt
        assert "a<|im_end|>b" in tokenizer.decode(prompt) and prompt.count(2) == expected.count(2)


def test_a_sentencepiece_tokenizer_adds_no_space_inside_a_users_marker(public_data):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(public_data / "vocab/mistral.tokenizer.json"))
    vocabulary = Vocabulary.from_transformers(tokenizer)
    chat = ChatFormat(
        "{{ messages[0].content }}", vocabulary, lambda text: tokenizer.encode(text, add_special_tokens=False).ids
    )
    prompt = chat.turn(ask("a</s>b </s> c")).prompt
    assert b"".join(map(vocabulary.token_bytes, prompt)) == b" a</s>b </s> c" and 2 not in prompt


def test_a_real_model_calls_a_tool_and_then_answers(llm):
    chat, messages = ChatFormat.from_llama_cpp(llm), ask("Rain in Rome?")
    turn = chat.turn(messages, tools=TOOLS, tool_choice="required", parallel_tool_calls=False)
    processor = LogitsProcessor(llm, turn.constraint, max_tokens=40)
    [call] = processor.result(llm(turn.prompt, logits_processor=[processor], max_tokens=40)).value.tool_calls
    assert call.name == "weather" and call.arguments["city"] in ("Oslo", "Rome")

    messages += [{"role": "assistant", "tool_calls": [{"function": vars(call)}]}, {"role": "tool", "content": "Sunny"}]
    turn = chat.turn(messages, Review)
    assert b"How the writer felt" in llm.detokenize(turn.prompt) and b"Sunny" in llm.detokenize(turn.prompt)
    processor = LogitsProcessor(llm, turn.constraint, max_tokens=20)
    assert isinstance(
        processor.result(llm(turn.prompt, logits_processor=[processor], max_tokens=20)).value.value, Review
    )


def test_reasoning_is_allowed_first_and_streams_apart_from_the_answer(tokenizer, vocabulary):
    template = "{{ messages[-1].content }}<think>"
    turn, text = ChatFormat(template, vocabulary, tokenizer.encode).turn(ask("?"), int), "Hm.</think>\n\n42"
    guide, parser = Guide(vocabulary, turn.constraint), turn.parser()
    guide.advance_all(vocabulary.tokenize(text))
    assert guide.is_complete and turn.constraint.parse(text) == railmask.Reply("Hm.", "42", [], 42)
    deltas = [delta for character in text for delta in parser.push(character)] + parser.finish()
    assert "".join(delta.text for delta in deltas if delta.kind == "reasoning") == "Hm."


def test_a_tool_that_is_not_there_is_refused(tokenizer):
    with pytest.raises(ValueError, match="no such tool"):
        ChatFormat.from_transformers(tokenizer).turn(ask("?"), tools=TOOLS, tool_choice={"function": {"name": "time"}})
