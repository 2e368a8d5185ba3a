// Constrained decoding: a constraint goes in, and at each step a mask of the allowed tokens comes out.

export { Constraint, type ConstraintLike, type ConstraintOptions, type ValueOf } from "./constraint.js";
export {
  BudgetError,
  ConstraintError,
  IncompleteError,
  InternalError,
  LogitsError,
  RailmaskError,
  StepError,
  TokenError,
  ValidationError,
  VocabularyError,
} from "./errors.js";
export type * from "./explanations.js";
export { Guide, type GuideOptions } from "./guide.js";
export { init } from "./module.js";
export type { JsonSchema, StandardSchema } from "./schema.js";
export { Vocabulary, type VocabularyOptions } from "./vocabulary.js";
