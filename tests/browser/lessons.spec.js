// A lesson's step depends on nothing that the page held before it, and takes no wrong answer for a right one.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { ANSWERS, Learner, PERSON, pick, rewrite, select } from "./support/learner.js";
import { object } from "./support/playground.js";
import { expect, test } from "./support/test.js";

test("every step opened cold takes its right answer, whichever vocabulary the visitor chose", async ({
  playground,
  exported,
  page,
}) => {
  await playground.open(exported.url);
  await playground.vocabulary.click();
  await playground.click("tiny");
  const learner = new Learner(playground);
  for (const [id, answers] of Object.entries(ANSWERS)) {
    for (const [index, answer] of answers.entries()) {
      await page.goto(`${exported.url}?cold=${id}${index}#lesson=${id}/${index + 1}`);
      await learner.asked(index + 1);
      await learner.answer(answer);
      await expect(learner.verdict, `${id}/${index + 1}`).toHaveText(/^(Done|Right)\.$/);
    }
  }
  await learner.click("Leave the lesson");
  await expect(playground.vocabulary).toContainText("280 tokens");
});

const city = (city) => rewrite(object({ city }));
const person = (changes, ...required) => rewrite({ type: "object", properties: { ...PERSON, ...changes }, required });
const whitespace = (Whitespace) => (playground) => playground.set({ Whitespace });

