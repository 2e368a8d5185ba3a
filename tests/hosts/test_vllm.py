"""vLLM's own engine, scheduler and structured-output manager, in this process, with a real model's logits."""

import gc
import json
import re

import pytest
from cases import AMBIGUOUS, BACK_REFERENCE, CITY, EVEN, STORY, small_schema, valid
from model import CALL, END, END_THINK, LONG_WORD, NUM_TOKENS, THINK
from vllm import LLM, SamplingParams
from vllm.config import KVTransferConfig
from vllm.sampling_params import StructuredOutputsParams

import railmask.vllm
from railmask._serving import Answer

DRAFTS = {"speculative_config": {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}}
CALL_TAG = {"type": "tag", "begin": "<tool_call>", "content": {"type": "json_schema", "json_schema": EVEN}}
CALL_TAG = json.dumps({"type": "structural_tag", "format": CALL_TAG | {"end": "</tool_call>"}})


class Engine:
    def __init__(self, model, structured=None, **settings):
        settings = {"max_model_len": 128, "max_num_seqs": 256, "reasoning_parser": "qwen3"} | settings
        config = railmask.vllm.config(**structured or {})
        self.llm = LLM(model, structured_outputs_config=config, enforce_eager=True, **settings)
        self.core = self.llm.llm_engine.engine_core.engine_core
        self.tokenizer = self.llm.get_tokenizer()
        self.prompt = self.tokenizer.encode("<|im_start|>user\nA story.<|im_end|>\n<|im_start|>assistant\n")

    def prompt_for(self, think):
        return {"prompt_token_ids": [*self.prompt, THINK] if think else [*self.prompt, THINK, END_THINK]}

    def run_all(self, requests, think=False):
        return self.llm.generate([self.prompt_for(think)] * len(requests), requests, use_tqdm=False)

    def run(self, constraint, think=False, **fields):
        return self.run_all([params(constraint, **fields)], think)[0].outputs[0]

    def record(self, monkeypatch, name, describe):
        """What `describe` makes of the result of each call to a method of the scheduler."""
        seen, method = [], getattr(self.core.scheduler, name)

        def recorded(*args, **kwargs):
            result = method(*args, **kwargs)
            seen.append(describe(result))
            return result

        monkeypatch.setattr(self.core.scheduler, name, recorded)
        return seen


def params(constraint, draft=(), **fields):
    fields = {"temperature": 0, "max_tokens": 16, "extra_args": {"draft": list(draft)}} | fields
    return SamplingParams(structured_outputs=constraint and StructuredOutputsParams(**constraint), **fields)


@pytest.fixture(scope="module")
def engine(model):
    return Engine(model)


@pytest.fixture(scope="module", params=[False, True], ids=["in step", "asynchronous"])
def drafting(model, request):
    return Engine(model, async_scheduling=request.param, **DRAFTS)


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"json": json.dumps({"type": "string"})}, r'".*"'),
        ({"json_object": True}, r"\{.*\}"),
        ({"regex": r"[A-Z][a-z ]+\?"}, r"[A-Z][a-z ]+\?"),
        ({"choice": ["a.b", "é|東"]}, r"a\.b|é\|東"),
        ({"grammar": 'root ::= "(" root ")" | [a-z ]+'}, r"\(*[a-z ]+\)*"),
        ({"grammar": 'start: WORD ("," WORD)* ";"\nWORD: /[a-z]+/'}, r"[a-z]+(,[a-z]+)*;"),
        ({"structural_tag": CALL_TAG}, r"<tool_call>\{.*\}</tool_call>"),
    ],
    ids=["json", "json_object", "regex", "choice", "GBNF", "Lark", "structural_tag"],
)
def test_every_kind_is_closed_within_max_tokens(engine, constraint, pattern):
    assert re.fullmatch(pattern, engine.run(constraint, max_tokens=10).text, re.DOTALL)


def test_the_older_form_of_a_structural_tag(engine):
    structure = {"begin": "<tool_call>", "schema": EVEN, "end": "</tool_call>"}
    tag = json.dumps({"structures": [structure], "triggers": ["<tool_call>"]})
    text = engine.run({"structural_tag": tag}, logit_bias={CALL: 100}, max_tokens=12).text
    valid(re.match("<tool_call>(.*?)</tool_call>", text, re.DOTALL)[1], EVEN)


def test_the_context_limits_the_budget(engine):
    prompt = {"prompt_token_ids": [*engine.prompt * 20, THINK, END_THINK][-112:]}
    output = engine.llm.generate(prompt, params({"json": STORY}, max_tokens=100), use_tqdm=False)[0].outputs[0]
    valid(output.text, STORY)
    assert len(output.token_ids) == 16


