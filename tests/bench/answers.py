"""Writes the rows of the three tasks of docs/right-answers.md, for `railmask eval`.

Usage: answers.py FOLDER. ROWS and SEED choose the rows.
"""

import json
import os
import random
import sys
from pathlib import Path

from tasks import ANSWER, TASKS, TICKETS, rows, ticket, word_problem


def generated(generator, count, seed):
    rng = random.Random(seed)
    return [generator(rng, index) for index in range(count)]


def extraction(count, seed):
    for task, (schema, _) in TASKS.items():
        for text, record in rows(task, count // len(TASKS), seed):
            yield {"prompt": text, "json_schema": schema, "expected": record}


def classification(count, seed):
    for text, label in generated(ticket, count, seed):
        yield {"prompt": f"Classify this support message: {text}", "guided_choice": list(TICKETS), "expected": label}


def arithmetic(count, seed):
    for text, answer in generated(word_problem, count, seed):
        yield {"prompt": text, "json_schema": ANSWER, "expected": {"answer": answer}}


def main():
    count, seed = int(os.environ.get("ROWS") or 96), int(os.environ.get("SEED") or 1)
    for task in [extraction, classification, arithmetic]:
        lines = (json.dumps(row) + "\n" for row in task(count, seed))
        Path(sys.argv[1], f"{task.__name__}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
