// A logits processor for transformers.js. It imports nothing of that package, so it works with any copy of it.

import * as wasm from "../wasm/railmask.js";
import { type TokenId, asLimit, asLogits, asTokens, checkOptions, show } from "./arguments.js";
import { type Constraint, type ConstraintLike, type ValueOf, asConstraint } from "./constraint.js";
import { IncompleteError } from "./errors.js";
import type { Cut } from "./explanations.js";
import { call } from "./module.js";
import { type Tokenizer, Vocabulary } from "./vocabulary.js";

export interface LogitsProcessorOptions {
  /** The `max_new_tokens` that `generate` gets. The output will be whole and valid within it. */
  maxNewTokens?: number | null | undefined;
}

/** One output, with what the constraint had to do with it. */
export interface Result<Value = unknown> {
  /** Without its prompt or end token. */
  readonly text: string;
  /** Its tokens, and the end token if there was room for one. */
  readonly tokens: number[];
  /** The output as its constraint parses it. Reading this throws an `IncompleteError` if it is not complete. */
  readonly value: Value;
  /** Whether it satisfies its constraint. It does unless `generate` stopped before the processor's limit. */
  readonly isComplete: boolean;
  /** Whether the token limit kept the model from what it wanted to write. The output is valid all the same. */
  readonly steered: boolean;
  /** The values that a bound, such as `maxLength`, kept from being what the model wanted. */
  readonly cuts: Cut[];
}

/** What is needed of a transformers.js tensor. */
interface Logits {
  readonly data: unknown;
}

type Rows = readonly (readonly TokenId[])[];

/** What `generate` returns, or its rows. */
type Output = Rows | object;

/** transformers.js calls its processors as functions, so an instance has to be one. */
const Callable = function () {
  const self = (...values: unknown[]): unknown => (self as unknown as Record<string, typeof self>)._call?.(...values);
  return Object.setPrototypeOf(self, new.target.prototype);
} as unknown as new () => <T extends Logits>(inputIds: Rows, logits: T) => T;

/** Masks the logits of `generate`. It finds each row's state from its tokens, so it can be used again. */
export class LogitsProcessor<C extends ConstraintLike = ConstraintLike> extends Callable {
  /** One for all rows, or one for each prompt. */
  readonly constraints: Constraint<ValueOf<C>>[];
  readonly #tracker: wasm.Tracker;
  /** What a row writes once it has ended. */
  readonly #padding: number;
  /** The rows of the latest call. `generate` appends to these arrays, so at its end they have its last tokens too. */
  #latest: Rows | undefined;

  /**
   * @param tokenizer The model's tokenizer, or a `Vocabulary` with the end tokens that `generate` stops at.
   * @param constraint A constraint or a schema; or a list with one for each prompt.
   */
  constructor(tokenizer: Tokenizer | Vocabulary, constraint: readonly C[] | C, options: LogitsProcessorOptions = {}) {
    super();
    checkOptions(options, ["maxNewTokens"]);
    const limit = asLimit(options.maxNewTokens, "maxNewTokens");
    if (limit === 0) throw new RangeError("maxNewTokens must be at least 1");
    const wanted: readonly C[] = Array.isArray(constraint) ? constraint : [constraint];
    if (wanted.length === 0) throw new RangeError("the list of constraints is empty");
    this.constraints = wanted.map(asConstraint) as Constraint<ValueOf<C>>[];

    const vocabulary = tokenizer instanceof Vocabulary ? tokenizer : Vocabulary.fromTransformers(tokenizer);
    const copies = () => this.constraints.map(({ native }) => native.copy());
    this.#tracker = call(() => new wasm.Tracker(vocabulary.native, copies(), limit));
    // There is an end token, or the tracker would have refused the vocabulary.
    this.#padding = (tokenizer as Tokenizer).eos_token_id ?? (vocabulary.endTokens[0] as number);
  }

  /** What transformers.js calls at each step. It masks `logits` in place. */
  _call<T extends Logits>(inputIds: Rows, logits: T): T {
    const [data, tokens] = [asLogits(logits.data), asTokens(inputIds.flat())];
    const [lengths, width] = [Uint32Array.from(inputIds, (row) => row.length), data.length / inputIds.length];
    if (!Number.isInteger(width)) throw new RangeError(`${data.length} logits are not ${inputIds.length} equal rows`);
    this.#latest = inputIds;
    call(() => {
      this.#tracker.process(tokens, lengths, data);
      // `generate` stops only when all rows write an end token that it knows at the same step.
      for (let row = 0; row < inputIds.length; row++) {
        if (!this.#tracker.is_over(row)) continue;
        data.subarray(row * width, (row + 1) * width).fill(-Infinity)[this.#padding] = 0;
      }
    });
    return logits;
  }

  /** What to tell the model about its constraint, in the prompt. See `Constraint.describe`. */
  describe(maxBytes?: number): string | null {
    const [only, another] = this.constraints;
    if (!only || another) throw new TypeError("each row has its own constraint; describe those in `constraints`");
    return only.describe(maxBytes);
  }

  /** As `results`, where there is one row. */
  result(output?: Output): Result<ValueOf<C>> {
    const results = this.results(output);
    if (!results[0] || results[1]) throw new RangeError(`there are ${results.length} outputs; use results()`);
    return results[0];
  }

  /** A result for each row of what `generate` returned. With no argument, as after a pipeline, of its latest call. */
  results(output?: Output): Result<ValueOf<C>>[] {
    const rows = output === undefined ? this.#latest : rowsOf(output);
    if (!rows) throw new RangeError("this processor has not run; pass `logits_processor: [processor]` to generate");
    return rows.map((row, index) => {
      const json = call(() => this.#tracker.outcome(asTokens(row), index, rows.length));
      const { constraint, ...outcome }: Omit<Result, "value"> & { constraint: number } = JSON.parse(json);
      const get = () => {
        if (outcome.isComplete) return this.constraints[constraint]?.parse(outcome.text);
        throw new IncompleteError(
          `generation stopped after ${outcome.tokens.length} tokens, before the output satisfied its constraint; ` +
            "help: give the processor the same token limit as generate",
        );
      };
      return Object.defineProperty(outcome, "value", { get }) as Result<ValueOf<C>>;
    });
  }

  /** Forgets all outputs. It is needed only before a prompt that is an earlier one with its own output appended. */
  reset(): void {
    this.#latest = undefined;
    call(() => this.#tracker.reset());
  }
}

function rowsOf(output: Output): Rows {
  const tensor = ((output as { sequences?: unknown } | null)?.sequences ?? output) as { tolist?(): unknown } | null;
  const rows = tensor?.tolist?.() ?? tensor;
  if (Array.isArray(rows) && rows.every(Array.isArray)) return rows;
  throw new TypeError(`expected what generate returned, not ${show(output)}; help: after a pipeline, pass nothing`);
}
