"""Compiled constraints, and the compiler that caches them."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, Self, TypedDict, Unpack

from . import _native
from ._explanations import Position, Rejection
from ._vocabulary import Vocabulary, as_bytes
from .errors import ConstraintError, ConstraintWarning


class Compiler:
    """Caches and a memory limit, for a server that compiles what others send it. A program can do without one."""

    def __init__(self, memory_limit: int | None = None) -> None:
        """`memory_limit` is in bytes, 448 MiB by default. It covers compiles, live constraints and cached masks."""
        self._inner = _native.Compiler(memory_limit)

    @property
    def memory_use(self) -> int:
        """The bytes that count against the limit now."""
        return self._inner.memory_use()

    def clear(self) -> None:
        """Empties the caches."""
        self._inner.clear()

    def with_end_tokens(self, vocabulary: Vocabulary, tokens: Iterable[int]) -> Vocabulary:
        """As `Vocabulary.with_end_tokens`. The new tables that ordinary tokens need are cached, within the limit."""
        return Vocabulary._wrap(self._inner.with_end_tokens(vocabulary._inner, list(tokens)))


class StyleOptions(TypedDict, total=False):
    """How much of a constraint's exact language generation may use. The defaults suit generation."""

    exact: bool
    """Allow every valid text: each option that is not given is at its widest."""
    whitespace: str
    """Between JSON tokens: `bounded`, `compact`, `spaced`, `any` or `regex:PATTERN`."""
    key_order: Literal["declared", "any"]
    extra_keys: Literal["auto", "allow"]
    spelling: Literal["plain", "any"]


class ConstraintOptions(StyleOptions, total=False):
    """The keywords of every constructor that compiles a source."""

    documents: Mapping[str, Any]
    """The schemas that `$ref`s name, by their URIs. Nothing is ever fetched."""
    compiler: Compiler | None
    warn: bool
    """Whether to look for likely mistakes, which takes about as long as compiling. It does by default."""


