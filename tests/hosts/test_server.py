"""The installed host's own HTTP server, started as the manual says, with the official client."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import openai
import pytest
from cases import AMBIGUOUS, BACK_REFERENCE, CITY, EVEN, STORY, closed, small_schema, valid
from environment import STAND_INS
from model import CALL, END, END_THINK, LONG_WORD, NUM_TOKENS

from conftest import HOST

ASK = [{"role": "user", "content": "Write a long story about Paris."}]
WEATHER = closed(city={"enum": ["Paris", "Oslo"]}, days={"type": "integer", "minimum": 1, "maximum": 7})
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER, "strict": True}}]


def command(model, port):
    shared = f"--host 127.0.0.1 --port {port} --served-model-name model --reasoning-parser qwen3"
    if HOST == "vllm":
        flags = "--structured-outputs-config.backend railmask --enable-auto-tool-choice --tool-call-parser hermes"
        device = "--enforce-eager --max-model-len 256 --max-num-seqs 256"
        return [Path(sys.executable).with_name("vllm"), "serve", model, *f"{shared} {flags} {device}".split()]
    flags = "--grammar-backend railmask --tool-call-parser qwen"
    device = "--device cpu --attention-backend torch_native --sampling-backend pytorch --dtype float32"
    limits = "--context-length 256 --max-total-tokens 8192 --skip-server-warmup"
    arguments = f"{shared} {flags} {device} {limits}".split()
    return [sys.executable, STAND_INS / "sglang_server.py", "--model-path", model, *arguments]


class Server:
    def __init__(self, model, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = {
            "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
            "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
            # The default is a port on every interface.
            "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": (folder / "store").as_uri(),
            # SGLang then preempts a request every few steps.
            "SGLANG_TEST_RETRACT": "1",
        }
        self.process = subprocess.Popen(
            command(model, port),
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.options = {"base_url": f"http://127.0.0.1:{port}/v1", "api_key": "none", "max_retries": 0}
        self.log, self.has_ended, self.changed = [], False, threading.Condition()
        threading.Thread(target=self.read_log, daemon=True).start()

    def read_log(self):
        for line in self.process.stdout:
            with self.changed:
                self.log.append(line)
                self.changed.notify_all()
        with self.changed:
            self.has_ended = True
            self.changed.notify_all()

    def wait_for(self, pattern):
        def is_logged():
            return any(re.search(pattern, line) for line in self.log)

        with self.changed:
            self.changed.wait_for(lambda: self.has_ended or is_logged(), timeout=600)
            assert is_logged(), "".join(self.log[-60:])


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    server = Server(model, tmp_path_factory.mktemp("server"))
    try:
        server.wait_for("Application startup complete" if HOST == "vllm" else "ready to roll")
        yield server
    finally:
        print("".join(server.log[-80:]))  # pytest shows it if the last test fails, as it does once the server has died.
        os.killpg(server.process.pid, signal.SIGKILL)
        server.process.wait()


def request(schema=None, *, think=False, extra=None, **fields):
    if schema is not None:
        fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    extra = {"chat_template_kwargs": {"enable_thinking": think}, **(extra or {})}
    return {"model": "model", "messages": ASK, "temperature": 0, "max_tokens": 20, "extra_body": extra} | fields


def written_in(kind, source):
    """The host's own field for a regex or a grammar."""
    return {"structured_outputs": {kind: source}} if HOST == "vllm" else {kind.replace("grammar", "ebnf"): source}


@pytest.fixture
def chat(server):
    with openai.OpenAI(**server.options) as client:
        yield lambda *args, **fields: client.chat.completions.create(**request(*args, **fields))


def content(reply):
    return reply.choices[0].message.content


def test_an_output_that_fits_is_ended_by_the_model(chat):
    reply = chat(EVEN, max_tokens=40)
    valid(content(reply), EVEN)
    assert reply.choices[0].finish_reason == "stop" and getattr(reply.choices[0], "stop_reason", None) is None


def test_max_tokens_is_the_budget(chat):
    # The second request finds its constraint in the host's cache.
    for max_tokens in (20, 14):
        reply = chat(STORY, max_tokens=max_tokens)
        valid(content(reply), STORY)
        assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", max_tokens)


@pytest.mark.parametrize("ending", [r"\.", ""])
def test_an_output_that_the_budget_closes_early_says_so(chat, ending):
    # Token 33 is `1`, and each digit is a token. A third round does not fit, which leaves tokens over.
    reply = chat(max_tokens=20, logit_bias={"33": 100}, extra=written_in("regex", "(12345678)+" + ending))
    choice = reply.choices[0]
    assert content(reply).rstrip(".") == "12345678" * 2 and reply.usage.completion_tokens < 20
    assert choice.stop_reason == "budget" if HOST == "vllm" else choice.finish_reason == "length"


def test_without_max_tokens_the_context_is_the_budget(chat):
    reply = chat(STORY, max_tokens=openai.omit, messages=[{"role": "user", "content": "Once upon a time, " * 45}])
    valid(content(reply), STORY)
    assert reply.usage.total_tokens > 245


def test_json_object(chat):
    valid(content(chat(response_format={"type": "json_object"}, max_tokens=10)), {"type": "object"})


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("regex", r"[a-z ]+ \d\d!"),
        ("grammar", 'root ::= [a-z ]+ " " [0-9]{2} "!"'),
        ("grammar", 'start: /[a-z ]+/ " " /[0-9]{2}/ "!"'),
    ],
)
def test_regexes_and_grammars(chat, kind, source):
    assert re.fullmatch(r"[a-z ]+ \d\d!", content(chat(extra=written_in(kind, source), max_tokens=8)))


