// Paths that the real model makes over the websocket.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { POEM, SCORE, idsOf, object, textOf } from "./support/playground.js";
import { site } from "./support/servers.js";
import { expect, test } from "./support/test.js";

/** Keeps a model going for far longer than any test waits. */
const ENDLESS = "[a-z ]{20000}";

test("the model fills in the poem schema, and each token shows what was allowed there @main", async ({
  playground,
  runner,
}) => {
  await playground.connect(runner.url);
  await playground.write({ type: "string", pattern: "(" });
  await expect(playground.problems).toContainText("Error");
  await playground.click("Live");
  await expect(playground.button("Run")).toBeDisabled();

  await playground.write(POEM);
  await playground.set({ Seed: "" });
  await playground.run("Write a poem about a lighthouse.");
  await expect(playground.summary).toContainText(/^Live.*SmolLM2.*finished/);
  const trace = await playground.trace();
  const length = [...JSON.parse(textOf(trace)).poem].length;
  expect(length, textOf(trace)).toBeGreaterThanOrEqual(150);
  expect(length, textOf(trace)).toBeLessThanOrEqual(200);
  await expect(playground.chips).toHaveCount(trace.steps.length);

  // The count comes from the engine in the worker, and the trace's from the one in the runner.
  for (const step of [0, 15]) {
    await playground.chips.nth(step).click();
    await expect(playground.fact("Allowed")).toHaveText(
      `${trace.steps[step].odds.allowed.toLocaleString("en")} of 49,152 tokens`,
    );
  }
  await expect(playground.fact("Place")).toHaveText("/poem");
  await expect(playground.fact("characters")).toContainText("of 150 to 200");

  await playground.tab("Text");
  await expect(playground.details).toContainText("<|im_start|>user\nWrite a poem about a lighthouse.<|im_end|>");
});

test("tokens arrive one by one, until the run is stopped", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.write(ENDLESS, "Regex");
  await playground.start("Tell a story.");
  await expect(playground.chips.nth(3)).toBeVisible();
  await expect(playground.summary).toContainText("running");
  await playground.click("Stop");
  await expect(playground.summary).toContainText("stopped");
  await expect(playground.button("Stop")).toBeDisabled();
  const stopped = await playground.trace();
  expect(stopped.end.reason).toBe("cancelled");

  await playground.write(SCORE);
  await playground.run();
  await playground.branches.nth(1).click();
  await expect(playground.chips).toHaveCount(stopped.steps.length);
});

test("a run goes a step at a time, takes a picked token, resumes and pauses", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.write(ENDLESS, "Regex");
  await playground.click("Live");
  for (const steps of [1, 2]) {
    await playground.click("Step");
    await expect(playground.summary).toContainText(new RegExp(`${steps} tokens? · paused`));
  }
  await playground.set({ "Search the allowed tokens": " zebra" });
  await playground.step.getByRole("button", { name: /^·zebra \(/ }).click();
  await expect(playground.chips).toHaveText([/./, /./, "·zebra"]);

  await playground.click("Resume");
  await expect(playground.chips.nth(5)).toBeVisible();
  await playground.click("Pause");
  await expect(playground.summary).toContainText("paused");
  const paused = await playground.chips.count();
  await playground.click("Step");
  await expect(playground.chips).toHaveCount(paused + 1);
  await expect(playground.branches).toHaveCount(2);
});

test("picking another candidate forks the path, and both branches stay @main", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.write(object({ animal: { type: "string", maxLength: 30 } }));
  await playground.run("Name an animal.");
  const first = await playground.trace();
  const at = first.steps.findIndex(({ odds }) => odds.allowed > 10_000);
  const other = first.steps[at].odds.after.findIndex(({ token }) => token.id !== first.steps[at].token.id);

  await playground.chips.nth(at).click();
  await playground.after.locator(".candidate").nth(other).click();
  await expect(playground.branches.nth(1)).toContainText(`from step ${at + 1}`);
  await playground.finished();
  const fork = await playground.trace();
  expect(fork.steps.slice(0, at)).toEqual(first.steps.slice(0, at));
  expect(fork.steps[at]).toMatchObject({ token: first.steps[at].odds.after[other].token, chosen: true });
  expect(JSON.parse(textOf(fork))).toEqual({ animal: expect.any(String) });

  await playground.branches.first().click();
  expect(await playground.trace()).toEqual(first);
});

