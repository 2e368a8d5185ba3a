// Paths made by hand, and the editor, on a plain file server with no runner.

import { copyFileSync, readFileSync, rmSync, truncateSync } from "node:fs";

import { SCORE, object, textOf } from "./support/playground.js";
import { dataFile } from "./support/servers.js";
import { expect, test } from "./support/test.js";

test.beforeEach(async ({ playground, files }) => {
  await playground.open(files.url);
  await playground.click("Manual");
});

test("errors, warnings and advice are underlined where they are", async ({ playground }) => {
  await playground.write('{"title": "é😀", "type": "strnig"}');
  await expect(playground.problems).toContainText("Error");
  await expect(playground.editor.locator(".cm-lintRange-error")).toContainText(['"strnig"']);

  await playground.write('{"type": "string", "maxLenght": 3}');
  await expect(playground.problems).toContainText(/1 warning.*maxLength/);
  await expect(playground.editor.locator(".cm-lintRange-warning")).toContainText(["maxLenght"]);
  await expect(playground.editor.locator(".cm-lintRange-error")).toHaveCount(0);

  await playground.write('{"enum": ["billing", "shipping"]}');
  await expect(playground.problems).toContainText(/Advice.*no way out.*other/);
  await expect(playground.editor.locator(".cm-lintRange-info")).toContainText(["enum"]);
});

test("a grammar's missing quote is reported on its own line", async ({ playground }) => {
  await playground.write('root ::= word end\nword ::= "hello | "hi"\nend ::= "!"', "Grammar");
  await expect(playground.problems).toContainText(/not closed.*line 2/);
  await playground.type('root := "a"');
  await expect(playground.problems).toContainText("Write “::=”");
});

test("tokens are picked, searched for and typed, with no probability anywhere @main", async ({ playground, page }) => {
  await playground.write("yes\n\n \nno\n", "Choice");
  const allowed = playground.step.getByRole("group", { name: "Allowed tokens" }).getByRole("button");
  await expect(allowed).toHaveText(["n", "y"]);
  await expect(playground.fact("Allowed")).toHaveText("2 of 257 tokens");
  await playground.set({ "Search the allowed tokens": "Y" });
  await expect(allowed).toHaveText(["y"]);
  await allowed.click();
  await expect(playground.output).toHaveValue("y");
  await playground.output.press("End");
  await playground.output.pressSequentially("es");
  await expect(playground.summary).toHaveText("Manual3 tokens · matches");
  await expect(playground.chips).toHaveClass([/free/, /./, /./]);
  await expect(playground.branches).toHaveCount(2);
  await expect(page.locator("main")).not.toContainText("%");
});

test("a pasted text shows where and why it fails, and an edit can mend it @main", async ({ playground }) => {
  await playground.write(SCORE);
  await playground.output.fill('{"score": 7}');
  const failure = playground.path.locator(".failure");
  await expect(failure).toContainText(/Fails at step 11.*maximum/);
  await expect(playground.path.locator("[data-fails]")).toHaveText("7");
  await failure.locator(".reason").hover();
  await expect(playground.editor.locator(".cm-cause").first()).toContainText("maximum");

  await playground.write(object({ score: { type: "integer", maximum: 9 } }));
  await expect(playground.summary).toContainText("matches");
  await expect(playground.path.locator("[data-fails]")).toHaveCount(0);
});

test("“why not” names a style option, which can be switched there", async ({ playground }) => {
  await playground.write(object({ first: { type: "null" }, second: { type: "null" } }));
  await playground.set({ "Why not this text?": '{"second"' });
  const answer = playground.step.getByRole("status");
  await expect(answer).toContainText("Key order: declared");
  await playground.click("Allow any key order", answer);
  await expect(answer).toHaveText("It may come next.");
  await expect(playground.constraint.getByRole("combobox", { name: "Key order" })).toHaveValue("any");
});

