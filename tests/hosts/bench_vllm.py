"""Railmask against vLLM's own back ends, all inside vLLM's StructuredOutputManager, on MaskBench and Llama 3's tokens.

Each back end runs in a process of its own, one at a time, within a cap on time and one on memory.
"""

import argparse
import gzip
import itertools
import json
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import environment  # noqa: F401
import numpy as np
import psutil
from vllm import EngineArgs, SamplingParams
from vllm.config import StructuredOutputsConfig
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

import railmask.vllm

DATA = Path(os.environ.get("RAILMASK_DATA", Path(__file__).parents[3] / "shared"))
SEQUENCES = 256
CONTEXT = 131_072
END = 128_009
MAX_SECONDS, MAX_BYTES = 10, 4 << 30
PEERS = ["xgrammar", "guidance"]


def write_model(folder):
    """Enough of Llama 3 for vLLM's settings and its tokenizer."""
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 128_256}
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": CONTEXT}))
    tokenizer = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|eot_id|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer.json").symlink_to((DATA / "vocab/llama3.tokenizer.json").resolve())
    return str(folder)


class Host:
    """A manager with its back end started, as it is before the first request."""

    def __init__(self, model, backend, options=None):
        os.environ["RAILMASK_OPTIONS"] = json.dumps(options or {})
        settings = railmask.vllm.config() if backend == "railmask" else StructuredOutputsConfig(backend=backend)
        arguments = EngineArgs(model, structured_outputs_config=settings, max_num_seqs=SEQUENCES, enforce_eager=True)
        self.config = arguments.create_engine_config()
        self.manager = StructuredOutputManager(self.config)
        self.manager._get_backend(backend)

    def admit(self, name, case, max_tokens=None):
        """A request whose grammar is ready. vLLM gives one without `max_tokens` the rest of the context."""
        schema = StructuredOutputsParams(json=json.dumps(case["schema"]))
        params = SamplingParams(structured_outputs=schema, max_tokens=max_tokens or CONTEXT - 1)
        params.verify(self.config.model_config, None, self.config.structured_outputs_config, self.manager.tokenizer)
        params.update_from_generation_config({}, END)
        request = Request(name, [128_000], params, None)
        self.manager.grammar_init(request)
        request.structured_output_request._grammar.result()
        return request


def judge(host, cases):
    """For each case its verdict, the time to its first mask, and whether its first valid text is accepted."""
    for case in cases:
        start = time.perf_counter()
        try:
            request = host.admit("request", case)
        except Exception:  # noqa: BLE001 (each back end refuses with errors of its own)
            yield "refused", None, False
            continue
        host.manager.grammar_bitmask({"request": request}, ["request"], {})
        seconds = time.perf_counter() - start
        grammar = request.structured_output_request.grammar

        def accepts(tokens, grammar=grammar):
            return grammar.validate_tokens(tokens) == tokens

        accepted = list(map(accepts, case["accept"]))
        if any(map(accepts, case["reject"])):
            verdict = "allows an invalid text"
        else:
            verdict = "served" if all(accepted) else "masks a valid text"
        yield verdict, seconds, any(accepted[:1])


def run_batch(host, cases, max_tokens, steps):
    """The seconds that each step takes to fill its masks and to accept its tokens. Each sequence writes the first valid
    text of a case, and one that ends gives its place to the next case."""
    upcoming, requests, texts = itertools.cycle(cases), {}, {}
    names = [str(slot) for slot in range(SEQUENCES)]
    for _ in range(steps):
        for name in names:
            if not texts.get(name):
                case = next(upcoming)
                requests[name], texts[name] = host.admit(name, case, max_tokens), case["accept"][0][::-1]
                yield None  # The cap on time is for each compile and each step.
        tokens = [(requests[name], [texts[name].pop()]) for name in names]
        start = time.perf_counter()
        masks = host.manager.grammar_bitmask(requests, names, {})
        filled = time.perf_counter()
        accepted = [host.manager.accept_tokens(*pair) for pair in tokens]
        finished = time.perf_counter()
        assert all(accepted)
        masked = sum(not int(masks[row, token >> 5]) >> (token & 31) & 1 for row, (_, [token]) in enumerate(tokens))
        yield filled - start, finished - filled, masked


