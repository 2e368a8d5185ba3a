// A tour of every view, for the accessibility check and for the screenshots.

import { expect } from "@playwright/test";

import { Learner } from "./learner.js";
import { SCORE } from "./playground.js";

/** Calls `look` with a name at each view. */
export async function tour(playground, runner, look) {
  const { page, dialog, details } = playground;
  await playground.connect(runner.url);
  await expect(playground.before.locator(".reason").first()).toBeVisible();
  await look("recorded");

  for (const [tab, drawn] of [
    ["Automaton", ".state.current"],
    ["Tokens", ".cloud"],
    ["Compare", ".side + .side .cloud"],
    ["Tests", ".verdict.good"],
    ["Text", ".listing"],
    ["Code", ".listing"],
  ]) {
    await playground.tab(tab);
    await expect(details.locator(drawn).first()).toBeVisible();
    await look(tab.toLowerCase(), ".tabs");
  }

  for (const name of [
    "Documents",
    "The whole request",
    "Lessons",
    "Examples",
    "Vocabulary",
    "Share",
    "Recent requests",
    "Replay from another server",
  ]) {
    await page.getByRole("button", { name }).first().click();
    await expect(dialog).not.toContainText("Loading");
    await look(name.toLowerCase().split(" ")[0], "dialog");
    await playground.click("Close");
  }

  const learner = new Learner(playground);
  await learner.start("Tokens are not characters");
  await learner.click("Lesson step 3 of 5");
  await expect(learner.choices).toBeVisible();
  await look("lesson");
  await learner.answer(['"', '"}']);
  await look("answer", ".lesson");
  await learner.click("Leave the lesson");

  await playground.write(SCORE);
  await playground.set({ "Max tokens": 9 });
  await playground.run("Rate the sea.");
  await playground.click("Compare unconstrained");
  await expect(page.locator(".twin .chip")).toHaveCount(9);
  await playground.chips.nth(1).click();
  await playground.tab("Diagnosis");
  await look("live");

  await playground.click("Manual");
  await playground.output.fill('{"score": 7, "é": "🦩"}');
  await playground.write({ ...SCORE, titel: "Rating" });
  await playground.chips.nth(3).click();
  await playground.set({ "Why not this text?": "true" });
  await playground.tab("Tests");
  await playground.drop("notes.txt", "not a trace");
  await expect(playground.step.locator(".reason")).toBeVisible();
  await look("manual");

  const tools = [{ type: "function", function: { name: "rate", parameters: SCORE } }];
  const message = { tool_calls: [{ function: { name: "rate", arguments: '{"score": 9}' } }] };
  const body = { messages: [{ role: "user", content: "Rate the sea." }], tools, stop: "END", presence_penalty: 0.5 };
  await playground.replay(body, { object: "chat.completion", choices: [{ message }] });
  await playground.tab("Diagnosis");
  await look("pasted");

  await playground.write({ type: "string", minLength: 3, maxLength: 2 });
  await expect(playground.problems).toContainText("Error");
  await look("error", ".constraint");
}
