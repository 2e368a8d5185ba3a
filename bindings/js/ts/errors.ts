// The exceptions. Each message says what is wrong, where, and what to do; the fields have the parts. An argument of the
// wrong type or size gets a plain `TypeError` or `RangeError`.

import type { Location, Rejection } from "./explanations.js";

export class RailmaskError extends Error {
  override name = "RailmaskError";
}

/** A constraint is malformed, unsatisfiable or too large, or cannot be enforced token by token. */
export class ConstraintError extends RailmaskError {
  override name = "ConstraintError";
  declare readonly kind: "malformed" | "unsatisfiable" | "unenforceable" | "too_large" | "out_of_memory";
  declare readonly location: Location | null;
  declare readonly help: string | null;
  /** The URI that a `$ref` names and that `documents` lacks. */
  declare readonly missingDocument: string | null;
}

/** A vocabulary cannot be read, does not fit the model, or cannot write the constraint. */
export class VocabularyError extends RailmaskError {
  override name = "VocabularyError";
}

/** No valid output fits the token limit. */
export class BudgetError extends RailmaskError {
  override name = "BudgetError";
  declare readonly budget: number;
  /** The least limit that would be accepted. */
  declare readonly needed: number;
}

/** A guide was given a token that it does not allow. */
export class TokenError extends RailmaskError {
  override name = "TokenError";
  declare readonly token: number;
  declare readonly rejection?: Rejection;
}

/** One step needs more work or memory than its limit. Other outputs are not affected. */
export class StepError extends RailmaskError {
  override name = "StepError";
}

/** The logits have NaN or infinity, or leave no allowed token. The model or its device is at fault. */
export class LogitsError extends RailmaskError {
  override name = "LogitsError";
  declare readonly row: number;
  /** How many tokens the output had. */
  declare readonly step: number;
}

/** The host stopped an output before it satisfied its constraint. */
export class IncompleteError extends RailmaskError {
  override name = "IncompleteError";
}

/** A schema object refused a value, as it may for a refinement that its JSON Schema does not have. */
export class ValidationError extends RailmaskError {
  override name = "ValidationError";
  declare readonly issues: readonly { readonly message: string }[];
}

/** A bug in Railmask, or the end of WebAssembly's memory. Every later call gives it too. */
export class InternalError extends RailmaskError {
  override name = "InternalError";
}

const classes = {
  BudgetError,
  ConstraintError,
  InternalError,
  LogitsError,
  RangeError,
  StepError,
  TokenError,
  TypeError,
  VocabularyError,
};

/** @internal The exception for what `src/error.rs` threw. */
export function fromModule(json: string): Error {
  const { name, message, ...fields }: { name: keyof typeof classes; message: string } = JSON.parse(json);
  return Object.assign(new classes[name](message), fields);
}
