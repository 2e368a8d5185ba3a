// Someone who takes a lesson, and what the built-in lessons need of them.

import { expect } from "@playwright/test";

export class Learner {
  constructor(playground) {
    this.playground = playground;
    this.panel = playground.page.getByRole("region", { name: "Lesson", exact: true });
    this.verdict = this.panel.locator(".verdict");
    this.choices = this.panel.getByRole("group", { name: "Choices" });
  }

  click(name) {
    return this.playground.click(name, this.panel);
  }

  async start(title) {
    await this.playground.click("Lessons");
    await this.playground.dialog.getByRole("button", { name: title }).click();
    await expect(this.panel.getByRole("heading")).toHaveText(title);
  }

  /** Returns once a step, counted as on the screen, waits for its answer. No goal is reached before the learner acts. */
  async asked(step) {
    await expect(this.panel.locator(".dot").nth(step - 1)).toHaveAttribute("aria-pressed", "true");
    await expect(this.panel.locator(".judged.open, .choices, input").first()).toBeVisible();
  }

  /** A string is the one choice to make, a list those to tick, a number is typed, and a function acts. */
  async answer(answer) {
    if (typeof answer === "function") return answer(this.playground);
    if (typeof answer === "string") return this.playground.click(answer, this.choices);
    if (typeof answer === "number") await this.playground.set({ "Your answer": answer });
    else for (const choice of answer) await this.playground.click(choice, this.choices);
    await this.click("Check");
  }

  /** Gives the right answer at each step. `look` is called before and after each. */
  async complete(answers, look = () => {}) {
    await expect(this.panel.locator(".dot")).toHaveCount(answers.length);
    for (const [index, answer] of answers.entries()) {
      const isGoal = typeof answer === "function";
      await this.asked(index + 1);
      await look(`${index + 1}-asked`);
      await this.answer(answer);
      await expect(this.verdict, `step ${index + 1}`).toHaveText(isGoal ? "Done." : "Right.");
      await look(`${index + 1}-answered`);
      await this.click("Next");
    }
    await expect(this.verdict).toHaveText("✓ Lesson complete");
  }
}

/** Selects a step, counted as on the screen. */
export const select = (step) => (playground) => playground.chips.nth(step - 1).click();

/** Picks allowed tokens, each by a regex for its text as it is shown. */
export const pick =
  (...tokens) =>
  async (playground) => {
    for (const token of tokens) {
      const count = await playground.chips.count();
      const allowed = playground.step.getByRole("group", { name: "Allowed tokens" });
      // The list of the step before may still be shown, and its buttons are reused for other tokens. So the page finds
      // the button and clicks it in one go.
      const click = (buttons, pattern) => {
        const button = buttons.find(({ textContent }) => pattern.test(textContent.trim()));
        button?.click();
        return Boolean(button);
      };
      await expect.poll(() => allowed.getByRole("button").evaluateAll(click, token), `${token} is offered`).toBe(true);
      await expect(playground.chips).toHaveCount(count + 1);
    }
  };

export const rewrite = (source) => (playground) =>
  playground.type(typeof source === "string" ? source : JSON.stringify(source));

export const PERSON = {
  name: { type: "string" },
  city: { type: "string" },
  age: { type: "integer", minimum: 0, maximum: 120 },
  email: { type: "string", format: "email" },
};

/** The answers with the default model's vocabulary, by the lessons' ids. */
export const ANSWERS = {
  tokens: [
    4,
    select(9),
    ['"', '",', '","', "·Smith"],
    async (playground) => {
      await playground.set({ "Search the allowed tokens": '",' });
      await pick(/^","$/)(playground);
    },
    pick(/^c$/, /^ity$/),
  ],
  masks: [
    "Under 10",
    async ({ page }) => {
      for (let step = 1; step < 7; step++) await page.keyboard.press("ArrowRight");
    },
    ["42", "}", "\\n"],
    ["maria", "34"],
    rewrite({ type: "object", properties: { city: { enum: ["Lisbon", "Porto"] } }, required: ["city"] }),
  ],
  automata: [
    ["ha!", "hahaha!"],
    ["a", "ah", "a!"],
    pick(/^ha$/, /^ha$/, /^ha$/, /^!$/),
    rewrite("<x>|<<x>>|<<<x>>>"),
    ["<x>", "<<x>>", "<<<x>", "<x>>"],
    [">", ">>>"],
  ],
  whitespace: [
    ["true", "·", "↵"],
    "·",
    select(40),
    (playground) => playground.set({ Whitespace: "bounded" }),
    "Whole and valid",
  ],
  likely: [
    "The",
    "10% to 50%",
    "n",
    ["egative", "eutral"],
    async ({ path }) => {
      const chart = path.locator(".chart svg");
      await chart.click({ position: { x: ((await chart.boundingBox()).width * 26.5) / 48, y: 20 } });
    },
    rewrite({ type: "object", properties: PERSON, required: ["name", "city", "age"] }),
  ],
  bytes: [
    3,
    pick(/^F09F$/, /^A6$/, /^80$/),
    ['"a"', '"🦀"'],
    "SmolLM2-135M-Instruct",
    async ({ output }) => {
      await output.press("End");
      await output.pressSequentially('"Oslo"}');
    },
  ],
  failures: ["Cut short, and not valid", 2, "Whole and valid", select(57), "With an error", ["{", '{"']],
  tools: ["Over 90%", ["get", "set"], ["city"], select(24), "Over 90%"],
  right: ["·times", select(3), "Under 10%", ["17·times·6·is·102.", "17·times·6·is·98.", "17·times·6·is·0."]],
};