for (const [kind, source, shape] of [
  ["JSON Schema", SCORE, /^\{\s*"score"\s*:\s*[1-5]\s*\}$/],
  ["Regex", "[a-c]{2,9}!", /^[a-c]{2,9}!$/],
  ["Grammar", 'root ::= "(" root ")" | "x"', /^\(*x\)*$/],
]) {
  test(`a random walk and the shortest finish satisfy a ${kind}`, async ({ playground }) => {
    await playground.write(source, kind);
    for (const tool of ["Random walk", "Shortest finish"]) {
      await playground.click(tool);
      await expect(playground.summary).toContainText("matches");
      expect(textOf(await playground.trace())).toMatch(shape);
      await playground.click("Start over");
      await expect(playground.chips).toHaveCount(0);
    }
  });
}

test("a tokenizer.json changes the vocabulary, which is kept", async ({ playground, page }) => {
  const file = dataFile("vocab/mistral.tokenizer.json");
  test.skip(!file, "needs the public data");
  await playground.write("Hello 🦩", "Regex");
  await playground.output.fill("Hello 🦩");
  await expect(playground.chips).toHaveCount(10);
  await playground.drop("tokenizer.json", readFileSync(file, "utf8"), playground.editor);
  await expect(playground.chips).toHaveText(["Hello", "·", "F0", "9F", "A6", "A9"]);
  await page.reload();
  await expect(playground.fact("Allowed")).toHaveText("1 of 32,000 tokens");
  await expect(playground.editor).toHaveText("Hello 🦩");
});

test("of a 5 GB model only the header is read", async ({ playground }, info) => {
  const file = dataFile("vocab/mistral.vocab.gguf");
  test.skip(!file, "needs the public data");
  // A sparse file, larger than all of a WebAssembly memory.
  const model = info.outputPath("large.gguf");
  copyFileSync(file, model);
  truncateSync(model, 5 * 2 ** 30);
  try {
    await playground.openVocabulary(model);
    await expect(playground.vocabulary).toContainText("32,000 tokens");
  } finally {
    rmSync(model);
  }
});

test("a damaged vocabulary gets a message, and the one in use stays", async ({ playground, tinyModel }) => {
  await playground.output.fill("{");
  for (const [name, buffer] of [
    ["cut.gguf", readFileSync(tinyModel()).subarray(0, 600)],
    ["tokenizer.json", Buffer.from('{"added_tokens": [], "model": {"vocab"')],
    ["pointer.gguf", Buffer.from("version 1\noid sha256:00\n")],
  ]) {
    await playground.openVocabulary({ name, buffer, mimeType: "application/octet-stream" });
    await expect(playground.notice).toContainText(`${name} cannot be used as a vocabulary`);
  }
  const config = { name: "tokenizer_config.json", mimeType: "application/json" };
  await playground.openVocabulary({ ...config, buffer: Buffer.from('{"bos_token": "<s>"}') });
  await expect(playground.notice).toContainText("the model's tokenizer.json");
  await expect(playground.editor).toContainText("poem");
  await expect(playground.fact("Allowed")).toContainText("of 257 tokens");
  await expect(playground.chips).toHaveText(["{"]);
});

test("a compile that never ends leaves the page working, and the next edit ends it", async ({
  playground,
  page,
  context,
  tinyModel,
}) => {
  // The engine's own limits stop every runaway that is known, so this makes one.
  const hang = `addEventListener("message", ({ data }) => { while (data[1]?.includes('"regex":"hang"')); });`;
  await context.route("**/start-worker.js*", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: hang + (await response.text()) });
  });
  await page.reload();
  await playground.openVocabulary(tinyModel());
  await expect(playground.vocabulary).not.toContainText(/Loading| 257 /);
  const [, size] = /([\d,]+) tokens/.exec(await playground.vocabulary.textContent());

  const [worker] = page.workers();
  const ended = worker.waitForEvent("close");
  await playground.write("hang", "Regex");
  await playground.prompt.fill("The page still answers.");
  await playground.write("[ab]", "Regex");
  await ended;
  await expect(playground.fact("Allowed")).toHaveText(`2 of ${size} tokens`);
});
