import pytest
import tiktoken

import railmask
from railmask import Vocabulary


def test_every_source_of_one_model_gives_the_same_tokens(vocabulary, gguf, tokenizer, llm):
    text, tokens = 'Déjà "vu" 🚂\n', range(len(vocabulary))
    sources = Vocabulary.from_file(gguf), Vocabulary.from_transformers(tokenizer), Vocabulary.from_llama_cpp(llm)
    for other in [*sources, Vocabulary.from_transformers(tokenizer.backend_tokenizer)]:
        assert list(map(other.token_bytes, tokens)) == list(map(vocabulary.token_bytes, tokens))
        assert other.tokenize(text) == tokenizer.encode(text) and tokenizer.eos_token_id in other.end_tokens


def test_tokens_that_are_added_to_a_tokenizer_are_seen(model_folder):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    before = len(Vocabulary.from_transformers(tokenizer))
    tokenizer.add_tokens(["<new>"])
    assert Vocabulary.from_transformers(tokenizer).token_bytes(before) == b"<new>"


def test_tiktoken_gives_its_own_cuts_and_the_usual_end_tokens():
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"bc": 256, b"ab": 257}
    special = {"<|start|>": 260, "<|endoftext|>": 261}
    vocabulary = Vocabulary.from_tiktoken(
        tiktoken.Encoding("test", pat_str=r"\w+|\W", mergeable_ranks=ranks, special_tokens=special)
    )
    assert (len(vocabulary), vocabulary.end_tokens, vocabulary.special_token("<|start|>")) == (262, [261], 260)
    assert vocabulary.tokenize("abc") == [97, 256] and vocabulary.tokenize(b"\xff") == [255]
    assert not railmask.Guide(vocabulary, railmask.Constraint.text()).allows(259)


def test_end_tokens_are_given_by_id_or_by_name():
    vocabulary = Vocabulary([b"a", b"b", b"<stop>", b"<c>"], special_tokens=[2, 3], end_tokens=["<stop>"])
    assert (vocabulary.end_tokens, vocabulary.with_end_tokens([1, 3]).end_tokens) == ([2], [1, 3])
    assert (len(vocabulary.truncated(3)), vocabulary.truncated(3).end_tokens) == (3, [2])
    with pytest.raises(railmask.VocabularyError, match="<none>"):
        vocabulary.with_end_tokens(["<none>"])


@pytest.mark.parametrize(("contents", "message"), [(b"", "empty"), (b"{}", "model"), (b"GGUF\3\0\0\0", "GGUF")])
def test_a_wrong_file_is_named(tmp_path, contents, message):
    (tmp_path / "wrong").write_bytes(contents)
    with pytest.raises(railmask.VocabularyError, match=f"wrong: .*{message}"):
        Vocabulary.from_file(tmp_path / "wrong")


def test_a_tokenizer_on_plain_sentencepiece_is_read_and_anything_else_is_named(tmp_path):
    import sentencepiece
    from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

    settings = {"model_prefix": tmp_path / "model", "vocab_size": 268, "byte_fallback": True, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the sea"] * 9), hard_vocab_limit=False, **settings
    )
    tokenizer = SentencePieceBackend(vocab_file=str(tmp_path / "model.model"), eos_token="</s>")
    vocabulary = Vocabulary.from_transformers(tokenizer)
    spelt = b"".join(map(vocabulary.token_bytes, tokenizer.sp_model.encode("the café")))
    assert (spelt, vocabulary.end_tokens) == (" the café".encode(), [tokenizer.eos_token_id])
    with pytest.raises(railmask.VocabularyError, match="a str is not a tokenizer"):
        Vocabulary.from_transformers("a/model")
