// Files as people save them, and input at the engine's limits. The page must say what the command line says.

import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

import { SCORE } from "./support/playground.js";
import { fixture, railmask } from "./support/servers.js";
import { expect, test } from "./support/test.js";

const utf16 = (text) => Buffer.from(text, "utf16le");
const SAVED = {
  marked: (text) => Buffer.from(`\ufeff${text}`),
  powershell: (text) => utf16(`\ufeff${text.replaceAll("\n", "\r\n")}\r\n`),
  "big-endian": (text) => utf16(`\ufeff${text}`).swap16(),
  gzipped: (text) => gzipSync(text),
};

/** Only the words: the two differ in their quotation marks and their capitals. */
const words = (text) => text.toLowerCase().replace(/[^a-z0-9]/g, "");

/** Drops a constraint on the page, gives it to `railmask check` too, and returns what the page says of an error. */
async function verdictOn(playground, name, bytes) {
  const path = test.info().outputPath(name);
  writeFileSync(path, bytes);
  const kind = /(json|yaml)$/.test(name) ? "--schema" : "--grammar";
  const { status, stderr } = spawnSync(railmask, ["check", kind, path]);
  const error = status === 0 ? undefined : /^error: (.*)/m.exec(stderr)[1];
  // A verdict of another kind first, so that the last file's is never taken for this one's.
  await playground.click("None");
  await expect(playground.problems).toContainText("No constraint");
  await playground.drop(name, bytes);
  await expect(playground.problems, name).toContainText(error ? "Error" : "Compiles");
  if (!error) return undefined;
  const said = await playground.problems.textContent();
  expect(words(said), name).toContain(words(error));
  return said;
}

test.beforeEach(({ playground, files }) => playground.open(files.url));

test("a schema, a grammar and a trace open however they were saved", async ({ playground }) => {
  const trace = readFileSync(fixture("v1.trace.json"), "utf8");
  for (const [how, save] of Object.entries(SAVED)) {
    await playground.drop(`${how}.json`, save(trace));
    await expect(playground.editor, how).toContainText('"maximum": 5');
    expect(await playground.trace(), how).toEqual(JSON.parse(trace));
    await playground.click("Manual");
    await playground.output.fill('"é"');
    for (const [name, source] of [
      [`${how}.schema.json`, '{\n  // Accents\n  "enum": ["é",],\n}'],
      [`${how}.gbnf`, 'root ::= "\\"" word "\\""\nword ::= "é"'],
    ]) {
      expect(await verdictOn(playground, name, save(source))).toBeUndefined();
      await expect(playground.fact("Allowed"), name).toHaveText("1 of 257 tokens");
      await expect(playground.summary, name).toContainText("matches");
    }
  }
});

test("a schema opens from its wrapper, YAML or a fence, and what is no schema is told why", async ({ playground }) => {
  const wrapped = { type: "json_schema", json_schema: { name: "rating", schema: SCORE } };
  expect(await verdictOn(playground, "wrapped.json", JSON.stringify(wrapped))).toBeUndefined();
  await playground.click("Manual");
  await playground.output.fill('{"score": 7}');
  await expect(playground.path.locator(".failure")).toContainText("maximum");
  for (const [name, source] of [
    ["score.yaml", "properties:\n  score:\n    maximum: 6\n"],
    ["fenced.json", '```json\n{"properties": {"score": {"maximum": 4}}}\n```'],
  ]) {
    expect(await verdictOn(playground, name, source)).toBeUndefined();
    await expect(playground.path.locator(".failure")).toContainText(`at most ${source.match(/\d/)}`);
  }
  for (const [name, source, cause] of [
    ["python.json", "{'type': 'object', 'additionalProperties': False}", /Python|quote/],
    ["twice.json", '{"type": "string", "type": "number"}', /twice|repeat/],
  ]) {
    expect(await verdictOn(playground, name, source)).toMatch(cause);
  }
  await playground.drop("latin.json", Buffer.from('{\n"const": "é"}', "latin1"));
  await expect(playground.notice).toContainText("not UTF-8 text: line 2 has the byte 0xE9");
});

test("a pasted output is matched as it is, and a final line break is pointed out", async ({ playground }) => {
  await playground.write("yes\\n?|no", "Regex");
  await playground.click("Manual");
  await playground.output.fill("yes\n");
  await expect(playground.summary).toContainText("matches");
  await playground.output.fill("no\n\n");
  await expect(playground.path).toContainText("It matches without its final line break");
  await playground.click("Remove it");
  await expect(playground.output).toHaveValue("no");
  await playground.output.fill("ye\n");
  await expect(playground.path.locator(".failure")).toBeVisible();
  await expect(playground.path).not.toContainText("It matches without");
});

const nested = (open, core, close, depth) => open.repeat(depth) + core + close.repeat(depth);

test("the deepest nesting compiles, and deeper is refused by name, with no overflow", async ({ playground }) => {
  await playground.click("Manual");
  await playground.tab("Automaton");
  for (const [name, source, deepest] of [
    ["items.json", (depth) => nested('{"items":\n', "{}", "}", depth), 4000],
    ["const.json", (depth) => `{"const":${nested("[\n", "1", "]", depth)}}`, 4000],
    ["all-of.json", (depth) => nested('{"allOf":[\n', "{}", "]}", depth), 120],
    ["pattern.json", (depth) => `{"pattern":"${nested("(a", "", ")?", depth)}"}`, 99],
    ["groups.gbnf", (depth) => `root ::= ${nested('("a"\n', "", ")?", depth)}`, 240],
  ]) {
    expect(await verdictOn(playground, name, source(deepest))).toBeUndefined();
    await expect(playground.fact("Allowed")).toBeVisible();
    expect(await verdictOn(playground, name, source(20_000))).toMatch(/too large|limit of \d|more than \d/);
  }

  await playground.write({ type: "array", items: { $ref: "#" } });
  await playground.output.fill(nested("[", "", "]", 1000));
  await expect(playground.summary).toContainText("matches");
  await playground.drop(
    "deep.trace.json",
    `{"version": 1, "header": {"request": {"prompt": {"chat": {"template_kwargs": {"a": ${"[".repeat(100_000)}`,
  );
  await expect(playground.notice).toContainText("damaged");
});
