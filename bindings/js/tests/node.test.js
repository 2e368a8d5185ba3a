import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { describe, test } from "node:test";

import { Constraint, ConstraintError, Guide, RailmaskError, Vocabulary } from "railmask";
import { LogitsProcessor } from "railmask/transformers";
import { z } from "zod";
import * as mini from "zod/mini";

import { END, OTHER_END, SIZE, WORD, bytes, example, greedy, stubborn, tokenizerJson } from "./support.js";

const root = resolve(import.meta.dirname, "../../..");
const vocabulary = Vocabulary.fromBytes(JSON.stringify(tokenizerJson));
const word = Constraint.jsonSchema(WORD, { whitespace: "compact" });

function check(constraint, allowed, refused) {
  assert.equal(constraint.whyNot(allowed), null);
  assert.equal(constraint.matches(refused), false);
}

function decode(guide) {
  while (!guide.hasEnded) {
    const logits = stubborn();
    guide.maskLogits(logits);
    guide.advance(greedy(logits));
  }
  return [guide.text, guide.steered, guide.cuts];
}

describe("a constraint", () => {
  test("is made from each kind of source", () => {
    check(Constraint.jsonSchema(WORD), '{"word": "a"}', '{"word": "a", "more": 1}');
    check(Constraint.jsonSchema("type: integer"), "12", "1.5");
    check(Constraint.jsonSchema(WORD, { exact: true, whitespace: "compact" }), '{"a":1,"word":""}', '{"word": ""}');
    check(Constraint.jsonSchema(WORD, { extraKeys: "allow", keyOrder: "any" }), '{"a": 1, "word": ""}', '{"a": 1}');
    check(Constraint.regex("[aé]{2}"), "éa", "aaa");
    check(Constraint.grammar('root ::= "(" root? ")"'), "(())", "(()");
    check(Constraint.choice(new Set(["yes", "no"])), "no", "n");
    const content = { type: "json_schema", json_schema: { type: "integer" } };
    const format = { type: "tag", begin: "<n>", content, end: "</n>" };
    check(Constraint.structuralTag({ type: "structural_tag", format }), "<n>12</n>", "<n>x</n>");
  });

  test("writes the same once it is warm", () => {
    const constraint = Constraint.regex("[x-z]{3}[0-9]");
    constraint.warm(vocabulary);
    assert.equal(decode(new Guide(vocabulary, constraint))[0], "zzz9");
    assert.throws(() => constraint.warm({}), TypeError);
  });

  test("is refused with the place and the help", () => {
    const compile = () => Constraint.jsonSchema('{"type": "string",\n "pattern": "^(.)\\\\1$"}');
    const location = { document: null, span: { start: 36, end: 39 }, line: 2, column: 18, pointer: "/pattern" };
    assert.throws(compile, { name: "ConstraintError", kind: "unenforceable", location, help: /./, message: /line 2/ });
    assert.throws(compile, (error) => error instanceof ConstraintError && error instanceof RailmaskError);
  });

  test("takes the documents that it refers to", () => {
    const schema = { $ref: "urn:example:digit" };
    assert.throws(() => Constraint.jsonSchema(schema), { missingDocument: "urn:example:digit" });
    check(Constraint.jsonSchema(schema, { documents: { "urn:example:digit": z.int().min(0).max(9) } }), "7", "10");
  });

  test("has warnings and a description", () => {
    const constraint = Constraint.jsonSchema({ properties: { name: { maxLenght: 3 } } });
    const [warning, ...others] = constraint.warnings;
    assert.match(warning.message, /maxLength/);
    assert.deepEqual([warning.location.pointer, others], ["/properties/name/maxLenght", []]);
    assert.match(constraint.describe(), /name/);
    assert.equal(constraint.describe(1), null);
  });

  test("is never loosened by what JSON cannot hold", () => {
    for (const value of [NaN, Infinity, /a/, new Set(["a"]), () => {}, 1n, z.string()]) {
      assert.throws(() => Constraint.jsonSchema({ items: value }), { name: "TypeError", message: /at "items"/ });
    }
  });

  test("compiles at the deepest nesting, and is refused past it with no overflow", () => {
    const nested = (open, inner, close) => (depth) => open.repeat(depth) + inner + close.repeat(depth);
    for (const [kind, source, deepest] of [
      ["jsonSchema", nested('{"items":', "{}", "}"), 4000],
      ["regex", nested("(a", "", ")?"), 80],
      ["grammar", (depth) => `root ::= ${nested('("a" ', "", ")?")(depth)}`, 240],
    ]) {
      assert.ok(new Guide(vocabulary, Constraint[kind](source(deepest))).position().expected.length > 0);
      assert.throws(() => Constraint[kind](source(20_000)), ConstraintError);
    }
  });
});

