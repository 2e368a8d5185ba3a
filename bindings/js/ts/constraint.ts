import * as wasm from "../wasm/railmask.js";
import { asBytes, asCount, asList, asText, checkOptions, show } from "./arguments.js";
import type { Rejection, Warning } from "./explanations.js";
import { Handle, call } from "./module.js";
import { type JsonSchema, type ReadSchema, type StandardSchema, jsonText, readSchema } from "./schema.js";
import { Vocabulary } from "./vocabulary.js";

export interface ConstraintOptions {
  /** Admit every valid text: each style option that is left out is at its widest, and not at its default. */
  exact?: boolean;
  /** What may stand between two JSON tokens. The default is `bounded`. */
  whitespace?: "bounded" | "compact" | "spaced" | "any" | `regex:${string}`;
  /** The default is `declared`. */
  keyOrder?: "declared" | "any";
  /** Whether keys that the schema does not mention may appear. The default is `auto`. */
  extraKeys?: "auto" | "allow";
  /** How numbers, keys and enum values are spelt. The default is `plain`. */
  spelling?: "plain" | "any";
  /** The documents that a `$ref` may name, by URI. Nothing is ever fetched. */
  documents?: Record<string, JsonSchema>;
}

/** A constraint, or a schema to be compiled with the default options. */
export type ConstraintLike = Constraint | StandardSchema | object;

/** What an output under a constraint or a schema is parsed to. */
export type ValueOf<C> =
  C extends Constraint<infer Value> ? Value : C extends StandardSchema<infer Value> ? Value : unknown;

type Reading = Pick<ReadSchema, "warnings" | "parse">;

const AS_TEXT: Reading = { warnings: [], parse: (text) => text };

/** A compiled schema, regex, grammar, choice or structural tag. It belongs to no vocabulary. */
export class Constraint<Value = unknown> extends Handle {
  readonly #reading: Reading;

  private constructor(source: object, options: ConstraintOptions, reading: Reading) {
    super();
    if (!reading) throw new TypeError("use Constraint.jsonSchema, regex, grammar, choice or structuralTag");
    checkOptions(options, ["exact", "whitespace", "keyOrder", "extraKeys", "spelling", "documents"]);
    const { exact, whitespace, keyOrder: key_order, extraKeys: extra_keys, spelling } = options;
    const style = JSON.stringify({ exact, whitespace, key_order, extra_keys, spelling });
    const texts = Object.entries(options.documents ?? {}).map(([uri, schema]) => [uri, readSchema(schema).text]);
    const documents = JSON.stringify(Object.fromEntries(texts));
    this.hold(call(() => wasm.Constraint.compile(JSON.stringify(source), style, documents)));
    this.#reading = reading;
  }

  /** @internal */
  get native(): wasm.Constraint {
    return this.held as wasm.Constraint;
  }

  /** From a JSON Schema, its text, or a schema object such as Zod's. */
  static jsonSchema<S extends JsonSchema>(schema: S, options: ConstraintOptions = {}): Constraint<ValueOf<S>> {
    const read = readSchema(schema);
    return new Constraint({ schema: read.text }, options, read);
  }

  /** The whole output must match. The syntax is that of Rust's `regex` crate or Python's, so it takes no `RegExp`. */
  static regex(pattern: string, options: ConstraintOptions = {}): Constraint<string> {
    return new Constraint({ regex: asText(pattern, "the pattern") }, options, AS_TEXT);
  }

  /** From a grammar in GBNF or Lark. */
  static grammar(text: string, options: ConstraintOptions = {}): Constraint<string> {
    return new Constraint({ grammar: asText(text, "the grammar") }, options, AS_TEXT);
  }

  /** One of these texts. */
  static choice<const Text extends string>(choices: Iterable<Text>): Constraint<Text> {
    const choice = asList(choices, "the choices").map((text) => asText(text, "a choice"));
    return new Constraint({ choice }, {}, AS_TEXT);
  }

  /** From a structural tag, or its text. */
  static structuralTag(tag: object | string, options: ConstraintOptions = {}): Constraint<string> {
    return new Constraint({ structural_tag: jsonText(tag, "the structural tag") }, options, AS_TEXT);
  }

  /** What is probably a mistake, though it compiles. */
  get warnings(): Warning[] {
    return [...this.#reading.warnings, ...JSON.parse(call(() => this.native.warnings()))];
  }

  /** What to tell the model about its constraint, in the prompt. Null if there is no description of that size. */
  describe(maxBytes = 4096): string | null {
    return call(() => this.native.describe(asCount(maxBytes, "maxBytes"))) ?? null;
  }

  /** An output's value: what the schema object makes of it, its JSON under any other schema, or else the text. */
  parse(text: string): Value {
    return this.#reading.parse(asText(text, "the text")) as Value;
  }

  /** Computes now the masks that outputs are likely to need. It changes no mask; call it while the model is busy. */
  warm(vocabulary: Vocabulary): void {
    if (!(vocabulary instanceof Vocabulary)) throw new TypeError(`expected a Vocabulary, not ${show(vocabulary)}`);
    call(() => this.native.warm(vocabulary.native));
  }

  /** Whether it allows this whole text. */
  matches(text: string | Uint8Array): boolean {
    return call(() => this.native.matches(asBytes(text, "the text")));
  }

  /** Why it does not allow this whole text; null if it does. */
  whyNot(text: string | Uint8Array): Rejection | null {
    return JSON.parse(call(() => this.native.why_not(asBytes(text, "the text"))));
  }
}

/** @internal */
export function asConstraint(wanted: ConstraintLike): Constraint {
  if (typeof wanted === "string") {
    throw new TypeError("a string could be any kind of constraint; use Constraint.jsonSchema, regex or grammar");
  }
  return wanted instanceof Constraint ? wanted : Constraint.jsonSchema(wanted);
}
