"""Writes the rows of the tasks of docs/right-answers.md, for `railmask eval`.

Usage: answers.py FOLDER. ROWS and SEED choose the rows.
"""

import json
import os
import random
import sys
from pathlib import Path

from tasks import ANSWER, EXAMPLES, TASKS, TICKETS, field, record, review, rows, ticket, word_problem


def generated(generator, count, seed):
    rng = random.Random(seed)
    return [generator(rng, index) for index in range(count)]


def extraction(count, seed):
    for task, (schema, _) in TASKS.items():
        for text, expected in rows(task, count // len(TASKS), seed):
            yield {"prompt": text, "json_schema": schema, "expected": expected}


def classification(count, seed):
    """One example of each label comes first. Without them a small model gives every message the first label."""
    turns = [{"role": "system", "content": "Classify each support message."}]
    for text, label in EXAMPLES:
        turns += [{"role": "user", "content": text}, {"role": "assistant", "content": label}]
    for text, label in generated(ticket, count, seed):
        messages = [*turns, {"role": "user", "content": text}]
        yield {"messages": messages, "guided_choice": list(TICKETS), "expected": label}


def arithmetic(count, seed):
    for text, answer in generated(word_problem, count, seed):
        yield {"prompt": text, "json_schema": ANSWER, "expected": {"answer": answer}}


def arithmetic_with_steps(count, seed):
    schema = record(steps=field("string", "The calculation, step by step", maxLength=300), **ANSWER["properties"])
    return ({**row, "json_schema": schema} for row in arithmetic(count, seed))


def seams(count, seed):
    """Raw prompts that end in a colon. Every second has a space after it."""
    for index, (text, booked) in enumerate(rows("bookings", count // 2, seed)):
        prompt = f"Text: {text}\nCity:{' ' * (index % 2)}"
        yield {"prompt": prompt, "guided_regex": "[A-Z][a-z]+", "expected": booked["where"]}
    for index, (text, score) in enumerate(generated(review, count * 5 // 4, seed)):
        if score in (1, 5):
            prompt = f"Review: {text}\nSentiment:{' ' * (index % 2)}"
            labels = ["negative", "positive"]
            yield {"prompt": prompt, "guided_choice": labels, "expected": labels[score == 5]}


def ratings(count, seed):
    for text, score in generated(review, count, seed):
        prompt = f"Rate this review from 1 (worst) to 5 (best): {text}"
        yield {"prompt": prompt, "guided_choice": list("12345"), "expected": str(score)}


def ratings_in_json(count, seed):
    schema = record(rating=field("integer", "The rating", minimum=1, maximum=5))
    for row in ratings(count, seed):
        yield {"prompt": row["prompt"], "json_schema": schema, "expected": {"rating": int(row["expected"])}}


def after(lead_in, task):
    """The rows of a task, with the model's reply already begun."""
    for row in task:
        messages = row.pop("messages", None) or [{"role": "user", "content": row.pop("prompt")}]
        yield {
            "messages": [*messages, {"role": "assistant", "content": lead_in}],
            "continue_final_message": True,
            **row,
        }


def main():
    count, seed = int(os.environ.get("ROWS") or 96), int(os.environ.get("SEED") or 1)
    plain = [extraction, classification, arithmetic, arithmetic_with_steps, seams, ratings, ratings_in_json]
    tasks = {task.__name__: task(count, seed) for task in plain} | {
        "ratings_after_rating": after("Rating: ", ratings(count, seed)),
        "ratings_after_answer": after("Answer:\n", ratings(count, seed)),
        "classification_after_answer": after("Answer:\n", classification(count, seed)),
    }
    for name, task in tasks.items():
        Path(sys.argv[1], f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in task))


if __name__ == "__main__":
    main()
