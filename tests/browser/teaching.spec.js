// The exported site, on a plain file server under a sub-path: lessons, added material, and the two other views.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { ANSWERS, Learner, rewrite, select } from "./support/learner.js";
import { Playground, textOf } from "./support/playground.js";
import { catalogue, site } from "./support/servers.js";
import { expect, test } from "./support/test.js";

const recording = (id) => JSON.parse(readFileSync(join(site, `gallery/${id}.trace.json`), "utf8"));

test("every built-in lesson is completed, with no runner", async ({ playground, exported, page }) => {
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  page.on("response", (response) => expect.soft(response.status(), response.url()).toBe(200));
  const [learner, { lessons }] = [new Learner(playground), catalogue()];
  expect(lessons.map(({ id }) => id)).toEqual(Object.keys(ANSWERS));

  await playground.open(exported.url);
  await learner.start(lessons[0].title);
  for (const { id, title } of lessons) {
    await expect(learner.panel.getByRole("heading")).toHaveText(title);
    await test.step(id, () => learner.complete(ANSWERS[id]));
    await learner.click("Next lesson");
  }
  await page.reload();
  await playground.click("Lessons");
  await expect(playground.dialog.getByText("✓ Finished")).toHaveCount(lessons.length);
  expect(asked.filter((url) => !url.startsWith(exported.url))).toEqual([]);
});

test("an added lesson of version 1 is completed, and its text stays text", async ({ playground, exported, page }) => {
  const learner = new Learner(playground);
  await playground.open(exported.url);
  await learner.start("<b>Every field</b> of version 1");
  await expect(learner.panel.locator(".say p")).toHaveText(["<img src=x onerror=alert(1)> and <b>", /second/]);
  await learner.click("Give me a hint");
  await expect(learner.panel).toContainText("<b>A hint.</b>");
  const answers = ["1", "1", "Over 90%", "Under 10", 1, "Whole and valid", select(6), ["<b>"]];
  answers.push(["[1.10000000000000000001]"], 2, "SmolLM2-135M-Instruct");
  answers.push((playground) => playground.click("Shortest finish"), rewrite("b"));
  await learner.complete(answers, async () => {
    await expect(page.locator("main :is(b, i, img, script)")).toHaveCount(0);
    const lit = (parts) => parts.filter((part) => getComputedStyle(part).outline.endsWith("solid 3px")).length;
    expect(await page.locator("main :is(section, div)").evaluateAll(lit)).toBe(1);
  });
});

test("a prediction hides its answer, which is the engine's @main", async ({ playground, exported }) => {
  const learner = new Learner(playground);
  await playground.open(`${exported.url}#lesson=masks`);
  await expect(learner.choices).toBeVisible();
  await expect(playground.chips).toHaveCount(0);
  await expect(playground.fact("Allowed")).toBeHidden();
  await learner.answer("10 to 99");
  await expect(learner.panel.getByRole("status")).toContainText(/Not quite.*Under 10.*allows 2 of 49,152 tokens/);
  await expect(playground.fact("Allowed")).toBeVisible();

  await learner.click("Lesson step 5 of 5");
  await learner.click("Skip");
  await expect(learner.panel).toContainText(/4 steps still to answer.*0 of 1 prediction right/);
});

test("a lesson keeps its place over a reload, and leaves the learner's work alone", async ({
  playground,
  exported,
  page,
}) => {
  const learner = new Learner(playground);
  await playground.open(exported.url);
  await playground.prompt.fill("Mine.");
  for (const reload of [false, true]) {
    await learner.start("What a mask is");
    await learner.click("Skip");
    await expect(playground.prompt).toHaveValue(/Maria/);
    if (reload) await page.reload();
    await expect(learner.panel).toContainText("Press →");
    await learner.click("Leave the lesson");
    await expect(playground.prompt).toHaveValue("Mine.");
    await expect(playground.branches).toHaveCount(1);
    await expect(page).toHaveURL(exported.url);
  }
  await page.goto(`${exported.url}#lesson=gone`);
  await expect(playground.notice).toContainText("no lesson “gone”");
});

test("the runner's page has the lessons, on its own vocabulary and the single bytes", async ({
  playground,
  runner,
}) => {
  await playground.open(`${runner.url}#lesson=bytes/4`);
  const learner = new Learner(playground);
  await learner.answer("SmolLM2-135M-Instruct");
  await expect(learner.panel.getByRole("status")).toContainText(/Right.*Single bytes: 24 tokens/);
});