def test_settings_can_be_used_again(engine):
    request = params({"choice": ["yes", "no"]})
    assert {engine.run_all([request])[0].outputs[0].text for _ in range(2)} <= {"yes", "no"}


def test_refusals_leave_the_rest_of_the_batch_alone(engine, caplog):
    requests = [params({"json": BACK_REFERENCE}), params({"json": CITY}, max_tokens=2), params({"json": "{"})]
    *refused, good, free = engine.run_all([*requests, params({"json": EVEN}), params(None, max_tokens=3)])
    for reply, cause in zip(refused, ["back-reference", "too small", "JSON"], strict=True):
        assert (reply.outputs[0].finish_reason, reply.outputs[0].text) == ("error", "")
        assert cause in caplog.text
    valid(good.outputs[0].text, EVEN)
    assert len(free.outputs[0].token_ids) == 3


def test_the_prefill_of_a_split_deployment_is_not_refused(engine, monkeypatch):
    backend = engine.core.structured_output_manager.backends["railmask"]
    transfer = KVTransferConfig(kv_connector="NixlConnector", kv_role="kv_both")
    monkeypatch.setattr(backend.vllm_config, "kv_transfer_config", transfer)
    prefill = params({"json": CITY}, max_tokens=1, extra_args={"kv_transfer_params": {"do_remote_decode": True}})
    served, refused = engine.run_all([prefill, params({"json": CITY}, max_tokens=1)])
    assert served.outputs[0].text.startswith("{")
    assert refused.outputs[0].finish_reason == "error"


def test_whitespace_settings(engine, model):
    def gaps(engine, **settings):
        text = engine.run({"json": EVEN, **settings}, max_tokens=30).text
        valid(text, EVEN)
        return set(re.findall(r"\s+", text))

    assert gaps(engine)
    assert not gaps(engine, disable_any_whitespace=True)
    assert gaps(engine, whitespace_pattern="\t") == {"\t"}
    assert not gaps(Engine(model, {"disable_any_whitespace": True}))


def test_additional_properties_and_the_servers_options(model, monkeypatch):
    monkeypatch.setenv("RAILMASK_OPTIONS", '{"extra_keys": "allow"}')
    engine = Engine(model)
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "minProperties": 2}
    assert len(valid(engine.run({"json": schema}).text, schema)) >= 2
    assert engine.run({"json": schema, "disable_additional_properties": True}).finish_reason == "error"


@pytest.mark.parametrize("options", ['{"exakt": true}', "exact", '{"whitespace": "some"}'])
def test_bad_options_stop_the_server_from_starting(model, monkeypatch, options):
    monkeypatch.setenv("RAILMASK_OPTIONS", options)
    with pytest.raises(ValueError, match=r"RAILMASK_OPTIONS|bounded"):
        Engine(model)


def test_ignore_eos_goes_on_with_end_tokens(engine):
    output = engine.run({"choice": ["yes"]}, ignore_eos=True, max_tokens=6)
    assert (output.text, list(output.token_ids[-3:])) == ("yes", [END] * 3)


def thought_and_answer(engine, output):
    tokens = list(output.token_ids)
    end = tokens.index(END_THINK)
    return tokens[:end], engine.tokenizer.decode(tokens[end + 1 :], skip_special_tokens=True)


def test_reasoning_gets_half_of_what_the_answer_can_spare(engine):
    def run(**fields):
        output = engine.run({"regex": r"\d{4,}"}, think=True, max_tokens=15, logit_bias={END_THINK: -100}, **fields)
        thought, answer = thought_and_answer(engine, output)
        assert re.fullmatch(r"\d{4,}", answer)
        return len(thought)

    # Four digits and the closing marker leave ten tokens.
    assert run() == 5
    assert run(thinking_token_budget=1000) == 10


def test_a_tool_call_ends_the_reasoning_only_if_it_is_allowed_and_fits(engine):
    def run(constraint, max_tokens):
        return engine.run(constraint, think=True, max_tokens=max_tokens, logit_bias={CALL: 100})

    called = run({"structural_tag": CALL_TAG}, 20)
    assert (called.token_ids[0], END_THINK in called.token_ids) == (CALL, False)
    valid(re.fullmatch("<tool_call>(.*)</tool_call>", called.text, re.DOTALL)[1], EVEN)
    thought, answer = thought_and_answer(engine, run({"json": EVEN}, 14))
    assert thought and CALL not in thought
    valid(answer, EVEN)


@pytest.mark.parametrize("parser", ["deepseek_r1", "step3", "olmo3"])
def test_other_reasoning_parsers(model, parser):
    engine = Engine(model, reasoning_parser=parser)
    output = engine.run({"json": STORY}, think=True, max_tokens=24, logit_bias={END: 100, END_THINK: -100})
    thought, _, answer = output.text.partition("</think>")
    assert thought
    valid(answer, STORY)


