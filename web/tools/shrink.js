// Makes the WebAssembly module small once it is compressed, which is not the same as small.
//
// Brotli pays for a repeat by its distance, and for a byte by how rare it is in the code around it. Generic Rust leaves
// many functions that are nearly alike, so putting those side by side saves about 20 KB.
// `host/streams.js` has the last step.

import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { appendFile, readFile, writeFile } from "node:fs/promises";

import { SECTION_NAME, split } from "../host/streams.js";

const FEATURES = [
  "simd",
  "bulk-memory",
  "nontrapping-float-to-int",
  "sign-ext",
  "mutable-globals",
  "reference-types",
  "multivalue",
];

/** Each of these passes of `-Oz` makes the module smaller, but its compressed form larger. */
const SKIPPED_PASSES = [
  "dae-optimizing",
  "inlining-optimizing",
  "local-cse",
  "memory-packing",
  "merge-similar-functions",
  "simplify-locals",
];

/** A magic number and a version come before the sections. */
const HEADER_BYTES = 8;
const SECTION = { custom: 0, imports: 2, code: 10 };

/** Functions are compared by their shingles: all runs of this many bytes. */
const SHINGLE_BYTES = 6;
/** A shingle that is in more functions than this says nothing about any of them. */
const MAX_SHARERS = 300;
/** The weight of a function that has been placed, against that of the one after it. */
const DECAY = 0.9;

/**
 * Rewrites a module and the script that wasm-bindgen wrote for it.
 * @param {string} module
 * @param {string} glue
 */
export async function shrink(module, glue) {
  const skipped = SKIPPED_PASSES.map((pass) => `--skip-pass=${pass}`);
  // Building the control flow anew, between two rounds of optimising, saves about 9 KB.
  const passes = ["-Oz", "--flatten", "--rereloop", "-Oz", "-Oz"];
  wasmOpt(module, ...passes, "--low-memory-unused", "--zero-filled-memory", ...skipped);

  const bytes = await readFile(module);
  const imports = find(bytes, SECTION.imports);
  const code = find(bytes, SECTION.code).contents;
  const order = orderBySimilarity(code.list(() => code.sized()));

  // Each import's name ends in 16 random digits, which do not compress and stand in both files.
  /** @type {Map<string, string>} */
  const names = new Map();
  const entries = imports.contents.list(() => {
    const [from, name] = [imports.contents.sized(), imports.contents.sized().toString()];
    if (imports.contents.number() !== 0) throw new Error(`the import ${name} is not a function`);
    const short = name.replace(/_[0-9a-f]{16}$/, `_${names.size}`);
    names.set(name, short);
    return Buffer.concat([sized(from), sized(short), number(0), number(imports.contents.number())]);
  });
  const renamed = section(SECTION.imports, list(entries));
  await writeFile(module, [bytes.subarray(0, imports.start), renamed, bytes.subarray(imports.end)]);
  const script = await readFile(glue, "utf8");
  await writeFile(
    glue,
    script.replace(/\w+/g, (word) => names.get(word) ?? word),
  );

  // wasm-opt does the moving, as it has to renumber every call. It is told the order through the functions' names.
  const ranks = Array.from(order.entries()).sort(([, a], [, b]) => a - b);
  const named = ranks.map(([rank, at]) => Buffer.concat([number(entries.length + at), sized(`f${1e6 + rank}`)]));
  await appendFile(module, section(SECTION.custom, Buffer.concat([sized("name"), section(1, list(named))])));
  wasmOpt(module, "--reorder-functions-by-name");

  const whole = await readFile(module);
  const { end, contents } = find(whole, SECTION.code);
  const streams = split(whole, end - contents.bytes.length, end);
  const sections = streams.map((stream) => section(SECTION.custom, Buffer.concat([sized(SECTION_NAME), stream])));
  await writeFile(module, [whole.subarray(0, HEADER_BYTES), ...sections]);
}

/**
 * @param {string} module
 * @param {string[]} options
 */
function wasmOpt(module, ...options) {
  const features = FEATURES.map((feature) => `--enable-${feature}`);
  execFileSync("wasm-opt", [module, "--output", module, ...features, ...options], { stdio: "inherit" });
}

/**
 * The indices of the functions. Each is the one, of those left, that has most in common with the last few before it.
 * @param {Buffer[]} bodies
 */
function orderBySimilarity(bodies) {
  /** @typedef {{ index: number, score: number, sharers: Candidate[][] }} Candidate */
  /** @type {Map<number, Candidate[]>} */
  const byShingle = new Map();
  const left = bodies.map((body, index) => {
    /** @type {Candidate} */
    const candidate = { index, score: 0, sharers: [] };
    for (let at = 0; at + SHINGLE_BYTES <= body.length; at++) {
      const shingle = body.readUIntLE(at, SHINGLE_BYTES);
      const sharers = byShingle.get(shingle) ?? [];
      if (sharers.at(-1) === candidate) continue;
      if (sharers.push(candidate) === 1) byShingle.set(shingle, sharers);
      candidate.sharers.push(sharers);
    }
    return candidate;
  });

  const order = [];
  for (let best = left[0]; best;) {
    left.splice(left.indexOf(best), 1);
    order.push(best.index);
    for (const sharers of best.sharers.filter(({ length }) => length <= MAX_SHARERS)) {
      // A rare shingle counts for more, and so does one in a short function.
      for (const other of sharers) other.score += 1 / Math.sqrt(sharers.length) / (other.sharers.length + 10);
    }
    best = left[0];
    for (const other of left) {
      other.score *= DECAY;
      if (best && other.score > best.score) best = other;
    }
  }
  return order;
}

/** Reads the binary format's unsigned LEB128 numbers, and what begins with one. */
class Reader {
  /**
   * @param {Buffer} bytes
   * @param {number} at
   */
  constructor(bytes, at = 0) {
    this.bytes = bytes;
    this.at = at;
  }

  /** @returns {number} */
  number() {
    const byte = this.bytes.readUInt8(this.at++);
    return byte < 128 ? byte : byte - 128 + 128 * this.number();
  }

  sized() {
    const length = this.number();
    return this.bytes.subarray(this.at, (this.at += length));
  }

  /**
   * @template T
   * @param {() => T} item
   */
  list(item) {
    return Array.from({ length: this.number() }, item);
  }
}

/**
 * @param {Buffer} module
 * @param {number} id
 */
function find(module, id) {
  for (const reader = new Reader(module, HEADER_BYTES); ;) {
    const [start, found, contents] = [reader.at, reader.number(), new Reader(reader.sized())];
    if (found === id) return { start, end: reader.at, contents };
  }
}

/**
 * A module cut into its header and its sections.
 * @param {Buffer} module
 */
export function cutAtSections(module) {
  const parts = [module.subarray(0, HEADER_BYTES)];
  for (const reader = new Reader(module, HEADER_BYTES); reader.at < module.length;) {
    const start = reader.at;
    reader.number();
    reader.sized();
    parts.push(module.subarray(start, reader.at));
  }
  return parts;
}

/** @type {(value: number) => Buffer} */
const number = (value) => (value < 128 ? Buffer.of(value) : Buffer.of((value % 128) + 128, ...number(value >>> 7)));

/** @type {(contents: Buffer | string) => Buffer} */
const sized = (contents) => Buffer.concat([number(Buffer.byteLength(contents)), Buffer.from(contents)]);

/** @type {(items: Buffer[]) => Buffer} */
const list = (items) => Buffer.concat([number(items.length), ...items]);

/** @type {(id: number, contents: Buffer) => Buffer} */
const section = (id, contents) => Buffer.concat([number(id), sized(contents)]);
