// From what users hold as a schema to the text of a JSON Schema.

import { asText, classOf, show } from "./arguments.js";
import { ValidationError } from "./errors.js";
import type { Warning } from "./explanations.js";

/** A JSON Schema, or its text in JSON or YAML. */
export type JsonSchema = object | boolean | string;

/** A schema object that follows Standard Schema and can write its JSON Schema, as those of Zod 4.2 and ArkType do. */
export interface StandardSchema<Value = unknown> {
  readonly "~standard": {
    readonly vendor: string;
    readonly types?: { readonly output: Value } | undefined;
  };
}

type Validated = { value: unknown; issues?: undefined } | { issues: { message: string; path?: unknown[] }[] };

interface Standard {
  vendor: string;
  validate?(value: unknown): Validated | Promise<Validated>;
  jsonSchema?: { input(options: { target: string; libraryOptions: object }): object };
}

/** What Zod shows of each part of a schema while it writes the JSON Schema. */
interface ZodPart {
  zodSchema: { _zod: { def: { checks?: { _zod: { def: { check: string } } }[] } } };
  path: (string | number)[];
}

/** @internal */
export interface ReadSchema {
  text: string;
  warnings: Warning[];
  parse(text: string): unknown;
}

/** @internal */
export function readSchema(schema: JsonSchema): ReadSchema {
  const standard = (schema as { "~standard"?: Standard } | undefined)?.["~standard"];
  const warnings: Warning[] = [];
  // What `z.toJSONSchema` returns is plain data with a hidden `~standard`. Users may have changed it, so it is kept.
  if (standard && !(isPlain(schema) && !Object.keys(schema).includes("~standard"))) {
    if (!standard.jsonSchema) {
      const help = "help: pass the result of its library's converter, such as z.toJSONSchema";
      throw new TypeError(`this ${standard.vendor} schema cannot write its JSON Schema; ${help}`);
    }
    const override = (part: ZodPart) => warnings.push(...refinementWarnings(part));
    // The model writes what the schema reads, ahead of its defaults and transforms.
    schema = standard.jsonSchema.input({
      target: "draft-2020-12",
      libraryOptions: standard.vendor === "zod" ? { override } : {},
    });
  }
  const parse = (text: string) => validate(standard, JSON.parse(text));
  return { text: jsonText(schema, "the schema"), warnings, parse };
}

/** Zod leaves refinements out of its JSON Schema without a word. */
function refinementWarnings({ zodSchema, path }: ZodPart): Warning[] {
  if (!zodSchema._zod.def.checks?.some((check) => check._zod.def.check === "custom")) return [];
  const place = path.length > 0 ? `/${path.join("/")}` : "the whole schema";
  const help = "state it with Zod's own checks, or be ready for a ValidationError when the value is parsed";
  return [
    { message: `a refinement cannot be enforced token by token; at ${place}; help: ${help}`, location: null, help },
  ];
}

function validate(standard: Standard | undefined, value: unknown): unknown {
  const result = standard?.validate?.(value) ?? { value };
  if (result instanceof Promise) {
    result.catch(() => {});
    throw new TypeError("this schema validates asynchronously; help: give it JSON.parse(text) yourself");
  }
  if (!result.issues) return result.value;
  const { issues } = result;
  const name = (step: unknown) => `/${String((step as { key?: unknown }).key ?? step)}`;
  const reasons = issues.map(({ message, path }) =>
    path?.length ? `${path.map(name).join("")}: ${message}` : message,
  );
  throw Object.assign(new ValidationError(`the schema refuses this value: ${reasons.join("; ")}`), { issues });
}

function isPlain(value: unknown): value is object {
  const prototype: unknown = classOf(value) === "Object" && Object.getPrototypeOf(value);
  return prototype === null || (prototype !== false && Object.getPrototypeOf(prototype) === null);
}

/** @internal Like `JSON.stringify`, but it refuses what that would turn into `null` or `{}`, which allows anything. */
export function jsonText(json: unknown, name: string): string {
  if (typeof json === "string") return asText(json, name);
  if (json === undefined) throw new TypeError(`${name} is undefined`);
  return JSON.stringify(json, (key, value: unknown) => {
    const isScalar = ["string", "boolean", "undefined"].includes(typeof value) || value === null;
    if (isScalar || Number.isFinite(value) || Array.isArray(value) || isPlain(value)) return value;
    throw new TypeError(`${name} ${key ? `has ${show(value)} at "${key}"` : `is ${show(value)}`}, which is not JSON`);
  });
}
