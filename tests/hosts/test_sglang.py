"""SGLang's own grammar manager, requests and mask builders, for what its server cannot do without a GPU."""

import json
import subprocess
import sys
from array import array
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from cases import AMBIGUOUS, CITY, EVEN, STORY, valid
from model import CALL, END, END_THINK, LONG_WORD, NUM_LOGITS, THINK
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.disaggregation.mode import DisaggregationMode
from sglang.srt.hf_transformers import get_tokenizer
from sglang.srt.managers.req import Req
from sglang.srt.managers.scheduler_components.request_list import IndexedReqList, ListKind, move
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context, get_parallel
from sglang.srt.sampling.grammar_mask import build_grammar_mask, build_verify_grammar_mask
from sglang.srt.sampling.host_verify_tree import HostVerifyTree
from sglang.srt.sampling.sampling_params import SamplingParams
from tree_model import Model

import railmask.sglang

CALL_TAG = {"type": "tag", "begin": "<tool_call>", "content": {"type": "json_schema", "json_schema": EVEN}}
CALL_TAG = json.dumps({"type": "structural_tag", "format": CALL_TAG | {"end": "</tool_call>"}})


@pytest.fixture(scope="module")
def tokenizer(model):
    return get_tokenizer(model)


@pytest.fixture(scope="module")
def language_model(model):
    return Model(model)


@pytest.fixture
def start(tokenizer):
    """Starts a grammar manager with these server settings. What it returns admits a request."""
    load_plugins()

    def start(mode=DisaggregationMode.NULL, **settings):
        settings = {"grammar_backend": "railmask", "reasoning_parser": "qwen3"} | settings
        stack.enter_context(get_context().override_server_args(**settings))
        stack.enter_context(get_parallel().override(pp_rank=0, tp_rank=0))
        config = SimpleNamespace(vocab_size=NUM_LOGITS, hf_eos_token_id={END}, think_end_ids=[END_THINK])
        group = SimpleNamespace(world_size=1, first_rank=0, is_first_rank=True)
        scheduler = SimpleNamespace(server_args=None, tokenizer=tokenizer, model_config=config, pp_group=None)
        vars(scheduler).update(dp_tp_group=group, dp_tp_cpu_group=None, disaggregation_mode=mode)
        manager, waiting = GrammarManager(scheduler), IndexedReqList(ListKind.WAITING, abort=None)

        def admit(think=False, **fields):
            prompt = tokenizer.encode("<|im_start|>user\nA story.<|im_end|>\n<|im_start|>assistant\n") + [THINK] * think
            params = SamplingParams(**{"max_new_tokens": 20} | fields)
            req = Req("request", "", array("q", prompt), params, eos_token_ids={END}, require_reasoning=think)
            if manager.process_req_with_grammar(req):
                req.grammar.exception()
                assert manager.get_ready_grammar_requests() == [req]
                move([req], waiting)
            return req

        admit.manager = manager
        return admit

    with ExitStack() as stack:
        yield start


def allows(req, tokenizer, text):
    """Whether the masks allow the text and then the end token."""
    for token in [*tokenizer.encode(text), END]:
        logits = torch.zeros(1, NUM_LOGITS)
        build_grammar_mask([req.grammar], vocab_size=NUM_LOGITS, device="cpu").apply(logits)
        if logits[0, token] < 0:
            return False
        req.grammar.accept_token(token)
    return True


def decode(req, language_model, bias, guess=None):
    """Greedy decoding. With a guess at the output, each step verifies a tree of drafts: a chain of three tokens from
    the guess, and one wrong token beside each of them."""
    output, steps = [], 0
    while len(output) < req.sampling_params.max_new_tokens and END not in output and not req.to_finish:
        chain = [*(guess or [])[len(output) :], END, END, END][:3]
        wrong = [END_THINK, END, CALL][steps % 3]
        draft = [0] if guess is None else [0, *chain, *[wrong] * 3]
        parents = [None, 0, 1, 2, 0, 1, 2][: len(draft)]
        children, siblings = ([-1], [-1]) if guess is None else ([1, 2, 3, -1, -1, -1, -1], [-1, 4, 5, 6, -1, -1, -1])
        paths = []
        for token, parent in zip(draft, parents, strict=True):
            paths.append((*req.origin_input_ids, *output) if parent is None else (*paths[parent], token))
        logits = language_model.logits(paths)
        for token, amount in bias.items():
            logits[:, token] += amount
        tree = HostVerifyTree.from_host(*(torch.tensor([row]) for row in (children, siblings, draft)))
        build_verify_grammar_mask(grammars=[req.grammar], tree=tree, vocab_size=NUM_LOGITS, device="cpu").apply(logits)
        node, steps = 0, steps + 1
        while node is not None and not req.grammar.is_terminated():
            assert logits[node].max() > -torch.inf, "an empty mask"
            output.append(int(logits[node].argmax()))
            req.grammar.accept_token(output[-1])
            node = next((n for n, parent in enumerate(parents) if parent == node and draft[n] == output[-1]), None)
    return output[: req.sampling_params.max_new_tokens], steps


