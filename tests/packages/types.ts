// The packed types, as a user's compiler sees them beside those of transformers.js and Zod. It is never run.

import { LogitsProcessorList, pipeline } from "@huggingface/transformers";
import { Constraint, Guide, Vocabulary } from "railmask";
import { LogitsProcessor } from "railmask/transformers";
import { z } from "zod";

const generator = await pipeline("text-generation", "model");
const processor = new LogitsProcessor(generator.tokenizer, z.object({ poem: z.string() }), { maxNewTokens: 80 });
const processors = new LogitsProcessorList();
processors.push(processor);
await generator("prompt", { logits_processor: processors, max_new_tokens: 80 });
processor.result().value.poem satisfies string;
// @ts-expect-error The schema has no such key.
void processor.result().value.title;

new LogitsProcessor(generator.tokenizer, [Constraint.regex("a")]).result().value satisfies string;
Constraint.choice(["yes", "no"]).parse("no") satisfies "yes" | "no";
Constraint.jsonSchema(z.int(), { exact: true }).parse("1") satisfies number;
// @ts-expect-error There is no such style.
Constraint.jsonSchema({}, { whitespace: "none" });

using guide = new Guide(Vocabulary.fromTransformers(generator.tokenizer), { type: "integer" }, { budget: 8 });
guide.fillMask(new Int32Array(1536));
