// The engine in WebAssembly against the native one.

import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { dataFile, example, root } from "./support/servers.js";
import { expect, test } from "./support/test.js";

for (const name of ["llama3.tokenizer.json", "mistral.vocab.gguf"]) {
  test(`the worker's masks equal the native ones on the reported cases, with ${name}`, async ({ page, files }) => {
    const vocabulary = dataFile(`vocab/${name}`);
    test.skip(!vocabulary, "needs the public data");
    const lines = execFileSync(example("native_masks"), [vocabulary, join(root, "tests/cases/reported.jsonl")], {
      encoding: "utf8",
      maxBuffer: 2 ** 28,
    });
    const cases = lines.trim().split("\n").map(JSON.parse);
    expect(cases.length).toBeGreaterThan(45);

    await page.route("**/blank", (route) => route.fulfill({ contentType: "text/html", body: "<input type=file>" }));
    await page.goto(`${files.url}blank`);
    await page.locator("input").setInputFiles(vocabulary);
    const inBrowser = await page.evaluate(async (cases) => {
      const { loadModule, startWorker } = await import("./host.js");
      const worker = startWorker(await loadModule());
      const answer = () =>
        new Promise((resolve, reject) => {
          worker.onmessage = ({ data }) => {
            const { Ok, Err } = JSON.parse(data);
            return Err ? reject(new Error(Err)) : resolve(Ok);
          };
          worker.onerror = reject;
        });
      const ask = (name, question, file) => (worker.postMessage([name, JSON.stringify(question), file]), answer());
      await answer();
      const [{ vocabulary_hash }] = await ask("vocabulary", [], document.querySelector("input").files[0]);

      const results = [];
      for (const { id, source, style, tokens } of cases) {
        const hashes = [];
        for (let step = 0; step <= tokens.length; step++) {
          const output = { vocabulary: vocabulary_hash, ids: tokens.slice(0, step), text: "" };
          const mask = await ask("mask", { rules: { source, style, documents: {}, composition: {} }, output });
          hashes.push(
            mask.reduce((hash, word) => Math.imul(((hash << 5) | (hash >>> 27)) ^ word, 0x9e3779b1) >>> 0, 0),
          );
        }
        results.push({ id, hashes });
      }
      return results;
    }, cases);
    expect(inBrowser).toEqual(cases.map(({ id, hashes }) => ({ id, hashes })));
  });
}
