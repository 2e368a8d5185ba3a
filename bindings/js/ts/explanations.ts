// What the engine says about a constraint or an output, as plain data.

/** A place in a constraint's source. */
export interface Location {
  /** The URI of the document that holds the place; null for the constraint's own source. */
  document: string | null;
  /** In bytes of UTF-8. */
  span: { start: number; end: number };
  /** From 1. */
  line: number;
  /** From 1, in characters. */
  column: number;
  /** The JSON pointer, in a schema. */
  pointer: string | null;
}

/** Something that compiles, but is probably not what was meant, such as a misspelt keyword. */
export interface Warning {
  /** With the place and the help. */
  message: string;
  location: Location | null;
  help: string | null;
}

/** Why a token or a text is not allowed. */
export interface Rejection {
  /** The first offending byte of the output; its length if it ends too early. */
  offset: number;
  /** The place in the output as a JSON pointer, under a schema. */
  path: string | null;
  message: string;
  cause:
    | { kind: "source"; location: Location; keyword: string | null }
    | { kind: "style"; option: "whitespace" | "key_order" | "extra_keys" | "spelling" }
    | { kind: "composition" }
    | { kind: "vocabulary" };
}

/** Where an output stands in its constraint. */
export interface Position {
  /** The place in the output as a JSON pointer, under a schema. */
  path: string | null;
  /** The parts of the source that apply here, innermost first. */
  active: Location[];
  /** What is being counted, innermost first. */
  counters: { name: string; value: number; min: number; max: number | null }[];
  /** What may come next, in words. */
  expected: string[];
  /** Whether the output may end here. */
  complete: boolean;
}

/** A value that a bound kept from being what the model wanted. */
export interface Cut {
  /** The value, as a JSON pointer into the output. */
  pointer: string;
  /** The bound, such as `maxLength`. */
  keyword: string;
}
