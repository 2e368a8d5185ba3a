// Writes 20 poems under Zod's JSON Schema and a token limit, one on each line, as the host's own tokenizer decodes them.
//
// Usage: node poems.js MAX_TOKENS

import assert from "node:assert/strict";

import { AutoModelForCausalLM, AutoTokenizer } from "@huggingface/transformers";
import { Constraint } from "railmask";
import { LogitsProcessor } from "railmask/transformers";
import { z } from "zod";

import { MODEL, OPTIONS } from "./model.js";

const limit = Number(process.argv[2]);
const tokenizer = await AutoTokenizer.from_pretrained(MODEL);
const model = await AutoModelForCausalLM.from_pretrained(MODEL, OPTIONS);
const schema = z.toJSONSchema(z.object({ poem: z.string().min(150).max(200) }));
const constraint = Constraint.jsonSchema(schema, { whitespace: "spaced" });
const processor = new LogitsProcessor(tokenizer, constraint, { maxNewTokens: limit });
tokenizer.padding_side = "left";

// The prompts differ in length, so the batch is padded. One processor serves all four calls.
const topics = ["rain", "the sea", "a lighthouse in winter", "cats", "the last train home"];
const chats = topics.map((topic) => [
  { role: "user", content: `Write a poem about ${topic}.\n${constraint.describe()}` },
]);
const prompts = chats.map((chat) =>
  tokenizer.apply_chat_template(chat, { tokenize: false, add_generation_prompt: true }),
);
const inputs = tokenizer(prompts, { padding: true });
let steered = 0;
for (let call = 0; call < 4; call++) {
  const options = { logits_processor: [processor], max_new_tokens: limit, do_sample: true, temperature: 0.8 };
  const output = await model.generate({ ...inputs, ...options });
  const rows = output.tolist().map((row) => row.slice(inputs.input_ids.dims[1]));
  const texts = tokenizer.batch_decode(rows, { skip_special_tokens: true, clean_up_tokenization_spaces: false });
  for (const [row, result] of processor.results(output).entries()) {
    assert.equal(result.text, texts[row]);
    steered += result.steered;
    console.log(texts[row]);
  }
}
console.error(`the limit steered ${steered} of them`);
