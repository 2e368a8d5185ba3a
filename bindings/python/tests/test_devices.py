"""Masks on tensors of each type, on the CPU and on a CUDA card if there is one. It needs no model and no network."""

import json

import pytest
import torch
import transformers

import railmask
from railmask.transformers import LogitsProcessor

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card"))]
SCHEMA = {"type": "array", "items": {"type": "string", "maxLength": 3}, "minItems": 2}
END, WIDTH = 256, 300
VOCABULARY = railmask.Vocabulary([bytes([byte]) for byte in range(256)] + [b"</s>"], special_tokens=[END])

pytestmark = [
    pytest.mark.parametrize("device", DEVICES),
    pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16]),
]


@pytest.mark.parametrize("trace", [False, True])
def test_scores_keep_their_device_and_type_and_agree_with_float32_on_the_cpu(device, dtype, trace):
    torch.manual_seed(0)
    processor, reference = (LogitsProcessor(VOCABULARY, SCHEMA, 16, trace=trace) for _ in range(2))
    tokens = torch.arange(8).unsqueeze(1)
    for _ in range(16):
        # Whole numbers below 257 are exact in each type, so there are no ties.
        scores = torch.stack([torch.randperm(WIDTH) - 150 for _ in tokens]).to(device, dtype)
        before = scores.clone()
        masked, expected = processor(tokens.to(device), scores), reference(tokens, scores.float().cpu())
        assert (masked.device, masked.dtype) == (scores.device, dtype) and torch.equal(scores, before)
        assert torch.equal(masked.float().cpu(), expected)
        tokens = torch.cat([tokens, expected.argmax(-1, keepdim=True)], dim=1)
    for result, expected in zip(processor.results(tokens), reference.results(tokens), strict=True):
        assert len(result.value) >= 2 and result.trace()["steps"] == expected.trace()["steps"]
        assert (result.cuts, result.steered) == (expected.cuts, expected.steered)


@pytest.mark.parametrize(
    ("token", "logit", "message"),
    [(299, "nan", "NaN.*device"), (91, "inf", "infinite.*device"), (slice(91, 92), "-inf", "another")],
)
def test_bad_logits_blame_the_model_or_the_device(device, dtype, token, logit, message):
    scores = torch.zeros(2, WIDTH, device=device, dtype=dtype)
    scores[1, token] = float(logit)
    with pytest.raises(railmask.LogitsError, match=message) as raised:
        LogitsProcessor(VOCABULARY, SCHEMA)(torch.tensor([[1], [2]], device=device), scores)
    assert (raised.value.row, raised.value.step) == (1, 0)


def test_a_model_on_the_device_samples_valid_outputs(device, dtype):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=WIDTH, eos_token_id=END, pad_token_id=END, **sizes)
    model, processor = transformers.LlamaForCausalLM(config).to(device, dtype), LogitsProcessor(VOCABULARY, SCHEMA, 20)
    settings = {"max_new_tokens": 20, "do_sample": True, "num_return_sequences": 4}
    output = model.generate(torch.tensor([[1]], device=device), logits_processor=[processor], **settings)
    for row in output[:, 1:].tolist():
        items = json.loads(bytes(token for token in row if token != END))
        assert len(items) >= 2 and all(len(item) <= 3 for item in items)


def test_mask_logits_works_where_the_logits_are(device, dtype):
    mask = torch.zeros(VOCABULARY.mask_words, dtype=torch.int32)
    railmask.Guide(VOCABULARY, SCHEMA).fill_mask(mask)
    logits = railmask.mask_logits(torch.zeros(WIDTH, device=device, dtype=dtype), mask)
    assert logits.isfinite().nonzero().tolist() == [[ord("[")]]
