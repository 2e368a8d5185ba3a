import * as wasm from "../wasm/railmask.js";
import { type TokenId, asCount, asLimit, asLogits, asTokens, checkOptions, classOf, show } from "./arguments.js";
import { type ConstraintLike, asConstraint } from "./constraint.js";
import type { Cut, Position, Rejection } from "./explanations.js";
import { Handle, call } from "./module.js";
import { Vocabulary } from "./vocabulary.js";

export interface GuideOptions {
  /** The output will be whole and valid within this many tokens, the end token not counted. */
  budget?: number | null | undefined;
}

/** Follows one output, token by token. A call that it refuses leaves it as it was. */
export class Guide extends Handle {
  constructor(vocabulary: Vocabulary, constraint: ConstraintLike, options?: GuideOptions);
  /** @internal */
  constructor(native: wasm.Guide);
  constructor(vocabulary: Vocabulary | wasm.Guide, constraint?: ConstraintLike, options: GuideOptions = {}) {
    super();
    this.hold(vocabulary instanceof wasm.Guide ? vocabulary : start(vocabulary, constraint as ConstraintLike, options));
  }

  get #native(): wasm.Guide {
    return this.held as wasm.Guide;
  }

  /** Forks the output. It costs a copy of a few flat buffers. */
  clone(): Guide {
    return new Guide(call(() => this.#native.copy()));
  }

  /** From now on, the output will be complete within this many more tokens. Null lifts the budget. */
  setBudget(tokens: number | null): void {
    call(() => this.#native.set_budget(asLimit(tokens, "the budget")));
  }

  /**
   * Writes which tokens are allowed next: token `t` is bit `t % 32` of word `t >> 5`. The array may have more words than
   * the vocabulary's `maskWords`; the rest are cleared.
   */
  fillMask(mask: Uint32Array | Int32Array): void {
    if (!["Uint32Array", "Int32Array"].includes(classOf(mask))) {
      throw new TypeError(`the mask must be a Uint32Array or an Int32Array, not ${show(mask)}`);
    }
    call(() => this.#native.fill_mask(mask as Uint32Array));
  }

  /**
   * Checks the model's logits, and sets those of the tokens that are not allowed to `-Infinity`. It also notes what was
   * kept from the model, for `steered` and `cuts`.
   */
  maskLogits(logits: Float32Array): void {
    call(() => this.#native.mask_logits(asLogits(logits)));
  }

  /** Whether one token is in the mask. */
  allows(token: TokenId): boolean {
    return call(() => this.#native.allows(asCount(token, "the token")));
  }

  /** Takes a token. After an end token, only more end tokens are allowed. */
  advance(token: TokenId): void {
    call(() => this.#native.advance(asCount(token, "the token")));
  }

  /** Takes all of these tokens or, if one is not allowed, none. */
  advanceAll(tokens: Iterable<TokenId>): void {
    const ids = asTokens(tokens);
    call(() => this.#native.advance_all(ids));
  }

  /** Takes back the last tokens, end tokens too. */
  rollback(count = 1): void {
    call(() => this.#native.rollback(asCount(count, "the count")));
  }

  /** Goes back to the start of the output. The budget stays. */
  reset(): void {
    call(() => this.#native.reset());
  }

  /** The tokens that have to come next, so that the model need not be asked. It does not advance. */
  forcedTokens(): number[] {
    return [...call(() => this.#native.forced_tokens())];
  }

  /** Why the constraint does not allow a token next; null if it does. The budget is not asked. */
  whyNot(token: TokenId): Rejection | null {
    return JSON.parse(call(() => this.#native.why_not(asCount(token, "the token"))));
  }

  /** Where the output stands in its constraint. */
  position(): Position {
    return JSON.parse(call(() => this.#native.position()));
  }

  /** Whether the output so far satisfies the constraint, so that end tokens are allowed. */
  get isComplete(): boolean {
    return call(() => this.#native.is_complete());
  }

  /** Whether nothing but an end token can follow. */
  get mustEnd(): boolean {
    return call(() => this.#native.must_end());
  }

  /** Whether an end token has been taken. */
  get hasEnded(): boolean {
    return call(() => this.#native.has_ended());
  }

  get tokens(): number[] {
    return [...call(() => this.#native.tokens())];
  }

  /** The output so far. An unfinished character at its end is held back. */
  get text(): string {
    const bytes = call(() => this.#native.text());
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes, { stream: true });
  }

  /** Whether the budget kept the model from a token that it preferred, at a step that `maskLogits` saw. */
  get steered(): boolean {
    return call(() => this.#native.is_steered());
  }

  /** The values that a bound kept from being what the model wanted, at the steps that `maskLogits` saw. */
  get cuts(): Cut[] {
    return JSON.parse(call(() => this.#native.cuts()));
  }
}

function start(vocabulary: Vocabulary, constraint: ConstraintLike, options: GuideOptions): wasm.Guide {
  if (!(vocabulary instanceof Vocabulary)) throw new TypeError(`expected a Vocabulary, not ${show(vocabulary)}`);
  checkOptions(options, ["budget"]);
  const compiled = asConstraint(constraint);
  try {
    return call(() => new wasm.Guide(vocabulary.native, compiled.native, asLimit(options.budget, "the budget")));
  } finally {
    if (compiled !== constraint) compiled.free();
  }
}
