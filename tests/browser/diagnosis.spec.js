// Each diagnosis, from the real model's probabilities. Where it will not go wrong on demand, it is led there by replay.

import { SCORE, chatBody, object, textOf } from "./support/playground.js";
import { expect, test } from "./support/test.js";

const finding = (playground, title) => playground.details.locator(".finding", { hasText: title });

/** Follows a finding to its step, and gives the reason why the model's first choice was masked there. */
async function follow(playground, title) {
  await finding(playground, title).getByRole("button", { name: "Go to step" }).click();
  return playground.before.locator(".masked .reason").first();
}

test.describe("with the default model", () => {
  test.beforeEach(({ playground, runner }) => playground.connect(runner.url));

  test("the model was fighting the schema, and one click adds it to the prompt", async ({ playground }) => {
    await playground.write(SCORE);
    await playground.set({ "Show the model the constraint": false });
    await playground.run("What do you think of the sea?");
    await playground.click("Add it to the prompt", finding(playground, "fighting the schema"));
    await playground.run();
    expect((await playground.trace()).header.prompt).toContain("at most 5");
    await expect(finding(playground, "fighting")).toHaveCount(0);
  });

  test("a schema is described to the model by default, and the page shows what was added", async ({ playground }) => {
    const added = playground.page.getByRole("group", { name: "Added to the prompt of this path" });
    await playground.write(object({ sure: { type: "boolean", description: "Whether <b>it</b> is so" } }));
    await playground.run("Is the sea wet?");
    await expect(added).toContainText("- sure (boolean): Whether <b>it</b> is so");
    expect((await playground.trace()).header.prompt).toContain(await added.textContent());
    await playground.set({ "Show the model the constraint": false });
    await playground.run();
    await expect(added).toHaveCount(0);
  });

  test("a number was changed to fit its range", async ({ playground }) => {
    const body = { prompt: '{"n": 250}\n'.repeat(4), json_schema: object({ n: { type: "integer", maximum: 100 } }) };
    await playground.replay({ ...body, spelling: "plain" }, '{"n": 25}');
    await expect(await follow(playground, "A number was changed")).toContainText("maximum");
  });

  test("a string was cut at maxLength", async ({ playground }) => {
    await playground.replay(
      chatBody("Recite the alphabet, as JSON.", object({ alphabet: { type: "string", maxLength: 13 } })),
      '{"alphabet": "A, B, C, D, E"}',
    );
    const reason = await follow(playground, "cut at maxLength");
    await reason.hover();
    await expect(playground.editor.locator(".cm-cause").first()).toContainText("maxLength");
    await expect(playground.fact("characters")).toHaveText("13 of at most 13");
  });

  test("whitespace hit its cap", async ({ playground }) => {
    const [indent, schema] = [" ".repeat(48), object({ a: { type: "integer" }, b: { type: "integer" } })];
    const example = `{\n${indent}"a": 1,\n${indent}"b": 2\n}\n`;
    const body = { prompt: example.repeat(4), json_schema: schema, whitespace: "bounded" };
    await playground.replay(body, `{\n${" ".repeat(40)}"a": 1, "b": 2}`);
    await expect(await follow(playground, "Whitespace hit its cap")).toContainText("Whitespace: bounded");
  });

  test("key order held back a field that the model wanted", async ({ playground }) => {
    const schema = object({ age: { type: "integer" }, name: { type: "string" } });
    const people = '{"name": "Ann", "age": 31}\n{"name": "Bob", "age": 45}\n{"name": "Eve", "age": 27}\n';
    await playground.replay(
      { prompt: people, json_schema: schema, key_order: "declared" },
      '{"age": 20, "name": "Joe"}',
    );
    const reason = await follow(playground, "Key order held");
    await playground.click("Allow any key order", reason);
    await expect(playground.before.locator(".row").first()).not.toHaveClass(/masked/);
  });

  test("a required field forced the model to invent a value", async ({ playground }) => {
    await playground.write(object({ name: { type: "string" }, phone: { type: "integer" } }));
    await playground.set({
      Temperature: 0,
      "Raw, with no chat template": true,
      "Raw prompt": '{"name": "Ann"}\n{"name": "Bob"}\n{"name": "Eve"}\n',
    });
    await playground.run();
    await expect(await follow(playground, "A required field forced")).toContainText(/required.*phone|phone.*required/);
  });

  test("the budget closed the output", async ({ playground }) => {
    await playground.write(object({ story: { type: "string" }, moral: { type: "string" } }));
    await playground.set({ Temperature: 0, "Max tokens": 16 });
    await playground.run("Tell a long story, as JSON.");
    expect(Object.keys(JSON.parse(textOf(await playground.trace())))).toEqual(["story", "moral"]);
    await follow(playground, "The budget closed the output");
    await expect(playground.path.locator("[aria-selected=true]")).toHaveClass(/steered/);
    await playground.click("Allow 32 tokens");
    await expect(playground.page.getByRole("textbox", { name: "Max tokens" })).toHaveValue("32");
  });
});

test("the logits were NaN", async ({ playground, ownRunner, tinyModel }) => {
  const runner = await ownRunner("-m", tinyModel("nan"));
  await playground.connect(runner.url);
  await playground.write(SCORE);
  await playground.run("Rate this.");
  await expect(playground.summary).toContainText("failed");
  await expect(finding(playground, "The logits were NaN")).toContainText("CPU");
  await expect(playground.chips).toHaveCount(0);

  await runner.chat(chatBody("Rate this.", SCORE));
  await playground.click("Recorded");
  await playground.click("Recent requests");
  await expect(playground.dialog.getByRole("button", { name: "Rate this." })).toContainText("failed");
});
