// The tabs beside the step. What they export is given to the real tools.

import { execFileSync, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, dirname } from "node:path";

import { SCORE, object, textOf } from "./support/playground.js";
import { railmask } from "./support/servers.js";
import { expect, test } from "./support/test.js";

test("the automaton shows the current state and the way taken, and pans, zooms and exports", async ({
  playground,
  files,
  page,
}) => {
  await playground.open(files.url);
  await playground.write("<[0-9]+>&", "Regex");
  await playground.click("Manual");
  await playground.tab("Automaton");
  const frame = playground.details.getByRole("group", { name: /^Automaton/ });
  const current = frame.locator(".state.current");
  await expect(frame).toContainText("0-9");
  await expect(frame.locator(".move.taken")).toHaveCount(0);
  await playground.output.fill("<1");
  await expect(frame.locator(".move.taken")).toHaveCount(2);

  const start = await current.boundingBox();
  await playground.click("Zoom in");
  await expect.poll(async () => (await current.boundingBox()).height).toBeGreaterThan(start.height);
  const zoomed = await current.boundingBox();
  const { x, y } = await frame.boundingBox();
  await page.mouse.move(x + 20, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + 70, y + 20);
  await page.mouse.up();
  await expect.poll(async () => Math.round((await current.boundingBox()).x - zoomed.x)).toBe(50);

  const labels = await page.evaluate(
    (svg) =>
      [...new DOMParser().parseFromString(svg, "image/svg+xml").querySelectorAll("svg text")].map(
        (text) => text.textContent,
      ),
    await playground.download("Export SVG"),
  );
  expect(labels).toEqual(expect.arrayContaining(['"<"', "[0-9]", '">&"']));
});

test("the allowed and the masked tokens can be searched", async ({ playground, runner }) => {
  await playground.connect(runner.url);
  await playground.write("[a-z]+", "Regex");
  await playground.click("Manual");
  await playground.tab("Tokens");
  await playground.set({ "Search the vocabulary": "house" });
  await expect(
    playground.details.getByRole("group", { name: "Allowed tokens" }).getByRole("button").first(),
  ).toHaveText("house");
  await playground.click("Masked");
  await playground.details.getByRole("button", { name: /^House \(/ }).click();
  await playground.details.locator(".reason").hover();
  await expect(playground.editor.locator(".cm-cause").first()).toContainText("[a-z]");
});

test("tests run on each edit, and export as a case file that `railmask test` reads", async ({
  playground,
  files,
  tinyModel,
}, info) => {
  await playground.open(files.url);
  await playground.drop("score.json", `// with a comment\n${JSON.stringify(SCORE)}`);
  await playground.tab("Tests");
  await playground.set({ "Test 1": '{"score": 5}', "Test 2": '{"score": 6}' });
  const verdicts = playground.details.locator(".verdict");
  const judged = async () => {
    const file = info.outputPath("cases.jsonl");
    writeFileSync(file, await playground.download("Export as a case file"));
    return JSON.parse(spawnSync(railmask, ["test", file, "--vocab", tinyModel(), "--json"]).stdout).status;
  };
  await expect(verdicts).toHaveText(["✓ Passes", "✓ Passes"]);
  expect(await judged()).toBe("pass");

  await playground.write(object({ score: { type: "integer" } }));
  await expect(verdicts).toHaveText(["✓ Passes", "✕ Fails"]);
  expect(await judged()).toBe("invalid_accepted");
});

for (const [kind, source, settings] of [
  [
    "JSON Schema",
    object({ "it's": { type: "string", maxLength: 6 }, sure: { const: true } }),
    { Whitespace: "spaced" },
  ],
  ["JSON Schema", object({ a: { type: "string", maxLength: 6 } }), { "Show the model the constraint": false }],
  ["Regex", "-?[a-z '\\\\$]{12}", { "Raw, with no chat template": true, "Max tokens": 30 }],
]) {
  test(`curl, Python and the command line write what the page wrote, under a ${kind} with ${Object.keys(settings)}`, async ({
    playground,
    ownRunner,
    tinyModel,
  }) => {
    const model = tinyModel();
    const runner = await ownRunner("-m", model);
    await playground.connect(runner.url);
    await playground.write(source, kind);
    await playground.set({
      "User message": `-n 'a' "b" $HOME \`c\` \\n\né`,
      Temperature: 1.5,
      "Top-k": 2,
      Seed: 7,
      ...settings,
    });
    await playground.run();
    const expected = textOf(await playground.trace());

    await playground.tab("Code");
    const env = { ...process.env, PATH: dirname(railmask) + delimiter + process.env.PATH };
    const run = async (language, program) => {
      await playground.click(language);
      const code = await playground.details.getByRole("group", { name: "The request as code" }).textContent();
      return execFileSync(program, ["-c", code.replace("railmask generate", "$& -t 1")], {
        env,
        encoding: "utf8",
        stdio: "pipe",
      });
    };
    const [choice] = JSON.parse(await run("curl", "sh")).choices;
    expect(choice.message?.content ?? choice.text).toBe(expected);
    expect(await run("Python", process.env.PYTHON ?? "python3")).toBe(`${expected}\n`);
    expect((await run("Command line", "sh")).replace(/\n$/, "")).toBe(expected);
  });
}