describe("a Zod schema", () => {
  const Pet = z.object({ name: z.string().max(3), legs: z.int().default(4), kind: z.enum(["cat", "dog"]) });

  test("constrains the text that it reads, and parses that", () => {
    const constraint = Constraint.jsonSchema(Pet.transform((pet) => `${pet.name}, on ${pet.legs}`));
    check(constraint, '{"name": "Tom", "kind": "cat"}', '{"name": "Felix", "kind": "cat"}');
    assert.equal(constraint.parse('{"name": "Tom", "kind": "cat"}'), "Tom, on 4");
    assert.deepEqual(constraint.warnings, []);
  });

  test("is taken as the JSON Schema that Zod wrote, with the user's changes", () => {
    const schema = z.toJSONSchema(Pet);
    schema.properties.name.maxLength = 2;
    const pet = (name) => `{"name": "${name}", "legs": 4, "kind": "dog"}`;
    check(Constraint.jsonSchema(schema), pet("Bo"), pet("Rex"));
  });

  test("has formats and recursion", () => {
    check(Constraint.jsonSchema(z.email()), '"ada@example.com"', '"ada"');
    check(Constraint.jsonSchema(z.iso.datetime()), '"2024-02-29T12:00:00Z"', '"2023-02-29T12:00:00Z"');
    const Tree = z.array(z.lazy(() => Tree));
    check(Constraint.jsonSchema(Tree), "[[], [[]]]", "[1]");
  });

  test("warns of a refinement, which is checked when the value is parsed", () => {
    const constraint = Constraint.jsonSchema(z.object({ n: z.int().refine((n) => n % 2 === 1, "not odd") }));
    assert.match(constraint.warnings[0].message, /refinement.*at \/properties\/n/);
    assert.throws(() => constraint.parse('{"n": 2}'), { name: "ValidationError", message: /\/n: not odd/ });
  });

  test("that cannot write its JSON Schema is refused, and not read as one", () => {
    assert.throws(() => Constraint.jsonSchema(mini.string()), { name: "TypeError", message: /toJSONSchema/ });
    check(Constraint.jsonSchema(mini.toJSONSchema(mini.string())), '""', "1");
  });
});

describe("a vocabulary", () => {
  test("has its tokens, and end tokens by id or name", () => {
    assert.deepEqual([vocabulary.size, vocabulary.maskWords, vocabulary.endTokens], [SIZE, 9, [END, OTHER_END]]);
    assert.deepEqual([vocabulary.tokenBytes(200), vocabulary.tokenBytes(SIZE)], [Uint8Array.of(200), null]);
    assert.deepEqual(vocabulary.withEndTokens(["<|endoftext|>"]).endTokens, [OTHER_END]);
    assert.throws(() => vocabulary.withEndTokens(["<eos>"]), { name: "VocabularyError", message: /<eos>/ });
    const made = Vocabulary.fromTokens(["a", "ab", Uint8Array.of(255), "</s>"], { specialTokens: [3] });
    assert.deepEqual([made.tokenize("aab"), made.endTokens], [[0, 1], [3]]);
    assert.throws(() => Vocabulary.fromBytes("GGUF"), { name: "VocabularyError" });
  });

  const gguf = resolve(root, process.env.RAILMASK_DATA ?? "../shared", "vocab/gemma4.vocab.gguf");
  const skip = !existsSync(gguf) && process.env.CI !== "true" && "RAILMASK_DATA is missing";
  test("is read from the start of a GGUF file, however large that is", { skip }, async () => {
    const pull = (stream) => stream.enqueue(new Uint8Array(1 << 20));
    const endless = new ReadableStream({ start: (stream) => stream.enqueue(readFileSync(gguf)), pull });
    assert.equal((await Vocabulary.fromFile(new Response(endless))).size, 262_144);
  });

  test("that is not there is told so", async () => {
    await assert.rejects(Vocabulary.fromFile("no such file"), { code: "ENOENT" });
    await assert.rejects(Vocabulary.fromFile(new Response("", { status: 404 })), { message: /status 404/ });
  });
});