def capped(work, *arguments):
    """What a generator yields in a forked process, up to where it dies or passes a cap."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def send_all():
        for item in work(*arguments):
            sender.send(item)

    child = multiprocessing.get_context("fork").Process(target=send_all)
    child.start()
    sender.close()
    process, most, items = psutil.Process(child.pid), psutil.Process().memory_info().rss + MAX_BYTES, []
    try:
        deadline = time.monotonic() + MAX_SECONDS
        while time.monotonic() < deadline and process.memory_info().rss < most:
            if receiver.poll(0.1):
                items.append(receiver.recv())
                deadline = time.monotonic() + MAX_SECONDS
    except EOFError:
        pass
    child.kill()
    child.join()
    return items


def table(heading, rows):
    print("\n| " + " | ".join(heading) + " |\n|---|" + "--:|" * (len(heading) - 1))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def report_share(hosts, cases):
    """Prints the verdicts, and returns the cases whose first valid text every back end accepts."""
    verdicts = ["served", "masks a valid text", "allows an invalid text", "refused", "over a cap"]
    rows, is_common = [], [True] * len(cases)
    for name, host in hosts.items():
        results = []
        while len(results) < len(cases):
            results += capped(judge, host, cases[len(results) :])
            if len(results) < len(cases):
                results.append(("over a cap", None, False))
        counts = Counter(verdict for verdict, _, _ in results)
        is_common = [was and result[2] for was, result in zip(is_common, results, strict=True)]
        times = np.percentile([seconds * 1e3 for _, seconds, _ in results if seconds], [50, 90, 99])
        rows.append([name, *(f"{counts[v] / len(cases):.1%}" for v in verdicts), *(f"{ms:.1f}" for ms in times)])
    table([f"{len(cases)} cases", *verdicts, "first mask, ms: p50", "p90", "p99"], rows)
    return list(itertools.compress(cases, is_common))


def report_batch(hosts, cases, limits, steps):
    cases = [case for case in cases if len(case["accept"][0]) <= min(limits)]
    runs = [(name, hosts[name], None) for name in PEERS]
    runs += [(f"Railmask, max_tokens {limit or 'not set'}", hosts["Railmask"], limit) for limit in [None, *limits]]
    results = {}
    for name, host, limit in runs:
        times = [step for step in capped(run_batch, host, cases, limit, steps) if step]
        if len(times) < steps:
            print(f"\n{name} failed or passed a cap after {len(times)} steps")
            continue
        fills, accepts, masked = zip(*times, strict=True)
        results[name] = [statistics.mean(fills), *np.percentile(fills, [50, 99]), statistics.mean(accepts)], sum(masked)
    best = min(results[name][0][0] for name in PEERS if name in results)
    heading = [f"{SEQUENCES} sequences, {len(cases)} cases, {steps} steps", "masks, ms: mean", "p50", "p99"]
    rows = [
        [name, *(f"{seconds * 1e3:.2f}" for seconds in times), f"{times[0] / best:.3f}", str(masked)]
        for name, (times, masked) in results.items()
    ]
    table([*heading, "accepting, ms: mean", "masks against the better peer", "tokens masked"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=12, help="take every nth case of MaskBench")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--max-tokens", type=int, nargs="+", default=[4096, 1024])
    arguments = parser.parse_args()
    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder))
        hosts = {name: Host(model, name) for name in PEERS}
        hosts |= {"Railmask": Host(model, "railmask"), "Railmask, exact": Host(model, "railmask", {"exact": True})}
    tokenizer = hosts["Railmask"].manager.tokenizer
    with gzip.open(DATA / "cases/maskbench.jsonl.gz") as lines:
        cases = [json.loads(line) for line in itertools.islice(lines, 0, None, arguments.every)]
    for case, side in itertools.product(cases, ["accept", "reject"]):
        case[side] = [[*tokenizer.encode(text, split_special_tokens=True), END] for text in case.get(side, [])]
    report_batch(hosts, report_share(hosts, cases), arguments.max_tokens, arguments.steps)


if __name__ == "__main__":
    main()