def test_enable_in_reasoning_constrains_the_first_token(model):
    valid(Engine(model, {"enable_in_reasoning": True}).run({"json": EVEN}, think=True).text, EVEN)


@pytest.mark.parametrize("think", [False, True])
def test_drafts_change_no_output(engine, drafting, monkeypatch, think):
    cases = [
        ({"json": STORY}, {"max_tokens": 20, "logit_bias": {END_THINK: -100}}),
        ({"json": STORY}, {"max_tokens": 20, "logit_bias": {END_THINK: 18}, "temperature": 1, "seed": 1}),
        ({"json": EVEN}, {"max_tokens": 40, "logit_bias": {END_THINK: 100}}),
        ({"structural_tag": CALL_TAG}, {"max_tokens": 20, "logit_bias": {CALL: 100}}),
        ({"choice": ["yes"]}, {"max_tokens": 8, "ignore_eos": True}),
    ]
    plain = engine.run_all([params(constraint, **fields) for constraint, fields in cases], think)
    expected = [list(reply.outputs[0].token_ids) for reply in plain]
    steps = drafting.record(monkeypatch, "schedule", lambda step: step.total_num_scheduled_tokens > 0)

    def run(spoil):
        requests = [params(case[0], spoil(tokens), **case[1]) for case, tokens in zip(cases, expected, strict=True)]
        assert [list(reply.outputs[0].token_ids) for reply in drafting.run_all(requests, think)] == expected

    # The right drafts, which run on past the end.
    run(lambda tokens: [*tokens, END, 100, 100])
    assert sum(steps) < max(map(len, expected)) / 2
    wrong = [END, END_THINK, NUM_TOKENS + 1, CALL, 100]
    run(lambda tokens: [wrong[index // 3 % 5] if index % 3 == 1 else token for index, token in enumerate(tokens)])


def test_a_guide_that_fails_writes_nothing_unconstrained(engine, drafting):
    fields = {"max_tokens": 100, "logit_bias": {LONG_WORD: 100}}
    plain = engine.run({"grammar": AMBIGUOUS}, **fields)
    for draft in ([LONG_WORD] * 100, [*plain.token_ids[:-1], *engine.tokenizer.encode("ABC 123")]):
        failing, other = drafting.run_all([params({"grammar": AMBIGUOUS}, draft, **fields), params({"json": EVEN})])
        valid(other.outputs[0].text, EVEN)
        for output in (plain, failing.outputs[0]):
            assert output.finish_reason == "error"
            assert re.fullmatch("[a-z ]*", output.text)


def test_preemption_changes_no_output(engine, model, monkeypatch):
    def requests():
        return [params({"json": STORY}, max_tokens=28, temperature=1, seed=seed) for seed in range(4)]

    small = Engine(model, max_model_len=64, block_size=16, num_gpu_blocks_override=7, enable_prefix_caching=False)
    preemptions = small.record(monkeypatch, "_preempt_request", bool)
    outputs = [reply.outputs[0] for reply in small.run_all(requests(), think=True)]
    assert preemptions
    for output, reply in zip(outputs, engine.run_all(requests(), think=True), strict=True):
        valid(thought_and_answer(engine, output)[1], STORY)
        assert output.token_ids == reply.outputs[0].token_ids


def test_cancelled_requests_are_freed_and_leave_the_others_alone(engine, request):
    # A constraint counts against the memory limit until it is freed, which must not wait for a collection.
    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    expected, llm = engine.run({"json": STORY}).text, engine.llm.llm_engine
    names = ["kept", "compiling", "running"]
    ids = {name: llm.add_request(name, engine.prompt_for(False), params({"json": STORY})) for name in names}
    llm.abort_request([ids["compiling"]], internal=True)
    replies = {}
    while llm.has_unfinished_requests():
        replies |= {reply.request_id: reply for reply in llm.step()}
        if "running" in replies and len(replies["running"].outputs[0].token_ids) == 4:
            llm.abort_request([ids["running"]], internal=True)
    assert {name: reply.finished for name, reply in replies.items()} == {"kept": True, "running": False}
    assert replies["kept"].outputs[0].text == expected
    engine.run(None, max_tokens=2)
    assert not [item for item in gc.get_objects() if type(item) is Answer]


def test_256_sequences_at_once(engine, monkeypatch):
    def rows(output):
        return len(output.structured_output_request_ids) if output else 0

    sizes = engine.record(monkeypatch, "get_grammar_bitmask", rows)
    replies = engine.run_all([params({"json": small_schema(index)}, max_tokens=9) for index in range(256)])
    assert max(sizes) == 256
    for index, reply in enumerate(replies):
        valid(reply.outputs[0].text, small_schema(index))
