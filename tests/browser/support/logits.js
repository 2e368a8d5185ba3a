// Compares the page's own model with the native runner.

import { execFileSync } from "node:child_process";

import { example } from "./servers.js";

/** The headers with which a page may use threads. */
export const ISOLATING = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

/** A chat that asks for the capital of France, in the default model's tokens. */
export const PROMPT_TOKENS = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198];

/** The page takes a thread for every two cores that it is told of. */
export const claimCores = (page, cores) =>
  page.addInitScript((value) => Object.defineProperty(navigator, "hardwareConcurrency", { value }), cores);

/** The whole row of logits after these tokens, from the llama.cpp in the page's worker. It must have no run. */
export function pageLogits(page, tokens) {
  const worker = page.workers().find((worker) => /runtime-\w+\/worker\.js$/.test(worker.url()));
  return worker.evaluate((tokens) => {
    const { llama } = globalThis;
    llama.wipe();
    const entries = tokens.flatMap((token, at) => [token, at, 0, Number(at === tokens.length - 1)]);
    if (llama.decode(Uint32Array.from(entries)) !== 0) throw new Error(llama.errors());
    return [...llama.logits(tokens.length - 1)];
  }, tokens);
}

/** The same from the native runner. Its example program prints them. */
export const nativeLogits = (model, tokens) =>
  JSON.parse(execFileSync(example("logits"), [model, ...tokens], { maxBuffer: 1 << 24 }));

/** `doctor`'s measure: the standard deviation of the difference, over that of the reference. */
export function difference(logits, reference) {
  const deviation = (numbers) => {
    const mean = numbers.reduce((sum, number) => sum + number) / numbers.length;
    return Math.sqrt(numbers.reduce((sum, number) => sum + (number - mean) ** 2, 0) / numbers.length);
  };
  return deviation(logits.map((logit, at) => logit - reference[at])) / deviation(reference);
}
