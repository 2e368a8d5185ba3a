// The page holds the whole request: each part is shown, can be edited, and goes wherever the request goes.

import { execFileSync, spawnSync } from "node:child_process";
import { delimiter, dirname } from "node:path";

import { Playground, SCORE, object, textOf } from "./support/playground.js";
import { dataFile, railmask } from "./support/servers.js";
import { expect, test } from "./support/test.js";

const box = (playground, name) => playground.page.getByRole("textbox", { name, exact: true });

test("a request's stop strings, bias and penalties are shown, and can be removed", async ({
  playground,
  ownRunner,
  tinyModel,
  page,
}) => {
  const runner = await ownRunner("-m", tinyModel());
  const settings = { stop: ["\n\n", "END"], logit_bias: { 97: -1.5 }, presence_penalty: 0.5, max_tokens: 4 };
  const reply = await runner.chat({ messages: [{ role: "user", content: "Hi" }], ...settings });
  await page.goto((await reply.json()).replay_url);
  const shown = { "Stop strings": "\\n\\n\nEND", "Logit bias": "97: -1.5", "Presence penalty": "0.5" };
  for (const [name, value] of Object.entries(shown)) {
    await expect(box(playground, name)).toHaveValue(value);
    await box(playground, name).fill("");
  }
  await playground.run("Another prompt.");
  const used = (await playground.trace()).header.request.settings;
  expect([used.stop, used.logit_bias, used.presence_penalty]).toEqual([undefined, undefined, undefined]);
});

test("a number is read as it was meant, or its error stays and nothing runs", async ({ playground, runner, page }) => {
  await playground.connect(runner.url);
  await playground.click("Manual");
  await playground.output.fill("{");
  for (const [name, text] of Object.entries({ Temperature: "0,7", "Max tokens": "1,000" })) {
    await box(playground, name).clear();
    await box(playground, name).pressSequentially(text);
  }
  expect((await playground.trace()).header.request.settings).toMatchObject({ temperature: 0.7, max_tokens: 1000 });
  await playground.set({ "Top-k": "4,5" });
  await playground.click("Live");
  await expect(page.getByRole("alert")).toHaveText(/Top-k takes a whole number/);
  await expect(box(playground, "Top-k")).toHaveValue("4,5");
  await expect(playground.button("Run")).toBeDisabled();
  await playground.tab("Code");
  await expect(playground.details).toContainText("has an error");
  await playground.set({ "Top-k": "4" });
  await expect(playground.details).toContainText('"top_k": 4');
  await playground.write('{"type": ');
  await expect(playground.details).toContainText("has an error");
});

test("the page and `railmask test` give every text the same verdict, under every style", async ({
  playground,
  files,
  tinyModel,
}) => {
  const model = tinyModel();
  await playground.open(files.url);
  await playground.openVocabulary(model);
  await expect(playground.vocabulary).not.toContainText(/Loading| 257 /);
  await playground.tab("Tests");
  const texts = [
    '{"a":1,"b":2}',
    '{"a": 1, "b": 2}',
    '{"b":2,"a":1}',
    '{"a":1,"b":2,"c":3}',
    '{"a":1.0,"b":2}',
    '{"a":  1,"b":2}',
    "ab",
    "xab",
  ];
  while (await playground.button("Remove test 1").count()) await playground.click("Remove test 1");
  for (const [at, text] of texts.entries()) {
    await playground.click("Add a test");
    await playground.set({ [`Test ${at + 1}`]: text });
  }

  const seen = new Set();
  const compare = async (label) => {
    const exported = JSON.parse(await playground.download("Export as a case file"));
    const input = texts.map((text) => JSON.stringify({ ...exported, accept: [text] })).join("\n");
    // The case's own style comes before the flags.
    const { stdout } = spawnSync(railmask, ["test", "-", "--vocab", model, "--json", "--exact"], {
      input,
      encoding: "utf8",
    });
    const verdicts = stdout
      .trim()
      .split("\n")
      .map((line) => (JSON.parse(line).status === "pass" ? "✓ Passes" : "✕ Fails"));
    await expect(playground.details.locator(".verdict"), label).toHaveText(verdicts);
    seen.add(verdicts.join());
  };
  await playground.write(object({ a: { type: "integer" }, b: { type: "integer" } }));
  const changes = [
    ["Whitespace", "compact"],
    ["Whitespace", "spaced"],
    ["Whitespace", "any"],
    ["Key order", "any"],
    ["Extra keys", "allow"],
    ["Spelling", "any"],
  ];
  await compare("the default");
  for (const [option, value] of changes) {
    await playground.set({ [option]: value });
    await compare(`${option} ${value}`);
  }
  await playground.write("root ::= <[120]> [a-z]{2}", "Grammar");
  await compare("a named token");
  expect(seen.size).toBe(changes.length + 2);

  await playground.click("Manual");
  await playground.click("Random walk");
  await expect(playground.summary).toContainText("· matches");
});

