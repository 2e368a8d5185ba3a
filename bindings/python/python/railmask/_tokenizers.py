"""The tokens of tokenizers that have no `tokenizer.json`: tiktoken's, mistral-common's and plain SentencePiece's."""

from typing import Any

from . import _native
from .errors import VocabularyError


def read_wrapped(tokenizer: Any) -> _native.Vocabulary:
    """From a host's tokenizer class, which holds one of those."""
    # transformers wraps mistral-common's twice, and vLLM once.
    inner: Any = getattr(tokenizer, "tokenizer", None)
    inner = inner.instruct_tokenizer.tokenizer if hasattr(inner, "instruct_tokenizer") else inner
    if hasattr(inner, "id_to_byte_piece"):
        return _read_tekken(inner)
    for part in (*getattr(tokenizer, "__dict__", {}).values(), getattr(inner, "_model", None)):
        library = type(part).__module__.partition(".")[0]
        if library == "tiktoken":
            return read_tiktoken(part)
        if library == "sentencepiece" and _has_same_ids(tokenizer, part):
            return _read_sentencepiece(part)
    raise VocabularyError(
        f"a {type(tokenizer).__name__} is not a tokenizer that is built on tokenizers, tiktoken, mistral-common or plain "
        "SentencePiece; help: load one that is, or use Vocabulary.from_file or Vocabulary(tokens)"
    )


def read_tiktoken(encoding: Any) -> _native.Vocabulary:
    tokens = [b""] * encoding.n_vocab
    for token in [*encoding.token_byte_values(), *map(str.encode, encoding.special_tokens_set)]:
        tokens[encoding.encode_single_token(token)] = token
    special = [encoding.encode_single_token(name) for name in encoding.special_tokens_set]
    return _native.Vocabulary(tokens, special, lambda text: encoding.encode_ordinary(text.decode()))


def _read_tekken(tekken: Any) -> _native.Vocabulary:
    special = range(tekken.num_special_tokens)
    tokens = [tekken.id_to_piece(token).encode() for token in special]
    tokens += map(tekken.id_to_byte_piece, range(len(special), tekken.n_words))
    return _native.Vocabulary(tokens, list(special), None)


def _has_same_ids(tokenizer: Any, model: Any) -> bool:
    """Whether the tokenizer numbers its tokens as its SentencePiece model does. Some shift them, or add more."""
    return all(
        token < model.vocab_size() and model.id_to_piece(token) == piece
        for piece, token in tokenizer.get_vocab().items()
    )


def _read_sentencepiece(model: Any) -> _native.Vocabulary:
    def spell(token: int) -> bytes:
        piece: str = model.id_to_piece(token)
        return bytes([int(piece[1:-1], 16)]) if model.is_byte(token) else piece.replace("▁", " ").encode()

    tokens = range(model.vocab_size())
    special = [token for token in tokens if model.is_control(token) or model.is_unknown(token)]
    return _native.Vocabulary(list(map(spell, tokens)), special, None)