test("an added trace comes first, and is left at any step on its own vocabulary", async ({ playground, exported }) => {
  const { steps } = recording("rating");
  await playground.open(exported.url);
  await expect(playground.prompt).toHaveValue(/Cold soup/);
  await expect(playground.vocabulary).toContainText("49,152 tokens");
  await playground.click("Examples");
  await playground.dialog.getByRole("button", { name: /^v1 Score this review/ }).click();
  for (const at of steps.keys()) {
    await playground.branches.filter({ hasText: "Recorded" }).click();
    await playground.chips.nth(at).click();
    await playground.click("Go on by hand");
    await expect(playground.output).toHaveValue(textOf({ steps: steps.slice(0, at) }));
    await expect(playground.fact("Allowed")).toHaveText(`${steps[at].odds.allowed} of 49,152 tokens`);
  }
});

test("a vocabulary shows its progress, and a second stands beside it", async ({ playground, exported, page }) => {
  const release = exported.holdHalfOf(/vocabularies/);
  await playground.open(`${exported.url}#example=extraction/7`);
  const progress = page.getByRole("progressbar", { name: "Loading SmolLM2" });
  await expect.poll(async () => Number(await progress.getAttribute("value"))).toBeCloseTo(0.5);
  release();
  await expect(playground.vocabulary).toContainText("49,152 tokens");
  await expect(progress).toHaveCount(0);

  await playground.tab("Compare");
  const [first, second] = ["First", "Second"].map((name) => page.getByRole("group", { name: `${name} vocabulary` }));
  await expect(first).toContainText(/41 tokens spell the output.*48,785 of 49,152 allowed/);
  await expect(second.getByRole("heading")).toHaveText("tiny");
  await playground.click("Single bytes", playground.details);
  await expect(second).toContainText(`${textOf(recording("extraction")).length} tokens spell the output`);
  // The 96 characters from the space on, and the 51 bytes that can start a longer one.
  await expect(second).toContainText("147 of 257 allowed");
});

test("the presentation view enlarges the path and the step", async ({ playground, exported, page }) => {
  await playground.open(exported.url);
  const heights = () =>
    Promise.all([playground.chips.first(), playground.fact("Allowed")].map((part) => part.boundingBox()));
  const before = await heights();
  await playground.click("Present");
  await page.reload();
  await expect(playground.chips.first()).toBeVisible();
  await expect(playground.editor).toBeHidden();
  (await heights()).forEach(({ height }, at) => expect(height).toBeGreaterThan(1.25 * before[at].height));
  for (const name of ["Lessons", "Examples", "Share", "Save trace"])
    await expect(playground.button(name)).toHaveCount(1);
  await playground.click("Present");
  await expect(playground.editor).toBeVisible();
  await expect(page).toHaveURL(exported.url);
});

test("frames in a course page show one example each, and leave the visitor's work alone", async ({
  playground,
  exported,
  page,
}) => {
  await playground.open(exported.url);
  await playground.prompt.fill("Mine.");
  await playground.click("Share");
  const shared = await playground.dialog.getByRole("group", { name: "In a course page" }).textContent();
  const body = `${shared}<iframe src="./?view=embed#example=date/3" width="900" height="640"></iframe>`;
  await page.route("**/week-1", (route) => route.fulfill({ contentType: "text/html", body }));
  await page.goto(`${exported.url}week-1`);

  const [own, date] = [0, 1].map((at) => new Playground(page.locator("iframe").nth(at).contentFrame()));
  await expect(own.prompt).toHaveValue("Mine.");
  await expect(date.chips.nth(2)).toHaveAttribute("aria-selected", "true");
  await expect(date.button("Examples")).toHaveCount(0);
  await expect(date.page.getByRole("link")).toHaveAttribute("href", `${exported.url}#example=date/3`);
  await date.click("Go on by hand");
  await date.click("Shortest finish");
  await expect(date.summary).toContainText("matches");
  await own.prompt.fill("The frame's.");

  await playground.open(exported.url);
  await expect(playground.prompt).toHaveValue("Mine.");
  await expect(playground.branches).toHaveCount(1);
});