class Constraint:
    """What an output must satisfy, compiled. It belongs to no vocabulary, and can be shared and pickled.

    Whatever cannot be enforced exactly raises `ConstraintError`, and a likely mistake gives a `ConstraintWarning`.
    """

    _inner: _native.Constraint
    _compiler: _native.Compiler
    _parse: Callable[[str], Any]
    _request: dict[str, Any] | None
    """Its source, style and documents as a trace holds them. None if a trace cannot hold it."""
    _composition: dict[str, Any]
    """The think block and tool calls around that source."""

    def __init__(self) -> None:
        raise TypeError("use Constraint.json_schema, regex, grammar, choice or structural_tag")

    @classmethod
    def json_schema(cls, schema: Any, **options: Unpack[ConstraintOptions]) -> Self:
        """JSON that is valid under a schema: a dict, its text, or a Pydantic model or any type that Pydantic reads."""
        if isinstance(schema, Mapping | str | bytes | bool):
            return cls._compile({"schema": json_text(schema)}, json.loads, options)
        adapter = _type_adapter(schema)
        return cls._compile({"schema": json_text(adapter.json_schema())}, adapter.validate_json, options)

    @classmethod
    def json_object(cls, **options: Unpack[ConstraintOptions]) -> Self:
        """Any JSON object."""
        return cls._compile("json_object", json.loads, options)

    @classmethod
    def regex(cls, pattern: str, **options: Unpack[ConstraintOptions]) -> Self:
        """Text that matches a regular expression as a whole."""
        return cls._compile({"regex": _text("a regex", pattern)}, str, options)

    @classmethod
    def grammar(cls, text: str, **options: Unpack[ConstraintOptions]) -> Self:
        """Text that a grammar in GBNF or Lark derives. The dialect is detected."""
        return cls._compile({"grammar": _text("a grammar", text)}, str, options)

    @classmethod
    def choice(cls, choices: Iterable[str], **options: Unpack[ConstraintOptions]) -> Self:
        """Exactly one of these texts."""
        if isinstance(choices, str):
            raise TypeError("the choices must be a list of strings, not one string")
        return cls._compile({"choice": [_text("a choice", choice) for choice in choices]}, str, options)

    @classmethod
    def structural_tag(cls, tag: Mapping[str, Any] | str, **options: Unpack[ConstraintOptions]) -> Self:
        """Text in the form of a structural tag, as vLLM and SGLang send for tool calls: a dict, or its JSON."""
        return cls._compile({"structural_tag": json_text(tag)}, str, options)

    @classmethod
    def literal(cls, text: str) -> Self:
        """Exactly this text."""
        return cls._restore(json.dumps([{"literal": text}]), str, None, {})

    @classmethod
    def marker(cls, text: str) -> Self:
        """A marker such as `<tool_call>`: the special token of that name, or else the text."""
        return cls._restore(json.dumps([{"marker": text}]), str, None, {})

    @classmethod
    def text(cls, until: str | None = None) -> Self:
        """Any text or, with `until`, any text up to the first occurrence of that marker, and the marker."""
        return cls._restore(json.dumps(["text" if until is None else {"text_until": until}]), str, None, {})

    @classmethod
    def sequence(cls, *parts: Constraint) -> Self:
        """Each part in turn."""
        compiler = parts[0]._compiler if parts else _SHARED
        return cls._wrap(compiler.sequence([part._inner for part in parts]), compiler)

    @classmethod
    def any_of(cls, *parts: Constraint) -> Self:
        """Any one of the parts."""
        compiler = parts[0]._compiler if parts else _SHARED
        return cls._wrap(compiler.choice([part._inner for part in parts]), compiler)

    def repeat(self, min: int = 0, max: int | None = None) -> Self:
        """This constraint between `min` and `max` times."""
        return self._wrap(self._compiler.repeat(self._inner, min, max), self._compiler)

    def after_thinking(self, open: str | None = "<think>", close: str = "</think>") -> Self:
        """This constraint on the answer that follows a think block. `open` is None if the prompt has opened the block."""
        composition = {"thinking": {"open": open, "close": close}}
        native = self._compiler.compose(json.dumps(composition), self._inner, "{}")
        request = None if self._composition else self._request
        return self._wrap(native, self._compiler, partial(_parse_answer, composition, self), request, composition)

    def describe(self, max_bytes: int = 4096) -> str:
        """What to tell the model in its prompt: for a schema, a compact list of its fields and their descriptions.

        A mask only takes tokens away. It never tells the model what a field means, or that it may be null.
        """
        source = self._request and self._request["constraint"]
        documents = self._request["documents"] if self._request else {}
        if source and (description := self._compiler.describe(json.dumps(source), documents, max_bytes)):
            return description
        raise ValueError(f"this constraint has no description of at most {max_bytes} bytes; a composition has none")

    def parse(self, text: str) -> Any:
        """The value of an output: an instance of the type or the JSON's value under a schema, and otherwise the text."""
        return self._parse(text)

    def warm(self, vocabulary: Vocabulary) -> None:
        """Computes now the masks that outputs are likely to need. It changes no mask, and guides may step meanwhile, so
        call it from a spare thread. The processors and the back ends do."""
        self._inner.warm(vocabulary._inner)

    def matches(self, text: str | bytes) -> bool:
        """Whether it allows this whole text, in its style."""
        return self._inner.matches(as_bytes(text))

    def why_not(self, text: str | bytes) -> Rejection | None:
        """Why it does not allow this whole text; None if it does."""
        rejection = json.loads(self._inner.why_not(as_bytes(text)))
        return Rejection._from_json(rejection) if rejection else None

    def position(self, prefix: str | bytes) -> Position:
        """Where an output that begins like this stands."""
        return Position._from_json(json.loads(self._inner.position(as_bytes(prefix))))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._inner.spec(), self._parse, self._request, self._composition)

    def __repr__(self) -> str:
        spec = self._inner.spec()
        return f"<railmask.Constraint {spec if len(spec) <= 100 else spec[:100] + '…'}>"

    @classmethod
    def _compile(cls, source: Any, parse: Callable[[str], Any], options: ConstraintOptions) -> Self:
        if unknown := options.keys() - ConstraintOptions.__optional_keys__:
            raise TypeError(
                f"unknown option {min(unknown)!r}; expected one of {sorted(ConstraintOptions.__optional_keys__)}"
            )
        compiler = given._inner if (given := options.get("compiler")) else _SHARED
        documents = {uri: json_text(document) for uri, document in options.get("documents", {}).items()}
        style = style_json(options)
        spec = json.dumps([{"compile": {"source": source, "style": style, "documents": documents}}])
        request = {"constraint": source, "style": style, "documents": documents}
        constraint = cls._wrap(compiler.compile(spec), compiler, parse, request)
        if options.get("warn", True):
            constraint._warn()
        return constraint

    @classmethod
    def _restore(
        cls, spec: str, parse: Callable[[str], Any], request: dict[str, Any] | None, composition: dict[str, Any]
    ) -> Self:
        return cls._wrap(_SHARED.compile(spec), _SHARED, parse, request, composition)

    @classmethod
    def _wrap(
        cls,
        native: _native.Constraint,
        compiler: _native.Compiler,
        parse: Callable[[str], Any] = str,
        request: dict[str, Any] | None = None,
        composition: dict[str, Any] | None = None,
    ) -> Self:
        constraint = cls.__new__(cls)
        constraint._inner, constraint._compiler, constraint._parse = native, compiler, parse
        constraint._request, constraint._composition = request, composition or {}
        return constraint

    def _warn(self) -> None:
        for message, diagnostic in self._inner.warnings():
            warning = ConstraintWarning(message)
            warning._diagnose(json.loads(diagnostic))
            warnings.warn(warning, stacklevel=_callers_level())


_SHARED = _native.Compiler.shared()


def as_constraint(wanted: Any) -> Constraint:
    """A `Constraint` as it is, and anything else as a schema."""
    return wanted if isinstance(wanted, Constraint) else Constraint.json_schema(wanted)


def style_json(options: Mapping[str, Any]) -> Any:
    given = {name: value for name, value in options.items() if name in StyleOptions.__optional_keys__}
    return json.loads(_native.Compiler.style(json.dumps(given)))


def json_text(value: Any) -> str:
    """JSON's text as it is, and any other value written as JSON."""
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode()
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_mapping)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConstraintError(f"this cannot be written as JSON: {error}") from None


def _mapping(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds {value!r}, a {type(value).__name__}")


def _text(what: str, value: object) -> str:
    if isinstance(value, str):
        return value
    raise TypeError(f"{what} must be a string, not a {type(value).__name__}")


def _type_adapter(annotation: Any) -> Any:
    try:
        import pydantic
    except ImportError as error:
        raise ImportError(
            f"{annotation!r} is not a schema, and reading it as a type needs the package pydantic"
        ) from error
    return pydantic.TypeAdapter(annotation)


def _parse_answer(composition: dict[str, Any], answer: Constraint, text: str) -> Any:
    parser = _native.ReplyParser(json.dumps(composition), answer._inner, "{}")
    return answer.parse("".join(piece for kind, piece in parser.push(text) + parser.finish() if kind == "content"))


def _callers_level() -> int:
    """The `stacklevel` at which a warning from this function's caller points into the user's code."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("railmask."):
        level, frame = level + 1, frame.f_back
    return level
