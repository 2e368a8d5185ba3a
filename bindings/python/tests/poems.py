"""Twenty poems with room, and twenty under tight limits, from each host with the default model: `poems.py GGUF`.

`make test-wheel` runs it against each way to install the package. The hosts decode the text, and `jsonschema` judges it.
"""

import json
import sys

import jsonschema
import llama_cpp
import torch
import transformers

import railmask.llama_cpp
import railmask.transformers
from support import MODEL, Poem, ask

CHAT = ask("Write a poem about the sea.")
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
llm = llama_cpp.Llama(sys.argv[1], n_threads=torch.get_num_threads(), verbose=False)


def from_transformers(limit, count):
    inputs = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    processor = railmask.transformers.LogitsProcessor(tokenizer, Poem, max_new_tokens=limit)
    settings = {"max_new_tokens": limit, "do_sample": True, "num_return_sequences": count}
    output = model.generate(**inputs, logits_processor=[processor], **settings)
    return tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)


def from_llama_cpp(limit, count):
    settings = {
        "logits_processor": [railmask.llama_cpp.LogitsProcessor(llm, Poem, max_tokens=limit)],
        "max_tokens": limit,
    }
    replies = [llm.create_chat_completion(CHAT, temperature=0.8, seed=seed, **settings) for seed in range(count)]
    return [reply["choices"][0]["message"]["content"] for reply in replies]


print(railmask.__file__)
least = len(railmask.Guide(railmask.Vocabulary.from_llama_cpp(llm), Poem).finishing_tokens())
for generate in [from_transformers, from_llama_cpp]:
    for limits in [[80], [least, least + 1, least + 3, least + 8]]:
        texts = [text for limit in limits for text in generate(limit, 20 // len(limits))]
        for text in texts:
            jsonschema.validate(json.loads(text), Poem.model_json_schema())
        print(f"{generate.__name__}, limits {limits}: {len(texts)} valid, {len(set(texts))} different: {texts[-1]!r}")
