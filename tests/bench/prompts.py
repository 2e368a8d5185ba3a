"""How many records a model extracts whole, with the schema's description in its prompt and without it.

Usage: prompts.py RAILMASK [FLAG...]. The flags go to `railmask generate`. ROWS and SEED choose the texts of each task.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tasks import TASKS, rows

SETTINGS = {"described": [], "not described": ["--no-schema-in-prompt"]}


def extract(command, schema, texts):
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, name) for name in ["schema.json", "in.jsonl", "out.jsonl"]}
        files["schema.json"].write_text(json.dumps(schema))
        files["in.jsonl"].write_text("".join(json.dumps({"prompt": text}) + "\n" for text in texts))
        flags = ["--schema", "schema.json", "--batch", "in.jsonl", "--out", "out.jsonl"]
        subprocess.run([*command, *flags], cwd=folder, check=True, capture_output=True)
        return [json.loads(line)["value"] for line in files["out.jsonl"].read_text().splitlines()]


def main():
    railmask, *flags = sys.argv[1:]
    command = [Path(railmask).resolve(), "generate", "--temperature", "0", "--max-tokens", "150", *flags]
    count, seed = int(os.environ.get("ROWS") or 24), int(os.environ.get("SEED") or 2)
    print("| task | prompt | whole records | fields right | absent values invented |\n|---|---|--:|--:|--:|")
    for task, (schema, _) in TASKS.items():
        texts, records = zip(*rows(task, count, seed))
        for name, setting in SETTINGS.items():
            values = extract(command + setting, schema, texts)
            whole = sum(value == record for value, record in zip(values, records))
            fields = [(value[key], record[key]) for value, record in zip(values, records) for key in record]
            right = sum(found == wanted for found, wanted in fields)
            invented = [found is not None for found, wanted in fields if wanted is None]
            cells = [f"{whole} of {count}", f"{right / len(fields):.0%}", f"{sum(invented)} of {len(invented)}"]
            print(f"| {task} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
