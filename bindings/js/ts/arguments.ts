// Checks of what users pass. WebAssembly would take -1, 0.5 or undefined for some other number without a word.

/** A token's id. Tensors of ids hold bigints. */
export type TokenId = number | bigint;

/** A few words for a wrong value. */
export function show(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (typeof value === "function") return "a function";
  return value instanceof Object ? `an instance of ${value.constructor?.name}` : String(value);
}

export function asCount(value: unknown, name: string): number {
  const count = typeof value === "bigint" ? Number(value) : value;
  if (typeof count === "number" && count === count >>> 0) return count;
  throw new TypeError(`${name} must be an integer from 0 to 2^32 - 1, not ${show(value)}`);
}

/** `undefined` for no limit. */
export function asLimit(value: unknown, name: string): number | undefined {
  return value === undefined || value === null || value === Infinity ? undefined : asCount(value, name);
}

export function asList<T>(items: Iterable<T>, name: string): T[] {
  if (typeof items === "object" && items?.[Symbol.iterator]) return [...items];
  throw new TypeError(`${name} must be a list, not ${show(items)}`);
}

export function asTokens(tokens: Iterable<unknown>): Uint32Array {
  return Uint32Array.from(asList(tokens, "the tokens"), (token) => asCount(token, "a token"));
}

export function asText(value: unknown, name: string): string {
  if (typeof value !== "string") throw new TypeError(`${name} must be a string, not ${show(value)}`);
  if (/\p{Surrogate}/u.test(value)) throw new TypeError(`${name} has half of a surrogate pair, which is no character`);
  return value;
}

/** The class of a built-in object. Unlike `instanceof`, this works across frames and test sandboxes. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function asBytes(value: unknown, name: string): Uint8Array {
  if (classOf(value) === "Uint8Array") return value as Uint8Array;
  if (classOf(value) === "ArrayBuffer") return new Uint8Array(value as ArrayBuffer);
  if (typeof value === "string") return new TextEncoder().encode(asText(value, name));
  throw new TypeError(`${name} must be a string or a Uint8Array, not ${show(value)}`);
}

export function asLogits(value: unknown): Float32Array {
  if (classOf(value) === "Float32Array") return value as Float32Array;
  throw new TypeError(`the logits must be a Float32Array, not ${show(value)}`);
}

/** A misspelt option would otherwise be dropped, and with it a limit or a part of the constraint. */
export function checkOptions(options: unknown, known: string[]): void {
  const expected = known.join(", ");
  if (classOf(options) !== "Object") throw new TypeError(`expected options { ${expected} }, not ${show(options)}`);
  const unknown = Object.keys(options as object).find((name) => !known.includes(name));
  if (unknown !== undefined) throw new TypeError(`there is no option ${show(unknown)}; expected ${expected}`);
}

export function concat(parts: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}
