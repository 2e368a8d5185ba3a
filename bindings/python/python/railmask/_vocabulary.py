"""A model's tokens as bytes."""

import mmap
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self
from weakref import WeakKeyDictionary

from . import _native
from ._tokenizers import read_tiktoken, read_wrapped
from .errors import VocabularyError

# Reading a tokenizer takes far longer than compiling a constraint, so it is done once. Its size tells whether tokens
# have been added since.
_by_tokenizer: WeakKeyDictionary[Any, tuple[int, _native.Vocabulary]] = WeakKeyDictionary()


class Vocabulary:
    """A model's tokens. Make it once for a model, and share it between constraints and threads.

    Every way to make one takes `end_tokens`, the ids or names of the tokens that end generation. Without them, those
    that the source declares are taken, and the special tokens with the usual names, such as `<|im_end|>`.
    """

    _inner: _native.Vocabulary

    def __init__(
        self,
        tokens: Sequence[bytes],
        *,
        special_tokens: Iterable[int] = (),
        end_tokens: Iterable[int | str] | None = None,
    ) -> None:
        """From each token's bytes, in the order of the ids. A special token has its name, and an unused id `b""`."""
        self._inner = self._wrap(_native.Vocabulary(tokens, list(special_tokens), None), end_tokens)._inner

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], end_tokens: Iterable[int | str] | None = None) -> Self:
        """From a `tokenizer.json` or a GGUF file, of which only the header is read."""
        try:
            with open(path, "rb") as file:
                if file.peek(4).startswith(b"GGUF"):
                    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
                        return cls._wrap(_native.Vocabulary.read(contents), end_tokens)
                return cls._wrap(_native.Vocabulary.read(file.read()), end_tokens)
        except VocabularyError as error:
            raise VocabularyError(f"{os.fspath(path)}: {error}") from None

    @classmethod
    def from_transformers(cls, tokenizer: Any, end_tokens: Iterable[int | str] | None = None) -> Self:
        """From a tokenizer of `transformers`, a processor that holds one, or a `tokenizers.Tokenizer`."""
        if hasattr(tokenizer, "to_str"):
            return cls._wrap(_native.Vocabulary.read(tokenizer.to_str().encode()), end_tokens)
        if hasattr(held := getattr(tokenizer, "tokenizer", None), "backend_tokenizer"):
            tokenizer = held
        if hasattr(tokenizer, "backend_tokenizer"):
            backend, added = tokenizer.backend_tokenizer, tokenizer.added_tokens_decoder
            native = _cached(tokenizer, len(tokenizer), lambda: _native.Vocabulary.read(backend.to_str().encode()))
            # A token that the tokenizer does not hold to be special would show in the decoded text.
            usual = [token for token in native.end_tokens() if token in added and added[token].special]
        else:
            native = read_wrapped(tokenizer)
            usual = native.end_tokens()
        declared = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        return cls._wrap(native, usual + declared if end_tokens is None else end_tokens)

    @classmethod
    def from_tiktoken(cls, encoding: Any, end_tokens: Iterable[int | str] | None = None) -> Self:
        """From a `tiktoken.Encoding`."""
        return cls._wrap(read_tiktoken(encoding), end_tokens)

    @classmethod
    def from_llama_cpp(cls, llm: Any, end_tokens: Iterable[int | str] | None = None) -> Self:
        """From a `llama_cpp.Llama`."""
        return cls._wrap(_cached(llm, llm.n_vocab(), lambda: cls.from_file(llm.model_path)._inner), end_tokens)

    @classmethod
    def _wrap(cls, native: _native.Vocabulary, end_tokens: Iterable[int | str] | None = None) -> Self:
        vocabulary = cls.__new__(cls)
        vocabulary._inner = native
        return vocabulary if end_tokens is None else vocabulary.with_end_tokens(end_tokens)

    def with_end_tokens(self, tokens: Iterable[int | str]) -> Self:
        """The same vocabulary in which exactly these tokens end generation. For special tokens that costs nothing."""
        ids = []
        for token in [tokens] if isinstance(tokens, int | str) else tokens:
            if (found := self.special_token(token) if isinstance(token, str) else token) is None:
                raise VocabularyError(f"there is no special token {token!r}")
            ids.append(found)
        return self._wrap(self._inner.with_end_tokens(ids))

    def truncated(self, size: int) -> Self:
        """Its first `size` tokens, for a model that has fewer logits than its tokenizer has tokens."""
        return self if size >= len(self) else self._wrap(self._inner.truncated(size))

    def prepare(self) -> None:
        """Builds its tables now. Otherwise the first mask does."""
        self._inner.prepare()

    def tokenize(self, text: str | bytes) -> list[int]:
        """The ordinary tokens that spell exactly this text. The name of a special token stays text."""
        return self._inner.tokenize(as_bytes(text))

    def token_bytes(self, token: int) -> bytes:
        """A token's bytes, which need not be whole characters; for a special token, its name."""
        if token < 0 or (found := self._inner.token_bytes(token)) is None:
            raise IndexError(f"token {token} is outside the vocabulary of {len(self)} tokens")
        return found

    def special_token(self, name: str) -> int | None:
        """The id of the special token with this name."""
        return self._inner.special_token(name)

    @property
    def end_tokens(self) -> list[int]:
        """The tokens that end generation."""
        return self._inner.end_tokens()

    @property
    def mask_words(self) -> int:
        """The number of int32 words in a mask."""
        return self._inner.mask_words()

    def __len__(self) -> int:
        return len(self._inner)

    def __repr__(self) -> str:
        return f"<railmask.Vocabulary of {len(self)} tokens, ending with {self.end_tokens}>"


def as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _cached(tokenizer: Any, size: int, read: Callable[[], _native.Vocabulary]) -> _native.Vocabulary:
    known = _by_tokenizer.get(tokenizer)
    if known is None or known[0] != size:
        known = _by_tokenizer[tokenizer] = size, read()
        known[1].prepare()
    return known[1]
