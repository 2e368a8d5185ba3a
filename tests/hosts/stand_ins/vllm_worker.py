"""Stands in for vLLM's worker, whose kernels need a GPU. Everything else in the engine is vLLM's own.

A request may carry `extra_args["draft"]`, a guess at its whole output, from which the drafts are cut.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from tree_model import Model
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.uniproc_executor import UniProcExecutor
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput


@dataclass
class Sequence:
    params: object
    prompt_length: int
    tokens: list
    draft: list = field(default_factory=list)


class Worker:
    def __init__(self, config):
        self.model = Model(config.model_config.model)
        self.block_size = config.cache_config.block_size
        self.draft_length = config.num_speculative_tokens
        self.sequences, self.batch = {}, {}

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(block_size=self.block_size, num_kv_heads=1, head_size=1, dtype=torch.float32)
        return {"layer": FullAttentionManager.layer_config(spec)}

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def determine_available_memory(self):
        return 1 << 20

    def get_supported_tasks(self):
        return ("generate",)

    def __getattr__(self, name):
        return lambda *args, **kwargs: None

    def execute_model(self, step):
        for request in step.finished_req_ids:
            self.sequences.pop(request, None)
        if not self.sequences and len(self.model.states) > 1000:
            self.model.clear()
        computed = dict(zip(step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens))
        for new in step.scheduled_new_reqs:
            tokens = list(new.prefill_token_ids)
            self.sequences[new.req_id] = Sequence(new.sampling_params, len(new.prompt_token_ids), tokens)
            computed[new.req_id] = new.num_computed_tokens
        # The drafts to verify, or None for a request that is still in its prompt.
        self.batch = {}
        for request, count in step.num_scheduled_tokens.items():
            sequence = self.sequences[request]
            draft = sequence.draft[: len(step.scheduled_spec_decode_tokens.get(request, ()))]
            self.batch[request] = draft if computed[request] + count >= len(sequence.tokens) else None
        return None if self.batch else ModelRunnerOutput(req_ids=[])

    def sample_tokens(self, grammar_output):
        masks = {}
        if grammar_output is not None:
            requests, words = grammar_output.structured_output_request_ids, grammar_output.grammar_bitmask
            bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").astype(bool)
            masks = dict(zip(requests, torch.from_numpy(bits).split(1 + self.draft_length), strict=True))
        prefixes = {
            (request, position): (*self.sequences[request].tokens, *draft[:position])
            for request, draft in self.batch.items()
            if draft is not None
            for position in range(len(draft) + 1)
        }
        logits = dict(zip(prefixes, self.model.logits(list(prefixes.values())), strict=True)) if prefixes else {}
        sampled = []
        for request, draft in self.batch.items():
            sequence, tokens = self.sequences[request], []
            while draft is not None and tokens == draft[: len(tokens)]:
                mask = masks[request][len(tokens)] if request in masks else None
                tokens.append(sample(logits[request, len(tokens)], mask, sequence, len(tokens)))
            sequence.tokens += tokens
            written = len(sequence.tokens) - sequence.prompt_length
            sequence.draft = (sequence.params.extra_args or {}).get("draft", [])[written:][: self.draft_length]
            sampled.append(tokens)
        return ModelRunnerOutput(req_ids=list(self.batch), sampled_token_ids=sampled)

    def take_draft_token_ids(self):
        requests = [request for request in self.batch if request in self.sequences]
        return DraftTokenIds(requests, [list(self.sequences[request].draft) for request in requests])


def sample(logits, mask, sequence, offset):
    """The same token for the same seed and position, however the request was scheduled."""
    params = sequence.params
    for token, bias in (params.logit_bias or {}).items():
        logits[token] += bias
    if params.temperature > 0:
        generator = torch.Generator().manual_seed((params.seed or 0) * 10_000 + len(sequence.tokens) + offset)
        logits = logits / params.temperature - torch.empty_like(logits).exponential_(generator=generator).log()
    if mask is not None:
        assert mask.any(), "an empty mask"
        logits = logits.masked_fill(~mask, -torch.inf)
    return int(logits.argmax())


class Executor(UniProcExecutor):
    def _init_executor(self):
        self.driver_worker = Worker(self.vllm_config)

    def compile_or_warm_up_model(self):
        return []
