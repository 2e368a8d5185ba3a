// The package as plain files in Chromium, with no bundler. CHROMIUM is the browser's path.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { example, tokenizerJson } from "./support.js";

const loop = example("Your model goes here").replace('"railmask"', '"/dist/index.js"');
const pages = {
  "/index.html": "<!doctype html>",
  "/tokenizer.json": JSON.stringify(tokenizerJson),
  "/loop.js": loop.replace("console.log", "export default "),
  "/worker.js": loop.replace("console.log", "postMessage"),
};
const types = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

const server = createServer(async (request, response) => {
  const path = new URL(request.url, "http://localhost").pathname;
  const body = pages[path] ?? (await readFile(new URL(`..${path}`, import.meta.url)).catch(() => undefined));
  response.writeHead(body ? 200 : 404, {
    "content-type": types[extname(path)] ?? "text/plain",
    "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'",
  });
  response.end(body);
});
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
await once(server.listen(0, "127.0.0.1"), "listening");
after(() => browser.close().finally(() => server.close()));

async function inPage(work) {
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/index.html`);
  return page.evaluate(work);
}

test("the manual's loop runs in a page and in a worker", async () => {
  const scores = await inPage(async () => {
    const worker = new Worker("/worker.js", { type: "module" });
    const message = new Promise((onmessage, onerror) => Object.assign(worker, { onmessage, onerror }));
    return [(await import("/loop.js")).default, (await message).data];
  });
  assert.match(scores.join(), /^[123],[123]$/);
});

test("nothing works before the module is loaded, and a failed load can be tried again", async () => {
  const seen = await inPage(async () => {
    const { Constraint, Vocabulary, init } = await import("/dist/index.js");
    const { LogitsProcessor } = await import("/dist/transformers.js");
    const attempt = async () => {
      const vocabulary = await Vocabulary.fromFile(await (await fetch("/tokenizer.json")).blob());
      const processor = new LogitsProcessor(vocabulary, Constraint.regex("a"));
      return processor([[1n]], { data: new Float32Array(vocabulary.size) }).data.indexOf(0);
    };
    const early = await attempt().catch(String);
    const missing = await init("/missing.wasm").catch(() => "refused");
    await Promise.all([init(), init()]);
    return [early, missing, await attempt()];
  });
  assert.deepEqual(seen, ["RailmaskError: the engine is not loaded yet; call `await init()` first", "refused", 97]);
});