def test_a_structural_tag_as_the_response_format(chat):
    tag = {"type": "tag", "begin": "<n>", "content": {"type": "json_schema", "json_schema": EVEN}, "end": "</n>"}
    text = content(chat(response_format={"type": "structural_tag", "format": tag}))
    valid(re.fullmatch("<n>(.*)</n>", text, re.DOTALL)[1], EVEN)


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_choice": "required"},
        {"tool_choice": {"type": "function", "function": {"name": "weather"}}},
        {"tool_choice": "auto", "logit_bias": {CALL: 100}},
    ],
    ids=["required", "named", "auto"],
)
def test_tool_calls(chat, fields):
    [call] = chat(tools=TOOLS, max_tokens=36, **fields).choices[0].message.tool_calls
    assert call.function.name == "weather"
    valid(call.function.arguments, WEATHER)


def test_a_bad_constraint_is_that_requests_400(chat):
    for _ in ("compiled", "cached"):
        with pytest.raises(openai.BadRequestError, match="back-reference") as refusal:
            chat(BACK_REFERENCE)
        assert "/properties/code/pattern" in refusal.value.message
    with pytest.raises(openai.BadRequestError, match="missing"):
        chat(extra=written_in("grammar", "root ::= missing"))
    tag = {"type": "json_schema", "json_schema": BACK_REFERENCE}
    with pytest.raises(openai.BadRequestError, match="back-reference"):
        chat(response_format={"type": "structural_tag", "format": tag})
    valid(content(chat(EVEN)), EVEN)


def test_a_stream_reports_a_bad_constraint(chat):
    with pytest.raises(openai.APIError, match="back-reference"):
        list(chat(BACK_REFERENCE, stream=True))


@pytest.mark.parametrize("think", [False, True])
def test_a_limit_that_nothing_fits_is_a_400_that_gives_the_least(chat, think):
    with pytest.raises(openai.BadRequestError, match="limit of 3 tokens is too small") as refusal:
        chat(CITY, max_tokens=3, think=think)
    needed = int(re.search(r"needs (\d+)", refusal.value.message)[1])
    valid(content(chat(CITY, max_tokens=needed, think=think)), CITY)
    with pytest.raises(openai.BadRequestError, match="too small"):
        chat(CITY, max_tokens=needed - 1, think=think)


def test_a_guide_that_fails_ends_only_its_request(chat):
    with pytest.raises(openai.InternalServerError):
        chat(extra=written_in("grammar", AMBIGUOUS), max_tokens=100, logit_bias={LONG_WORD: 100})
    valid(content(chat(EVEN)), EVEN)


def test_reasoning_is_closed_in_time_for_the_answer(chat):
    # The model would end its output at once, and never close its reasoning.
    reply = chat(STORY, think=True, max_tokens=30, logit_bias={END: 100, END_THINK: -100})
    message = reply.choices[0].message
    valid(message.content, STORY)
    assert len(getattr(message, "reasoning", None) or message.reasoning_content) >= 8
    assert reply.usage.completion_tokens == 30


def test_short_reasoning_leaves_the_rest_to_the_answer(chat):
    fields = {"think": True, "max_tokens": 12, "logit_bias": {END_THINK: 100, END: -100}}
    # Each digit is a token.
    assert re.fullmatch(r"\d{11}", content(chat(extra=written_in("regex", r"\d+"), **fields)))


def test_stop_tokens_are_masked_until_the_output_is_complete(chat):
    reply = chat(STORY, logit_bias={LONG_WORD: 100}, extra={"stop_token_ids": [LONG_WORD]})
    valid(content(reply), STORY)


def test_logits_beyond_the_vocabulary_are_masked(chat):
    assert content(chat(STORY, max_tokens=14, logit_bias={NUM_TOKENS + 5: 100})) == content(chat(STORY, max_tokens=14))


def test_ignore_eos_adds_only_end_tokens(chat):
    # vLLM's reasoning parser has special tokens shown in the text.
    valid(re.sub(r"(<\|im_end\|>)+$", "", content(chat(EVEN, extra={"ignore_eos": True}))), EVEN)


@pytest.mark.skipif(HOST == "vllm", reason="vLLM's worker does this, and the tests have a stand-in for it")
def test_min_tokens_holds_as_far_as_the_constraint_can_go_on(chat):
    fields = {"logit_bias": {END: 100}, "max_tokens": 10}
    assert len(content(chat(extra=written_in("regex", r"\d+") | {"min_tokens": 5}, **fields))) == 5
    assert len(content(chat(extra=written_in("regex", r"\d{1,3}") | {"min_tokens": 5}, **fields))) == 3


def test_each_of_n_choices_has_its_own_budget(chat):
    # SGLang's seeded sampler needs a compiled kernel that its CPU environment lacks.
    seed = 1 if HOST == "vllm" else openai.omit
    choices = chat(STORY, n=3, temperature=1, seed=seed, max_tokens=16).choices
    assert len(choices) == 3
    assert len({str(valid(choice.message.content, STORY)) for choice in choices}) > 1


def test_a_cancelled_request_leaves_the_next_one_whole(chat):
    expected = content(chat(STORY, max_tokens=14))
    with chat(STORY, max_tokens=200, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
    assert content(chat(STORY, max_tokens=14)) == expected


@pytest.mark.skipif(HOST == "vllm", reason="test_vllm.py does this, where it can see the batch")
def test_256_requests_at_once_through_preemption(server):
    async def ask_all():
        async with openai.AsyncOpenAI(**server.options, timeout=900) as client:
            requests = (request(small_schema(index), max_tokens=9) for index in range(256))
            return await asyncio.gather(*(client.chat.completions.create(**fields) for fields in requests))

    for index, reply in enumerate(asyncio.run(ask_all())):
        valid(content(reply), small_schema(index))
    server.wait_for("[Rr]etract.*#retracted_reqs: [1-9]")
