"""The vocabulary of any of the tokenizers that vLLM and SGLang load, several of which are classes of their own."""

from typing import Any

from . import Vocabulary


def read_vocabulary(tokenizer: Any, num_logits: int) -> Vocabulary:
    """The tokens that the model has logits for, with their tables built."""
    eos = tokenizer.eos_token_id
    end_tokens = None if eos is None else [eos]
    vocabulary = _read(tokenizer, end_tokens)
    if len(vocabulary) > num_logits:
        vocabulary = vocabulary.truncated(num_logits)
    vocabulary.prepare()
    return vocabulary


def _read(tokenizer: Any, end_tokens: list[int] | None) -> Vocabulary:
    if hasattr(tokenizer, "backend_tokenizer"):
        return Vocabulary.from_transformers(tokenizer, end_tokens=end_tokens)
    # mistral-common's, which transformers wraps twice and vLLM once.
    inner = getattr(tokenizer, "tokenizer", None)
    inner = inner.instruct_tokenizer.tokenizer if hasattr(inner, "instruct_tokenizer") else inner  # type: ignore[union-attr]
    if hasattr(inner, "id_to_byte_piece"):
        return _read_tekken(inner, end_tokens)
    for part in (*vars(tokenizer).values(), getattr(inner, "_model", None)):
        library = type(part).__module__.partition(".")[0]
        if library == "tiktoken":
            return Vocabulary.from_tiktoken(part, end_tokens=end_tokens)
        if library == "sentencepiece" and _has_same_ids(tokenizer, part):
            return _read_sentencepiece(part, end_tokens)
    return Vocabulary.from_transformers(tokenizer, end_tokens=end_tokens)


def _read_tekken(tekken: Any, end_tokens: list[int] | None) -> Vocabulary:
    special = range(tekken.num_special_tokens)
    tokens = [tekken.id_to_piece(token).encode() for token in special]
    tokens += map(tekken.id_to_byte_piece, range(len(special), tekken.n_words))
    return Vocabulary(tokens, special_tokens=list(special), end_tokens=end_tokens or ())


def _has_same_ids(tokenizer: Any, model: Any) -> bool:
    """Whether the tokenizer numbers its tokens as its SentencePiece model does. Some shift them, or add more."""
    return all(
        token < model.vocab_size() and model.id_to_piece(token) == piece
        for piece, token in tokenizer.get_vocab().items()
    )


def _read_sentencepiece(model: Any, end_tokens: list[int] | None) -> Vocabulary:
    def spell(token: int) -> bytes:
        piece: str = model.id_to_piece(token)
        return bytes([int(piece[1:-1], 16)]) if model.is_byte(token) else piece.replace("▁", " ").encode()

    tokens = range(model.vocab_size())
    special = [token for token in tokens if model.is_control(token) or model.is_unknown(token)]
    return Vocabulary(list(map(spell, tokens)), special_tokens=special, end_tokens=end_tokens or ())
