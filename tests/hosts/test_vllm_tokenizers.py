"""Tokenizers that are not built on the `tokenizers` library, and the Lark grammars of Mistral's tool calls."""

import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import mistral_common
import numpy as np
import pytest
import tiktoken
import torch
from cases import CITY, valid
from mistral_common.tokens.tokenizers.base import SpecialTokens
from model import NUM_TOKENS
from transformers import AutoTokenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser.mistral import MistralParser
from vllm.tokenizers.mistral import MistralTokenizer
from vllm.v1.structured_output.backend_types import StructuredOutputOptions

import railmask.vllm
from railmask._serving import read_vocabulary
from railmask.vllm.backend import Backend

DATA = Path(mistral_common.__file__).parent / "data"
TEXT = 'Zürich, 東京 🦀\n\t{"a": [1.5]}'


@pytest.fixture(scope="module")
def tekken(tmp_path_factory):
    """The package's own Tekken vocabulary, with the special tokens of the versions that have grammars."""
    folder, data = tmp_path_factory.mktemp("tekken"), json.loads((DATA / "tekken_240718.json").read_text())
    data["config"]["version"] = "v13"
    names = dict.fromkeys(["<unk>", "<s>", "</s>", *(token.value for token in SpecialTokens)])
    data["special_tokens"] = [{"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)]
    (folder / "tekken.json").write_text(json.dumps(data))
    return MistralTokenizer.from_pretrained(folder)


def spelling(tokenizer):
    vocabulary = read_vocabulary(tokenizer, len(tokenizer))
    assert vocabulary.special_token("[INST]") == tokenizer.convert_tokens_to_ids("[INST]")
    assert vocabulary.end_tokens == [tokenizer.eos_token_id]
    return b"".join(map(vocabulary.token_bytes, tokenizer.encode(TEXT, add_special_tokens=False))).decode()


def test_tekken(tekken):
    assert spelling(tekken) == spelling(tekken.transformers_tokenizer) == TEXT


def test_sentencepiece(tmp_path):
    shutil.copy(DATA / "mistral_instruct_tokenizer_240323.model.v3", tmp_path / "tokenizer.model.v3")
    assert spelling(MistralTokenizer.from_pretrained(tmp_path)) == " " + TEXT


def test_a_class_around_a_tiktoken_encoding():
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"ab": 256}
    encoding = tiktoken.Encoding("small", pat_str=".+", mergeable_ranks=ranks, special_tokens={"[EOS]": 257})
    vocabulary = read_vocabulary(SimpleNamespace(model=encoding, eos_token_id=257), 300)
    assert (vocabulary.token_bytes(256), vocabulary.end_tokens) == (b"ab", [257])


def test_tokens_that_have_no_logits_are_left_out(model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(["<image>"])
    assert len(read_vocabulary(tokenizer, NUM_TOKENS)) == NUM_TOKENS == len(tokenizer) - 1


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("choice", ["auto", "required", {"type": "function", "function": {"name": "rank"}}])
def test_mistrals_tool_calls(tekken, choice, strict):
    tool = {"type": "function", "function": {"name": "rank", "parameters": CITY, "strict": strict}}
    request = ChatCompletionRequest(messages=[{"role": "user", "content": "Hi"}], tools=[tool], tool_choice=choice)
    parser = MistralParser(tekken, request.tools)
    source = parser.adjust_request(request).structured_outputs.grammar
    backend = Backend(SimpleNamespace(structured_outputs_config=railmask.vllm.config()), tekken, len(tekken))
    grammar = backend.compile_grammar(StructuredOutputOptions.GRAMMAR, source)

    def tokens(*parts):
        ids = tekken.get_vocab()
        runs = ([ids[part]] if part in ids else tekken.encode(part, add_special_tokens=False) for part in parts)
        return [token for run in runs for token in run]

    def accepts(*parts):
        return grammar.validate_tokens(tokens(*parts)) == tokens(*parts)

    call = ["[TOOL_CALLS]", "rank", "[ARGS]"]
    assert accepts("[THINK]", "Let me see.\n" * 50, "[/THINK]", *call, '{"city": "Oslo", "rank": 3}', "</s>")
    assert accepts(*call, '{"city": "Oslo", "rank": 30}', "</s>") == (not strict)
    assert accepts("No call.", "</s>") == (choice == "auto")
    assert not accepts("Text", "[INST]")
    if not strict:
        return

    # Whatever the masks allow is a valid call.
    masks, rng, written = torch.zeros(1, len(tekken) // 32, dtype=torch.int32), random.Random(0), tokens(*call)
    assert grammar.accept_tokens("", written)
    while not grammar.validate_tokens(tokens("</s>")):
        grammar.fill_bitmask(masks, 0)
        written.append(int(rng.choice(np.unpackbits(masks.numpy().view(np.uint8), bitorder="little").nonzero()[0])))
        assert grammar.accept_tokens("", written[-1:])
    valid(tekken.decode(written[len(call) :]), CITY)
