// `npm run bench`: how quickly the page answers. It prints figures and judges nothing.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { ISOLATING, PROMPT_TOKENS, claimCores, difference, nativeLogits, pageLogits } from "./support/logits.js";
import { POEM, object } from "./support/playground.js";
import { dataFile, railmask, site } from "./support/servers.js";
import { expect, test } from "./support/test.js";

function report(name, times) {
  const at = (share) => times.toSorted((a, b) => a - b)[Math.floor(share * (times.length - 1))].toFixed(1);
  console.log(`${name}: median ${at(0.5)} ms, 95th percentile ${at(0.95)} ms, worst ${at(1)} ms, of ${times.length}`);
}

test("from an edit to its new mask, with 128,256 tokens", async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.openVocabulary(dataFile("vocab/llama3.tokenizer.json"));
  await expect(playground.vocabulary).toContainText("128,256");
  await playground.click("Manual");
  await playground.output.fill('{"poem": "');

  // Each edit gives the string another limit, and so the step another count of allowed tokens.
  const limited = (at) => object({ poem: { type: "string", maxLength: 1 + (at % 12) }, [`key${at}`]: POEM });
  const patterned = (at) =>
    object({ poem: { type: "string", pattern: `^[a-${String.fromCharCode(98 + (at % 24))} ]{1,${at + 20}}$` } });
  for (const [name, schema] of Object.entries({ "a length": limited, "a pattern": patterned })) {
    const texts = Array.from({ length: 40 }, (_, at) => JSON.stringify(schema(at), null, 2));
    const times = await playground.editor.evaluate(async (editor, texts) => {
      const step = document.querySelector(".step");
      const allowed = () => step.querySelector(".fact dd")?.textContent;
      const times = [];
      for (const text of texts) {
        editor.focus();
        editor.dispatchEvent(new KeyboardEvent("keydown", { key: "a", ctrlKey: true, bubbles: true }));
        const clipboardData = new DataTransfer();
        clipboardData.setData("text/plain", text);
        const [before, start] = [allowed(), performance.now()];
        await new Promise((done) => {
          const observer = new MutationObserver(() => allowed() !== before && done(observer.disconnect()));
          observer.observe(step, { subtree: true, childList: true, characterData: true });
          editor.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
        });
        times.push(performance.now() - start);
        await new Promise((rested) => setTimeout(rested, 150));
      }
      return times;
    }, texts);
    report(`an edit of ${name}`, times);
  }
});

test("scrolling and stepping through 5,000 tokens", async ({ playground, files, page }) => {
  await playground.open(files.url);
  const trace = JSON.parse(readFileSync(join(site, "gallery/poem.trace.json"), "utf8"));
  const inside = trace.steps.slice(10, 30).filter(({ token }) => /^[ a-z]+$/.test(token.bytes));
  trace.steps = [...trace.steps.slice(0, 10), ...Array.from({ length: 4990 }, (_, at) => inside[at % inside.length])];
  trace.header.request.constraint = { schema: JSON.stringify(object({ poem: { type: "string" } })) };
  await playground.drop("long.trace.json", JSON.stringify(trace));
  await expect(playground.chips).toHaveCount(5000);
  await page.waitForTimeout(3000);

  const frames = (action) =>
    playground.path.getByRole("listbox").evaluate(async (list, action) => {
      const times = [];
      for (let frame = 0, last = await new Promise(requestAnimationFrame); frame < 150; frame++) {
        if (action === "scroll") list.scrollTop += 30;
        else list.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true }));
        const now = await new Promise(requestAnimationFrame);
        times.push(now - last);
        last = now;
      }
      return times;
    }, action);
  report("a frame while scrolling", await frames("scroll"));
  await playground.path.getByRole("listbox").press("End");
  report("a frame while stepping", await frames("step"));
});

test("showing a pasted output", async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.write({ type: "array", items: object({ name: { type: "string" }, age: { type: "integer" } }) });
  await playground.click("Manual");
  for (const rows of [300, 1200, 3600]) {
    const text = JSON.stringify(Array.from({ length: rows }, (_, age) => ({ name: "Ada", age })));
    if (rows > 300) await playground.click("Start over");
    const time = await playground.output.evaluate(async (box, text) => {
      const start = performance.now();
      box.value = text;
      box.dispatchEvent(new Event("input", { bubbles: true }));
      const summary = () => document.querySelector(".summary").textContent;
      while (!summary().includes(`${text.length.toLocaleString("en")} tokens · matches`))
        await new Promise(requestAnimationFrame);
      await new Promise(requestAnimationFrame);
      return performance.now() - start;
    }, text);
    console.log(`${text.length} bytes: ${time.toFixed(0)} ms, ${((1000 * time) / text.length).toFixed(1)} µs a byte`);
  }
});

test("the page's own model against the native runner", async ({ playground, page, siteWithModel, ownServer }) => {
  const model = execFileSync(railmask, ["pull"], { encoding: "utf8" }).trim();
  const rate = (tokens, { decode_ms }) => (1000 * tokens) / decode_ms;
  const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
  await claimCores(page, 4);
  for (const headers of [{}, ISOLATING]) {
    await playground.open((await ownServer(siteWithModel, headers)).url);
    await playground.runSiteModel();
    await playground.write("[A-Za-z ,.]{900}", "Regex");
    await playground.set({ Temperature: 0, "Max tokens": 100, "Finish within the limit": false });
    await page.evaluate(() => {
      window.longTasks = [];
      const observer = new PerformanceObserver((list) => window.longTasks.push(...list.getEntries()));
      observer.observe({ type: "longtask" });
    });
    const [ours, native] = [[], []];
    for (let round = 0; round < 5; round++) {
      await playground.start("Write about the sea.");
      // Playwright's own waiting searches the whole page many times a second, on the page's thread.
      await page.waitForFunction(() => /cut at/.test(document.querySelector(".summary").textContent), null, {
        polling: 500,
      });
      const { header, steps, end } = await playground.trace();
      ours.push(rate(steps.length, end.timings));
      const flags = ["generate", "-t", "1", "--no-drafts", "--json", "--request", "-"];
      const line = JSON.parse(execFileSync(railmask, flags, { input: JSON.stringify(header.request), stdio: "pipe" }));
      native.push(rate(line.tokens.length, line.timings));
    }
    const longest = await page.evaluate(() => Math.max(0, ...window.longTasks.map(({ duration }) => duration)));
    const logits = difference(await pageLogits(page, PROMPT_TOKENS), nativeLogits(model, PROMPT_TOKENS));
    console.log(
      `${await page.locator(".runner .device").textContent()}: ${median(ours).toFixed(1)} tokens/s,`,
      `native on one thread ${median(native).toFixed(1)}, ratio ${(median(ours) / median(native)).toFixed(2)};`,
      `logits differ by ${logits.toFixed(3)}; the page's longest task took ${longest || "under 50"} ms`,
    );
  }
});
