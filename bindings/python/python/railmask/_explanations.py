"""What the engine says about an output: why a token is masked, where the output stands, and what a bound cut."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Location:
    """A place in a constraint's source."""

    pointer: str | None
    """The JSON pointer, in a schema."""
    line: int
    """From 1. A schema that was not given as text is one line."""
    column: int
    """From 1, in characters."""
    document: str | None
    """The URI of the referenced document that holds the place; None for the constraint's own source."""

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["pointer"], data["line"], data["column"], data["document"])


@dataclass(frozen=True)
class Rejection:
    """Why a token or a text is not allowed."""

    message: str
    offset: int
    """The first offending byte, counted from the start of the output."""
    path: str | None
    """The place in the output as a JSON pointer, under a schema."""
    keyword: str | None
    """The schema keyword or grammar rule that says so."""
    location: Location | None
    """Where the source says so."""
    style_option: str | None
    """The style option that says so, where the source itself would allow it."""

    def __str__(self) -> str:
        return self.message

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Self:
        cause = data["cause"]
        location = Location._from_json(cause["location"]) if "location" in cause else None
        return cls(data["message"], data["offset"], data["path"], cause.get("keyword"), location, cause.get("option"))


@dataclass(frozen=True)
class Counter:
    """Something that is being counted, with its bounds."""

    name: str
    """`characters`, `items` or `keys`."""
    value: int
    min: int
    max: int | None


@dataclass(frozen=True)
class Position:
    """Where an output stands in its constraint."""

    path: str | None
    """The place in the output as a JSON pointer, under a schema."""
    active: list[Location]
    """The parts of the source that apply here, innermost first."""
    counters: list[Counter]
    expected: list[str]
    """What may come next, in words."""
    is_complete: bool

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Self:
        active = [Location._from_json(location) for location in data["active"]]
        counters = [Counter(**counter) for counter in data["counters"]]
        return cls(data["path"], active, counters, data["expected"], data["complete"])


@dataclass(frozen=True)
class Cut:
    """A value that a bound kept from being what the model wanted."""

    pointer: str
    """The value, as a JSON pointer. Empty for the whole output."""
    keyword: str
    """A schema's keyword such as `maxLength`; `spelling` for the bound on digits; else `repeat` or `max_tokens`."""
