// Documents, tabs, and undo.

import { Learner } from "./support/learner.js";
import { Playground, SCORE, chatBody } from "./support/playground.js";
import { expect, test } from "./support/test.js";

const names = (rows) => rows.getByRole("textbox").evaluateAll((boxes) => boxes.map(({ value }) => value));

test("documents are listed, renamed, duplicated, deleted and restored @main", async ({ playground, files, page }) => {
  await playground.open(files.url);
  await playground.prompt.fill("Mine.");
  let rows = await playground.documents();
  await rows.getByRole("textbox").press("ControlOrMeta+a");
  await page.keyboard.type("<b>Plan</b>");
  await playground.click("Duplicate", rows);
  await expect.poll(() => names(rows)).toEqual(["<b>Plan</b> (copy)", "<b>Plan</b>"]);
  await playground.click("Open", rows.first());
  await playground.prompt.fill("The copy's.");
  await page.reload();
  await expect(playground.prompt).toHaveValue("The copy's.");

  rows = await playground.documents();
  await playground.click("Delete", rows.filter({ hasText: "open now" }));
  await expect(playground.prompt).toHaveValue("Mine.");
  await playground.click("Restore", playground.notice);
  await expect(playground.prompt).toHaveValue("The copy's.");
  await expect(await playground.documents()).toHaveCount(2);
});

test("a link in a second tab is a document of its own, and both are there on the next visit", async ({
  playground,
  files,
  context,
}) => {
  await playground.open(files.url);
  const link = await playground.link();
  await playground.write("mine+", "Regex");
  const other = new Playground(await context.newPage());
  await other.open(link);
  await other.prompt.fill("From the link.");
  await playground.kept("mine+");
  await other.kept("From the link.");
  await Promise.all([playground.page.close(), other.page.close()]);

  const next = new Playground(await context.newPage());
  await next.open(files.url);
  await expect(next.prompt).toHaveValue("From the link.");
  await expect(next.editor).toContainText("poem");
  await next.openDocument(1);
  await expect(next.editor).toHaveText("mine+");
});

test("two tabs that edit one document both keep their work", async ({ playground, files, context }) => {
  await playground.open(files.url);
  await playground.prompt.fill("Shared.");
  await playground.kept("Shared.");
  const other = new Playground(await context.newPage());
  await other.open(files.url);
  await other.prompt.fill("Second tab.");
  await other.kept("Second tab.");
  await expect(await other.documents()).toHaveCount(1);
  await playground.write("first+", "Regex");
  await playground.kept("first+");

  const next = new Playground(await context.newPage());
  await next.open(files.url);
  await expect(next.editor).toHaveText("first+");
  await expect(next.prompt).toHaveValue("Shared.");
  await next.openDocument(1);
  await expect(next.prompt).toHaveValue("Second tab.");
  await expect(next.branches).toHaveCount(1);
});

test("Undo brings a test back, keeps the edits since, and has a redo @main", async ({ playground, files, page }) => {
  await playground.open(files.url);
  await playground.tab("Tests");
  const tests = playground.details.getByRole("textbox");
  await expect(tests.first()).toBeVisible();
  const before = await tests.evaluateAll((boxes) => boxes.map(({ value }) => value));
  await playground.click("Remove test 1");
  await playground.write(SCORE);
  await playground.prompt.fill("Later.");
  await playground.click("Undo", playground.notice);
  await expect(tests).toHaveCount(before.length);
  await expect(tests.first()).toHaveValue(before[0]);
  await expect(playground.editor).toContainText("score");
  await expect(playground.prompt).toHaveValue("Later.");
  await playground.click("Redo: remove the test");
  await expect(tests).toHaveCount(before.length - 1);
  await page.keyboard.press("ControlOrMeta+z");
  await expect(tests).toHaveCount(before.length);
});

test("Undo puts a branch back over its forks and its comparison", async ({
  playground,
  ownRunner,
  tinyModel,
  page,
}) => {
  await playground.connect((await ownRunner("-m", tinyModel())).url);
  await playground.write("[a-z]{6}", "Regex");
  await playground.set({ "Max tokens": 8 });
  await playground.run("Hi");
  await playground.click("Compare unconstrained");
  await expect(playground.button("Stop")).toBeDisabled();
  await playground.chips.nth(2).click();
  await playground.click("Go on by hand");
  await expect(playground.branches).toHaveText([/^Live/, /unconstrained/, /from step 3/, /^Recorded/]);
  const tree = await playground.branches.allTextContents();
  await page.getByRole("button", { name: "Remove this branch" }).first().click();
  await expect(page.locator("li.child")).toHaveCount(0);
  await playground.click("Undo", playground.notice);
  await expect(playground.branches).toHaveText(tree);
  await expect(page.locator("li.child")).toHaveCount(2);
});

test("each kind of constraint, and each lesson, has a history of its own", async ({ playground, exported }) => {
  await playground.open(exported.url);
  await playground.write("a+", "Regex");
  await playground.click("JSON Schema");
  await playground.editor.press("ControlOrMeta+z");
  await expect(playground.editor).toContainText("score");
  await playground.type('{"const": "mine"}');

  const learner = new Learner(playground);
  await learner.start("What a mask is");
  await learner.asked(1);
  await playground.drop("other.schema.json", '{"const": "in the lesson"}');
  await expect(playground.notice).toContainText("Undo");
  await learner.click("Leave the lesson");
  await expect(playground.editor).toHaveText('{"const": "mine"}');
  await expect(playground.notice).toHaveCount(0);
  await expect(playground.button("Nothing to undo")).toBeDisabled();
  await playground.editor.press("ControlOrMeta+z");
  await expect(playground.editor).toContainText("score");
  await playground.click("Regex");
  await playground.editor.press("ControlOrMeta+z");
  await expect(playground.editor).toContainText("\\d{4}");
});

test("an edit in another tab is there when a lesson is left", async ({ playground, exported, context }) => {
  await playground.open(exported.url);
  await playground.prompt.fill("Before.");
  const learner = new Learner(playground);
  await learner.start("What a mask is");
  const other = new Playground(await context.newPage());
  await other.open(exported.url);
  await other.write("meanwhile", "Regex");
  await other.kept("meanwhile");
  await learner.click("Leave the lesson");
  await expect(playground.editor).toHaveText("meanwhile");
  await expect(await playground.documents()).toHaveCount(1);
});

test("both vocabularies and the tab stay chosen over a reload", async ({ playground, exported, page }) => {
  await playground.open(exported.url);
  await playground.vocabulary.click();
  await playground.click("Single bytes");
  await playground.click("Close");
  await playground.tab("Compare");
  await playground.click("tiny", playground.details);
  const sides = playground.details.locator(".side").getByRole("heading");
  await expect(sides).toHaveText(["Single bytes", "tiny"]);
  await page.reload();
  await expect(sides).toHaveText(["Single bytes", "tiny"]);
});

test("a request's link waits for the key, over a reload and in any mode", async ({
  playground,
  ownRunner,
  tinyModel,
  page,
}) => {
  const runner = await ownRunner("-m", tinyModel(), "--api-key", "sesame");
  const { replay_url } = await (await runner.chat(chatBody("Rate the key.", SCORE), "sesame")).json();
  await playground.open(replay_url);
  await playground.click("Manual");
  await page.reload();
  await page.getByLabel("API key").fill("sesame");
  await playground.click("Connect");
  await expect(playground.prompt).toHaveValue("Rate the key.");
  await expect(page).toHaveURL(runner.url);
});