describe("a guide", () => {
  test("fills the caller's array, and nothing around it", () => {
    const rows = new Int32Array(30).fill(-1);
    new Guide(vocabulary, { enum: [4, 5] }).fillMask(rows.subarray(10, 20));
    const around = Array(10).fill(-1);
    assert.deepEqual([...rows], [...around, 0, 3 << 20, ...Array(8).fill(0), ...around]);
  });

  test("forks and goes back", () => {
    const guide = new Guide(vocabulary, word);
    guide.advanceAll(guide.forcedTokens());
    const fork = guide.clone();
    guide.advanceAll(bytes("aé").map(BigInt));
    assert.throws(() => guide.advanceAll([99, END]), { name: "TokenError", token: END });
    guide.rollback();
    assert.deepEqual([guide.text, guide.tokens.at(-1), fork.text], ['{"word":"a', 0xc3, '{"word":"']);
    fork.advanceAll(bytes('"}'));
    assert.deepEqual([fork.isComplete, fork.mustEnd, fork.hasEnded, guide.isComplete], [true, true, false, false]);
  });

  test("explains itself", () => {
    const guide = new Guide(vocabulary, word);
    guide.advanceAll(bytes('{"word":"abcde'));
    const rejection = guide.whyNot(102);
    assert.deepEqual([rejection.path, rejection.cause.keyword, guide.whyNot(34)], ["/word", "maxLength", null]);
    assert.throws(() => guide.advance(102), { name: "TokenError", token: 102, rejection });
    assert.deepEqual(guide.position().counters[0], { name: "characters", value: 5, min: 0, max: 5 });
  });

  test("tells what a bound or the budget cut", () => {
    const guide = new Guide(vocabulary, word);
    assert.deepEqual(decode(guide), ['{"word":"zzzzz"}', false, [{ pointer: "/word", keyword: "maxLength" }]]);
    guide.reset();
    guide.setBudget(13);
    assert.deepEqual(decode(guide), ['{"word":"zz"}', true, []]);
    assert.throws(() => new Guide(vocabulary, word, { budget: 10 }), { name: "BudgetError", budget: 10, needed: 11 });
  });

  test("blames NaN logits on the model", () => {
    const blame = { name: "LogitsError", message: /NaN.*model or its device/, step: 0 };
    assert.throws(() => new Guide(vocabulary, word).maskLogits(stubborn().fill(NaN, 7, 8)), blame);
  });

  test("outlives what it was made from, and is refused once it is freed", () => {
    const [own, constraint] = [vocabulary.withEndTokens([END]), Constraint.regex("a")];
    const guide = new Guide(own, constraint);
    for (const handle of [own, constraint, constraint]) handle.free();
    assert.equal(guide.allows(97), true);
    guide[Symbol.dispose]();
    assert.throws(() => guide.advance(97), { name: "TypeError", message: /Guide has been freed/ });
  });
});

test("a wrong argument is refused by name, and changes nothing", () => {
  const guide = new Guide(vocabulary, Constraint.regex("[\\x00-z]+"));
  const refusals = [
    ...[-1, 0.5, NaN, 2 ** 32, "1", undefined, null].map((token) => [() => guide.advance(token), /the token must/]),
    [() => guide.advanceAll("ab"), /must be a list/],
    [() => guide.rollback(-1), /the count must/],
    [() => guide.rollback(1), /only 0/],
    [() => guide.fillMask([]), /Uint32Array/],
    [() => guide.fillMask(new Uint32Array(8)), /needs 9/],
    [() => guide.maskLogits(new Float64Array(SIZE)), /Float32Array/],
    [() => new Guide(word, vocabulary), /expected a Vocabulary/],
    [() => new Guide(vocabulary), /schema is undefined/],
    [() => new Guide(vocabulary, "a+"), /Constraint.jsonSchema, regex/],
    [() => new Guide(vocabulary, word, 80), /\{ budget \}/],
    [() => new LogitsProcessor(vocabulary, word, { max_new_tokens: 80 }), /expected maxNewTokens/],
    [() => new LogitsProcessor({}, word), /not a tokenizer/],
    [() => Constraint.regex(/a/), /must be a string/],
    [() => Constraint.regex("\ud800"), /surrogate/],
    [() => Constraint.regex("a", { whitespace: "none" }), /expected bounded, compact, spaced, any or regex:PATTERN$/],
    [() => Constraint.choice("yes"), /must be a list/],
    [() => new Constraint(), /Constraint.jsonSchema/],
    [() => new Vocabulary(), /Vocabulary.fromFile/],
  ];
  for (const [call, message] of refusals) assert.throws(call, { name: /^(Type|Range)Error$/, message });
  assert.deepEqual([guide.tokens, guide.allows(0)], [[], true]);
});