test("copied code makes the page's request, whatever flags the runner has", async ({
  playground,
  ownRunner,
  tinyModel,
}) => {
  const runner = await ownRunner(
    "-m",
    tinyModel(),
    "--key-order",
    "any",
    "--whitespace",
    "compact",
    "--no-schema-in-prompt",
  );
  await playground.connect(runner.url);
  await playground.write(object({ a: SCORE, b: { type: "string", maxLength: 4 }, c: { type: "boolean" } }));
  await playground.click("More settings");
  await playground.set({ Temperature: 1.5, Seed: 3, "Logit bias": "98: 3, 32: 2", "Frequency penalty": "0,5" });
  await playground.run("Hi");
  const expected = textOf(await playground.trace());
  await playground.tab("Code");
  const env = { ...process.env, PATH: dirname(railmask) + delimiter + process.env.PATH, RAILMASK_THREADS: "1" };
  const run = async (language) => {
    await playground.click(language);
    const code = await playground.details.getByRole("group", { name: "The request as code" }).textContent();
    return execFileSync("sh", ["-c", code], { env, encoding: "utf8", stdio: "pipe" });
  };
  expect(JSON.parse(await run("curl")).choices[0].message.content).toBe(expected);
  expect(await run("Command line")).toBe(`${expected}\n`);
});

test("a link keeps its path's tokens, and says that the vocabulary differs", async ({
  playground,
  runner,
  browser,
}) => {
  const file = dataFile("vocab/mistral.vocab.gguf");
  test.skip(!file, "needs the public data");
  await playground.connect(runner.url);
  await playground.openVocabulary(file);
  await expect(playground.vocabulary).toContainText("32,000");
  await playground.write(".+", "Regex");
  await playground.click("Manual");
  await playground.output.fill("Hello 🦩");
  await expect(playground.chips).toHaveCount(6);

  const stranger = new Playground(await browser.newPage());
  await stranger.connect(await playground.link());
  await expect(stranger.notice).toContainText("made with the vocabulary of mistral.vocab.gguf");
  await expect(stranger.chips).toHaveText(await playground.chips.allTextContents());
  await stranger.click("Split the text anew");
  await expect(stranger.path.locator(".remark")).toHaveCount(0);
  await expect(stranger.output).toHaveValue("Hello 🦩");
  await stranger.page.close();
});

test("what has no control of its own is named, and edited in the whole request", async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.click("The whole request");
  const request = JSON.parse(await box(playground, "The request as JSON").inputValue());
  await playground.set({ "The request as JSON": JSON.stringify({ ...request, promt: 1 }) });
  await playground.click("Apply");
  await expect(playground.dialog).toContainText("unknown field `promt`");
  request.prompt.chat.template_kwargs = { mood: "calm" };
  await playground.set({ "The request as JSON": JSON.stringify(request) });
  await playground.click("Apply");
  await expect(playground.page.getByText("also has variables for the chat template")).toBeVisible();
  await playground.tab("Code");
  await expect(playground.details).toContainText('"mood": "calm"');
});
