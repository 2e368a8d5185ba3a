// Recordings: the gallery, files, links on API replies, and replays.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { SCORE, chatBody, textOf } from "./support/playground.js";
import { catalogue, site } from "./support/servers.js";
import { expect, test } from "./support/test.js";

const gallery = (name) => readFileSync(join(site, "gallery", name), "utf8");

test("a first visit shows a recorded run, with reasons and without its vocabulary @main", async ({
  playground,
  files,
}) => {
  await playground.open(files.url);
  const { steps } = JSON.parse(gallery("poem.trace.json"));
  await expect(playground.summary).toContainText(/^Recorded.*SmolLM2/);
  await expect(playground.chips).toHaveClass(steps.map(({ kind }) => `chip ${kind}`));

  const worst = steps.reduce((worst, { odds }, at) => (odds.removed > steps[worst].odds.removed ? at : worst), 0);
  await playground.chips.last().click();
  await playground.click("Jump to the worst");
  await expect(playground.chips.nth(worst)).toHaveAttribute("aria-selected", "true");
  const { before, allowed } = steps[worst].odds;
  await expect(playground.fact("Allowed")).toHaveText(`${allowed.toLocaleString("en")} of 49,152 tokens`);
  await expect(playground.before.locator(".masked .reason")).toHaveCount(before.filter(({ masked }) => masked).length);
  await expect(playground.before.locator(".candidate").first()).toContainText(
    `${(Math.exp(before[0].logprob) * 100).toFixed(1)}%`,
  );
  await expect(playground.before.locator(".masked .chip").first()).toHaveCSS("text-decoration-line", "line-through");
});

test("a recorded value is coloured by its confidence, and a path by hand has none", async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.tab("Text");
  const list = playground.details.getByRole("group", { name: "Confidence" });
  await expect(list.locator(".mono")).toHaveText(["the whole", "/poem"]);
  const { steps } = JSON.parse(gallery("poem.trace.json"));
  const kept = steps.filter(({ token }) => !token.special).reduce((kept, { odds }) => kept * (1 - odds.removed), 1);
  expect(kept).toBeLessThan(0.001);
  await expect(list.locator(".value").first()).toHaveClass("value overruled");
  await expect(list.locator(".figure").nth(1)).toHaveText(/^(>99\.9|100)%$/);

  await playground.click("Manual");
  await playground.output.fill("{}");
  await expect(list).toHaveCount(0);
});

test("every example's recording and tests agree with the engine", async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.tab("Tests");
  for (const { id, title, tests } of catalogue().examples) {
    await playground.click("Examples");
    await playground.dialog.getByRole("button", { name: title }).click();
    await expect(playground.chips).toHaveCount(JSON.parse(gallery(`${id}.trace.json`)).steps.length);
    await expect(playground.details.getByRole("textbox").first()).toHaveValue(tests[0].text);
    await expect(playground.details.locator(".verdict")).toHaveText(tests.map(() => "✓ Passes"));
    await expect(playground.problems).not.toContainText(/Error|Warning/);
    await expect(playground.path.locator(".remark")).toHaveCount(0);
  }
});

test("a recording is left at any step and goes on by hand", async ({ playground, files }) => {
  await playground.open(files.url);
  const { steps } = JSON.parse(gallery("poem.trace.json"));
  await playground.chips.nth(10).click();
  await playground.after.locator(".candidate").nth(1).click();
  await expect(playground.output).toHaveValue(textOf({ steps: [...steps.slice(0, 10), steps[10].odds.after[1]] }));
  await playground.click("Shortest finish");
  await expect(playground.summary).toContainText(/^Manual.*matches/);
  await expect(playground.branches).toHaveText([/^Recorded/, /^Manualfrom step 11/]);
});