/** For each goal, plausible wrong answers, each with what the page says of it. */
const WRONG = {
  "tokens/2": [[select(6), "is not such a token"]],
  "tokens/4": [[pick(/^#$/), "# is not such a token"]],
  "tokens/5": [[pick(/^city$/), "city is not such a token"]],
  "masks/2": [[select(31), "allows 32.0% of the vocabulary"]],
  "masks/5": [
    [city({ type: "string", pattern: "Lisbon|Porto" }), /"city":"a(Porto|Lisbon)"} is accepted, and should not be/],
    [city({ enum: ["Lisbon", "Porto", "Faro"] }), '"Faro"} is accepted'],
    [city({ const: "Lisbon" }), '"Porto"} is refused, and should not be'],
  ],
  "automata/3": [[pick(/^ha$/, /^!$/), /not yet what was asked for.*is whole and valid/]],
  "automata/4": [
    [rewrite("<{2,3}x>>>|<<x>>"), "<x> is refused"],
    [rewrite("<x>|<<x>>|<{3,4}x>>>"), "<<<<x>>> is accepted"],
  ],
  "whitespace/3": [[select(15), /removed (9\d\.\d|>99\.9)%/]],
  "whitespace/4": [[whitespace("compact"), "is not yet accepted"]],
  "likely/5": [[select(28), "email is not such a token"]],
  "likely/6": [
    [person({}, "name", "age"), /is accepted, and should not be/],
    [person({ email: false }, "name", "city", "age"), /"email".* is refused/],
  ],
  "bytes/2": [[pick(/^F09F$/), "not yet whole"]],
  "bytes/5": [[(playground) => playground.output.fill('{"city": Oslo}'), "has left the constraint"]],
  "failures/4": [[select(3), /This step is (free|forced|overruled)/]],
  "tools/4": [[select(11), "get is not such a token"]],
  "right/2": [[select(4), /removed 8\d\.\d%/]],
};

test("no goal takes a plausible wrong answer, and a wrong language is shown by a text", async ({
  playground,
  exported,
  page,
}) => {
  const isGoal = (answer) => typeof answer === "function";
  const goals = Object.entries(ANSWERS).flatMap(([id, all]) =>
    all.flatMap((answer, at) => (isGoal(answer) ? `${id}/${at + 1}` : [])),
  );
  expect(Object.keys(WRONG)).toEqual(goals);
  const learner = new Learner(playground);
  for (const [goal, attempts] of Object.entries(WRONG)) {
    await page.goto(`${exported.url}#lesson=${goal}`);
    await learner.asked(Number(goal.split("/")[1]));
    for (const [act, said] of attempts) {
      await act(playground);
      await expect(learner.panel.getByRole("status"), goal).toContainText(said);
      await expect(learner.verdict, goal).toHaveCount(0);
    }
  }
});

test("a step waits for its vocabulary, and offers to try again", async ({ playground, exported, page }) => {
  await page.route("**/vocabularies/*", (route) => route.abort(), { times: 1 });
  await page.goto(`${exported.url}#lesson=masks`);
  const learner = new Learner(playground);
  await expect(learner.panel).toContainText("could not be loaded");
  await expect(learner.choices).toHaveCount(0);
  await learner.click("Try again");
  await learner.answer("Under 10");
  await expect(learner.panel.getByRole("status")).toContainText("of 49,152 tokens");
});

test("arrow keys move among the choices, and answers outlast a reload and Back", async ({
  playground,
  exported,
  page,
}) => {
  await page.goto(`${exported.url}#lesson=likely/2`);
  const learner = new Learner(playground);
  await learner.asked(2);
  await page.keyboard.press("ArrowLeft");
  await playground.button("Under 10%").press("ArrowRight");
  await expect(playground.button("10% to 50%")).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(learner.verdict).toHaveText("Right.");
  await expect(playground.step.getByRole("heading").first()).toHaveText("Step 5");

  await page.reload();
  await expect(learner.verdict).toHaveText("Right.");
  await page.goto(`${exported.url}#example=poem`);
  await expect(learner.panel).toHaveCount(0);
  await page.goBack();
  await expect(learner.verdict).toHaveText("Right.");
  await page.goto(`${exported.url}#lesson=likely/7`);
  await learner.click("Take it again");
  await expect(learner.panel.locator(".answered")).toHaveCount(0);
});

test("a reload shows what a new export has changed", async ({ playground, exported, page }) => {
  const learner = new Learner(playground);
  await page.goto(`${exported.url}#lesson=v1`);
  await learner.asked(1);
  const files = ["site.json", "lessons/v1.lesson.json"].map((name) => join(exported.folder, name));
  const before = files.map((file) => readFileSync(file, "utf8"));
  try {
    files.forEach((file, at) => writeFileSync(file, before[at].replace("Every field", "Second edition")));
    await page.reload();
    await expect(learner.panel.getByRole("heading")).toContainText("Second edition");
    await playground.click("Lessons");
    await expect(playground.dialog).toContainText("Second edition");
  } finally {
    files.forEach((file, at) => writeFileSync(file, before[at]));
  }
});

test("a lesson chosen while the first example loads stays open", async ({ playground, exported, page }) => {
  const release = exported.holdHalfOf(/gallery\/v1/);
  await page.goto(exported.url);
  const learner = new Learner(playground);
  await learner.start("From a regex to a mask");
  await learner.asked(1);
  const arrived = page.waitForEvent("requestfinished", (request) => request.url().includes("gallery/v1"));
  release();
  await arrived;
  await learner.answer(ANSWERS.automata[0]);
  await expect(learner.verdict).toHaveText("Right.");
  await expect(playground.editor).toHaveText("(ha)+!");
});

test("an embedded lesson leaves the focus and the page around it alone", async ({ playground, exported, page }) => {
  const body = `<input><div style="height: 3000px"></div><iframe src="./?view=embed#lesson=masks" width="900" height="640"></iframe>`;
  await page.route("**/week-2", (route) => route.fulfill({ contentType: "text/html", body }));
  await page.goto(`${exported.url}week-2`);
  await page.locator("input").focus();
  await expect(page.locator("iframe").contentFrame().getByRole("group", { name: "Choices" })).toBeVisible();
  expect(await playground.page.evaluate(() => [scrollY, document.activeElement.tagName])).toEqual([0, "INPUT"]);
});

test("on a phone, a step's control and its picture are on the screen together", async ({
  playground,
  exported,
  page,
}) => {
  await page.setViewportSize({ width: 390, height: 844 });
  const learner = new Learner(playground);
  for (const [step, control, picture] of [
    ["masks/2", playground.chips.first(), ".mask"],
    ["masks/5", page.locator(".editor"), ".mask"],
    ["automata/4", page.locator(".editor"), ".state.current"],
    ["bytes/5", playground.output, ".side:first-child .mask"],
  ]) {
    await page.goto(`${exported.url}#lesson=${step}`);
    await learner.asked(Number(step.split("/")[1]));
    const { y: panel } = await learner.panel.boundingBox();
    for (const part of [control, page.locator(picture)]) {
      await expect
        .poll(() => part.boundingBox().then(({ y, height }) => y >= 0 && y + height <= panel), step)
        .toBe(true);
    }
  }
});