@pytest.mark.parametrize(
    ("fields", "bias"),
    [
        ({"json_schema": json.dumps(STORY)}, {}),
        ({"json_schema": json.dumps(STORY), "think": True}, {END_THINK: -100}),
        ({"json_schema": json.dumps(STORY), "think": True}, {END_THINK: 100}),
        ({"structural_tag": CALL_TAG, "think": True}, {CALL: 100}),
        ({"regex": r"\d+", "min_new_tokens": 7}, {END: 100}),
    ],
    ids=["no reasoning", "long reasoning", "short reasoning", "a call ends the reasoning", "min_new_tokens"],
)
def test_trees_of_drafts_change_no_output(start, tokenizer, language_model, fields, bias):
    admit = start()
    expected, _ = decode(admit(**fields), language_model, bias)
    answer = tokenizer.decode(expected, skip_special_tokens=True).split("</think>", 1)[-1]
    if "regex" in fields:
        assert answer.isdigit() and len(answer) == 7
    else:
        valid(
            answer.removeprefix("<tool_call>").removesuffix("</tool_call>"), STORY if "json_schema" in fields else EVEN
        )
    output, steps = decode(admit(**fields), language_model, bias, expected)
    assert output == expected and steps <= len(expected) / 3
    spoilt = [100 if index % 3 == 1 else token for index, token in enumerate(expected)]
    assert decode(admit(**fields), language_model, bias, spoilt)[0] == expected


def test_a_guide_that_fails_among_drafts_aborts_its_request(start, tokenizer, language_model):
    req = start()(ebnf=AMBIGUOUS, max_new_tokens=100)
    output, _ = decode(req, language_model, {LONG_WORD: 100}, [LONG_WORD] * 100)
    assert (req.to_finish.status_code, "too ambiguous" in req.to_finish.message) == (500, True)
    assert set(tokenizer.decode(output, skip_special_tokens=True)) <= set("abcdefghijklmnopqrstuvwxyz ()")


@pytest.mark.parametrize(("own_budget", "length"), [(None, 5), (2, 2), (1000, 10)])
def test_the_limit_on_reasoning(start, language_model, own_budget, length):
    custom = own_budget and {"thinking_budget": own_budget}
    req = start()(regex=r"\d{4,}", think=True, max_new_tokens=15, custom_params=custom)
    # Four digits and the closing marker leave ten tokens.
    assert decode(req, language_model, {END_THINK: -100})[0].index(END_THINK) == length


def test_a_parameter_of_the_wrong_type_is_a_400(start):
    assert start()(regex="a", max_new_tokens=2.5).to_finish.status_code == 400


def test_a_server_that_only_prefills_has_no_budget(start):
    assert start(DisaggregationMode.PREFILL)(json_schema=json.dumps(CITY), max_new_tokens=1).to_finish is None
    assert start()(json_schema=json.dumps(CITY), max_new_tokens=1).to_finish.status_code == 400


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        ({}, ["", " ", "\n   "]),
        ({"constrained_json_disable_any_whitespace": True}, [""]),
        ({"constrained_json_max_whitespace_cnt": 2}, ["", " ", "\t\t"]),
        ({"constrained_json_whitespace_pattern": r"\t*"}, ["", "\t\t"]),
    ],
)
def test_whitespace_settings(start, tokenizer, settings, allowed):
    admit = start(**settings)
    gaps = ["", " ", "\t\t", "\n   "]
    assert [gap for gap in gaps if allows(admit(json_schema=json.dumps(EVEN)), tokenizer, f'{{"n":{gap}2}}')] == allowed


def test_sglangs_own_forms_of_a_constraint(start, tokenizer):
    admit = start(reasoning_parser=None)
    assert allows(admit(json_schema="$$ANY$$"), tokenizer, "[1, null]")
    older = {"structures": [{"begin": "<f>", "schema": None, "end": "</f>"}], "triggers": ["<f"]}
    for at_least_one in (False, True):
        tag = json.dumps(older | {"at_least_one": at_least_one})
        assert allows(admit(structural_tag=tag), tokenizer, "<f>[1]</f>")
        assert not allows(admit(structural_tag=tag), tokenizer, "<f>one</f>")
        assert allows(admit(structural_tag=tag), tokenizer, "No call.") == (not at_least_one)
    for malformed in ("[", "[]", '{"structures": [1]}', '{"format": {"type": "other"}}'):
        assert admit(structural_tag=malformed).to_finish.status_code == 400


def test_an_answer_inside_a_models_own_frame(start, tokenizer):
    def frame(content):
        elements = [{"type": "token", "token": CALL}, content]
        return {"type": "structural_tag", "format": {"type": "sequence", "elements": elements}}

    backend = start(reasoning_parser=None).manager.grammar_backend
    schema = backend.dispatch_json('{"const": 1}')
    for answer in (schema, backend.dispatch_regex("1"), backend.dispatch_ebnf('root ::= "1"')):
        for text in ("<tool_call>1", "<tool_call>2", "1"):
            framed = backend.compile_framed_grammar(answer, frame)
            framed.bind([END], None, 0)
            assert allows(SimpleNamespace(grammar=framed), tokenizer, text) == (text == "<tool_call>1")


def test_the_cache_holds_none_of_the_compilers_memory(start, monkeypatch):
    monkeypatch.setenv("RAILMASK_OPTIONS", json.dumps({"memory_limit": 16 << 20}))
    admit = start(reasoning_parser=None)
    for index in range(12):  # Three of them fill the limit.
        choices = [f"{index} {item} {'x' * 100}" for item in range(1000)]
        req = admit(json_schema=json.dumps({"enum": choices}), max_new_tokens=200)
        assert req.to_finish is None, req.to_finish.message
        req.grammar = None


def test_an_unknown_version_is_refused(start, monkeypatch):
    monkeypatch.setattr(railmask.sglang, "version", lambda name: "1.1.0")
    with pytest.raises(RuntimeError, match=r"knows only its 1\.0 releases; this is SGLang 1\.1\.0"):
        start()


def test_nothing_is_hooked_until_railmask_is_chosen():
    script = """
import sys
from sglang.srt.constrained.base_grammar_backend import GRAMMAR_BACKEND_REGISTRY
from sglang.srt.plugins import HookRegistry, load_plugins
load_plugins()
assert "railmask" in GRAMMAR_BACKEND_REGISTRY
assert not HookRegistry._hooks and "railmask.sglang.backend" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