test("an edit shows its mask on a recording, but no probability that was never computed", async ({
  playground,
  files,
}) => {
  await playground.open(files.url);
  await playground.chips.first().click();
  await playground.click("None");
  await expect(playground.before.locator(".masked")).toHaveCount(0);
  await expect(playground.after.locator(".candidate")).toHaveCount(0);
  await expect(playground.fact("Removed")).toHaveCount(0);
  await playground.click("Bring back its own");
  await expect(playground.after.locator(".candidate").first()).toBeVisible();
});

test("a dropped trace opens and saves unchanged, and a damaged one loses no work", async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.prompt.fill("My own prompt.");
  const text = gallery("rating.trace.json");
  for (const [name, damaged, message] of [
    ["cut.trace.json", text.slice(0, text.length / 2), "damaged"],
    ["later.json", JSON.stringify({ ...JSON.parse(text), version: 2 }), "version 2"],
    ["empty.json", "", "not a Railmask trace"],
  ]) {
    await playground.drop(name, damaged);
    await expect(playground.notice).toContainText(new RegExp(`${name}.*${message}`));
  }
  await expect(playground.prompt).toHaveValue("My own prompt.");

  await playground.drop("renamed.json", text);
  await expect(playground.editor).toContainText("score");
  expect(await playground.trace()).toEqual(JSON.parse(text));
  await playground.openDocument(1);
  await expect(playground.prompt).toHaveValue("My own prompt.");
});

test("a recording that today's default style would mask opens under the style that it was made with", async ({
  playground,
  files,
}) => {
  await playground.open(files.url);
  const trace = JSON.parse(gallery("rating.trace.json"));
  trace.header.request.constraint = { regex: "\\d+" };
  trace.steps = [{ token: { id: 1000, bytes: "٢" }, kind: "free" }];
  await playground.drop("old.trace.json", JSON.stringify(trace));
  await expect.poll(async () => (await playground.trace()).header.request.style.spelling).toBe("any");
  expect((await playground.trace()).steps).toEqual(trace.steps);
  await expect(playground.path.locator("[data-fails], .remark")).toHaveCount(0);
});

test("an API reply opens from its link, and from the list of recent requests", async ({ playground, runner, page }) => {
  const response = await runner.chat(chatBody("Rate the rain.", SCORE));
  const reply = await response.json();
  await page.goto(reply.replay_url);
  await expect(playground.summary).toContainText(/^Recorded, recomputed.*finished/);
  expect(textOf(await playground.trace())).toBe(reply.choices[0].message.content);
  await expect(playground.prompt).toHaveValue("Rate the rain.");

  await playground.click("Remove this branch", page.locator("li", { hasText: "recomputed" }));
  await playground.click("Recorded");
  await playground.click("Recent requests");
  await playground.dialog.getByRole("button", { name: "Rate the rain." }).click();
  await expect(playground.summary).toContainText(/^Recorded, recomputed.*finished/);

  await page.goto(`${runner.url}#request=forgotten`);
  await expect(playground.notice).toContainText("refused");
  await expect(playground.summary).toContainText("finished");
});

test("the link of a stream that is still running says so", async ({ playground, runner, page }) => {
  const messages = [{ role: "user", content: "Tell a story." }];
  const reader = (await runner.chat({ messages, regex: "[a-z ]{20000}", stream: true })).body.getReader();
  const [link] = /http:[^"]+#request=\w+/.exec(new TextDecoder().decode((await reader.read()).value));
  await page.goto(link);
  await expect(playground.summary).toContainText("still being written");
  await reader.cancel();
  await expect(playground.findings.filter({ hasText: "limit" })).toHaveCount(0);
});

test("a taken token shows its probability, though it is not among the likeliest", async ({ playground, files }) => {
  await playground.open(files.url);
  const trace = JSON.parse(gallery("rating.trace.json"));
  Object.assign(trace.steps[0].odds, { logprob: Math.log(0.004), before: [], after: [] });
  await playground.drop("rare.trace.json", JSON.stringify(trace));
  await expect(playground.editor).toContainText("score");
  await playground.chips.first().click();
  await expect(playground.fact("This token")).toContainText("0.4%");
});
