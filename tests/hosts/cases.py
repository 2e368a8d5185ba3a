"""Constraints that several tests use, and the judge of their outputs."""

import json

import jsonschema


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


CITY = closed(city={"type": "string", "maxLength": 20}, rank={"type": "integer", "minimum": 1, "maximum": 9})
# The model would write far more than any test's limit.
STORY = closed(story={"type": "string"}, moral={"type": "string", "minLength": 2})
# XGrammar refuses this one.
EVEN = closed(n={"type": "number", "multipleOf": 2, "minimum": 1, "maximum": 99})
BACK_REFERENCE = closed(code={"type": "string", "pattern": r"^(.)\1$"})
# After a few long words, one mask passes the limit on the work of a step.
AMBIGUOUS = 'root ::= s "."\ns ::= s s s | s s | "(" s ")" | [a-z ] s [a-z ] | [a-z ]'


def small_schema(index):
    """A different schema for each index, with an output of a few tokens."""
    values = [
        {"type": "integer", "minimum": index, "maximum": index + 9},
        {"type": "string", "minLength": 1, "maxLength": 1 + index},
        {"enum": [f"x{index}", True]},
        {"type": "array", "items": {"type": "integer"}, "minItems": 1, "maxItems": 1 + index},
    ]
    return closed(v=values[index % len(values)])


def valid(text, schema):
    """The value of a text that is valid under the schema."""
    value = json.loads(text)
    jsonschema.validate(value, schema)
    return value