// tests/packages has the real transformers.js. These take its loop where a real model will not go on demand.
describe("the logits processor", () => {
  const tokenizer = { _tokenizerJSON: tokenizerJson, eos_token_id: END };

  function generate(processor, prompts, limit, model = stubborn) {
    const rows = prompts.map((prompt) => bytes(prompt).map(BigInt));
    for (let step = 0; step < limit && !rows.every((row) => row.at(-1) === BigInt(END)); step++) {
      const { data } = processor(rows, { data: Float32Array.from(rows.flatMap((_, row) => [...model(row, step)])) });
      rows.forEach((row, at) => row.push(BigInt(greedy(data.subarray(at * SIZE, (at + 1) * SIZE)))));
    }
    return rows;
  }

  test("gives each row its constraint, and stops when the last has ended", () => {
    const processor = new LogitsProcessor(tokenizer, [word, Constraint.choice(["z"])], { maxNewTokens: 99 });
    const rows = generate(processor, ["one", "two"], 99);
    // The model prefers an end token that the host does not know, so the host's own comes a step later.
    assert.equal(rows[1].length, "one".length + '{"word":"zzzzz"}'.length + 2);
    const [first, second] = processor.results();
    assert.deepEqual([first.value, first.steered, second.value], [{ word: "zzzzz" }, false, "z"]);
    assert.deepEqual(first.cuts, [{ pointer: "/word", keyword: "maxLength" }]);
  });

  test("ends within its limit, each time that it is used", () => {
    const processor = new LogitsProcessor(tokenizer, word, { maxNewTokens: 14 });
    for (const rows of ["one", "two", "one"].map((prompt) => generate(processor, [prompt], 14))) {
      const { value, steered } = processor.result({ tolist: () => rows });
      assert.deepEqual([value, steered], [{ word: "zz" }, true]);
    }
  });

  test("has no value for an output that the host cut short", () => {
    const processor = new LogitsProcessor(tokenizer, word);
    generate(processor, ["one"], 3);
    assert.deepEqual([processor.result().text, processor.result().isComplete], ['{"w', false]);
    assert.throws(() => processor.result().value, { name: "IncompleteError" });
  });

  test("blames NaN logits on the model, with the row and the step", () => {
    const model = (row, step) => (row === 1 && step === 4 ? stubborn().fill(NaN) : stubborn());
    const blame = { name: "LogitsError", message: /model or its device/, row: 1, step: 4 };
    assert.throws(() => generate(new LogitsProcessor(tokenizer, word), ["one", "two"], 9, model), blame);
  });
});

test("the manual's loop runs", (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "railmask-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(join(root, "bindings/js"), join(cwd, "node_modules/railmask"), "junction");
  writeFileSync(join(cwd, "tokenizer.json"), JSON.stringify(tokenizerJson));
  writeFileSync(join(cwd, "loop.mjs"), example("Your model goes here"));
  assert.match(execFileSync(process.execPath, ["loop.mjs"], { cwd, encoding: "utf8" }), /^[123]\n$/);
});

test("the package has the workspace's version", () => {
  const { version } = JSON.parse(readFileSync(join(root, "bindings/js/package.json"), "utf8"));
  assert.ok(readFileSync(join(root, "Cargo.toml"), "utf8").includes(`\nversion = "${version}"\n`));
});