test("the same prompt and seed run unconstrained beside the path", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.write(SCORE);
  await playground.set({ Seed: "", "Max tokens": 12 });
  await playground.run("Rate the sea.");
  const { header } = await playground.trace();
  await playground.click("Compare unconstrained");
  await expect(
    playground.path.getByRole("group", { name: "Unconstrained tokens" }).locator(".chip").first(),
  ).toBeVisible();

  await playground.branches.filter({ hasText: "unconstrained" }).click();
  await playground.finished();
  const free = (await playground.trace()).header;
  expect(free.request.constraint).toBeNull();
  expect([free.prompt, free.request.settings.seed]).toEqual([header.prompt, header.request.settings.seed]);
});

test("a refused run says why, and leaves the path as it was", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.set({ "Max tokens": 2 });
  await playground.click("Live");
  await playground.click("Run");
  await expect(playground.notice).toContainText(/refused.*\b2\b.*\. Raise it, or switch “Finish within the limit” off/);
  const [notice, tools] = await Promise.all([playground.notice.boundingBox(), playground.button("Stop").boundingBox()]);
  expect(notice.y).toBeGreaterThan(tools.y + tools.height);
  await expect(playground.branches).toHaveCount(1);
  await expect(playground.summary).toContainText("Recorded");
});

test("Resume straight after Step runs, and says when it keeps the old settings", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.write(ENDLESS, "Regex");
  // A long prompt puts the first token well after the click on Resume.
  await playground.prompt.fill("Tell a story. ".repeat(100));
  await playground.click("Live");
  await playground.click("Step");
  await playground.click("Resume");
  await expect(playground.chips.nth(4)).toBeVisible();
  await expect(playground.summary).toContainText("running");
  await playground.click("Pause");
  await expect(playground.summary).toContainText("paused");

  await playground.set({ Temperature: 1.25 });
  await playground.click("Go on with the new ones");
  await playground.click("Stop");
  expect((await playground.trace()).header.request.settings.temperature).toBe(1.25);
});

test("a double click on Run makes one branch, and a frozen runner is not answering", async ({
  playground,
  ownRunner,
  page,
}) => {
  const runner = await ownRunner();
  await playground.connect(runner.url);
  await playground.write(ENDLESS, "Regex");
  await playground.click("Live");
  await playground.button("Run").dblclick();
  await expect(playground.summary).toContainText("running");
  await expect(playground.branches).toHaveCount(2);
  runner.process.kill("SIGSTOP");
  await expect(playground.summary).toContainText("not answering");
  await expect(page.locator(".runner")).toHaveText("The runner is not answering");
  runner.process.kill("SIGCONT");
  await expect(playground.summary).toContainText("running");
});

test("a fork under a model of another name keeps its tokens as a model's", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  const trace = JSON.parse(readFileSync(join(site, "gallery/rating.trace.json"), "utf8"));
  trace.header.model.name = "another";
  await playground.drop("another.trace.json", JSON.stringify(trace));
  await expect(playground.summary).toContainText("another");
  await playground.chips.nth(3).click();
  await playground.click("Let the model go on");
  await expect(playground.summary).toContainText(/^Live.*finished/);
  await playground.chips.first().click();
  await expect(playground.step.locator(".story")).toHaveText("written by a model, with no probabilities here");
});

test("after the runner has crashed, the page reconnects and the run goes on", async ({ playground, ownRunner }) => {
  const runner = await ownRunner();
  await playground.connect(runner.url);
  await playground.write(ENDLESS, "Regex");
  await playground.start("Tell a story.");
  await expect(playground.chips.nth(3)).toBeVisible();
  await runner.kill();
  await expect(playground.summary).toContainText("interrupted");
  await expect(playground.button("Run")).toBeDisabled();
  const before = idsOf(await playground.trace());

  await runner.start();
  await playground.click("Resume");
  await expect(playground.chips.nth(before.length + 2)).toBeVisible();
  await playground.click("Stop");
  expect(idsOf(await playground.trace()).slice(0, before.length)).toEqual(before);
  await expect(playground.branches).toHaveCount(2);
});

test("a runner with a key asks for it, and the key stays out of the code shown", async ({
  playground,
  ownRunner,
  tinyModel,
  page,
}) => {
  const runner = await ownRunner("-m", tinyModel(), "--api-key", "open-sesame");
  await playground.open(runner.url);
  await playground.click("Live");
  await page.getByLabel("API key").fill("wrong");
  await playground.click("Connect");
  await expect(page.getByText("The runner refused that key.")).toBeVisible();
  await page.getByLabel("API key").fill("open-sesame");
  await playground.click("Connect");

  await playground.write("yes\nno", "Choice");
  await playground.run("Well?");
  expect(["yes", "no"]).toContain(textOf(await playground.trace()));
  await playground.tab("Code");
  await expect(playground.details).toContainText("RAILMASK_API_KEY");
  await expect(playground.details).not.toContainText("open-sesame");
});
