"""Holds outputs, one on each line of standard input, against a schema with the `jsonschema` package.

Usage: judge.py SCHEMA COUNT
"""

import json
import sys
from pathlib import Path

import jsonschema

schema, expected = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), int(sys.argv[2])
lines = sys.stdin.buffer.read().splitlines()
valid = 0
for line in lines:
    try:
        jsonschema.validate(json.loads(line.decode()), schema)
        valid += 1
    except (ValueError, jsonschema.ValidationError) as error:
        print(f"invalid: {line!r}: {error}")
print(f"{valid} of {expected} outputs are valid ({len(set(lines))} distinct)")
sys.exit(0 if valid == len(lines) == expected else 1)
