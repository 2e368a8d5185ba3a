// Loading the WebAssembly module, calling it, and freeing what lives in it.

/// <reference lib="esnext.disposable" preserve="true" />

import load, { initSync } from "../wasm/railmask.js";
import { InternalError, RailmaskError, fromModule } from "./errors.js";

let isLoaded = false;
let loading: Promise<void> | undefined;
/** After a trap, the module's memory may be half changed. */
let failure: InternalError | undefined;

/** Bundlers recognise this expression, and copy the file. */
const defaultUrl = () => new URL("../wasm/railmask_bg.wasm", import.meta.url);

/** @internal Node's file system, where there is one. An import would have to be resolved for browsers too. */
export const fileSystem = globalThis.process?.getBuiltinModule?.("node:fs") as typeof import("node:fs") | undefined;

/**
 * Loads the engine. In a browser or a worker, await this once before anything else; in Node there is no need.
 * @param wasm The file `railmask/railmask.wasm`, if it is not where the package has it.
 */
export async function init(wasm?: string | URL | Response | Uint8Array | ArrayBuffer): Promise<void> {
  if (isLoaded) return;
  if (fileSystem && !wasm && !loading) return call(() => {});
  try {
    await (loading ??= load({ module_or_path: wasm ?? defaultUrl() }).then(() => void (isLoaded = true)));
  } finally {
    loading = undefined;
  }
}

/** @internal Runs what enters the module, and makes exceptions of what that throws. */
export function call<T>(work: () => T): T {
  if (failure) throw failure;
  if (!isLoaded) {
    if (!fileSystem || loading) throw new RailmaskError("the engine is not loaded yet; call `await init()` first");
    initSync({ module: fileSystem.readFileSync(defaultUrl()) });
    isLoaded = true;
  }
  try {
    return work();
  } catch (thrown) {
    const error = typeof thrown === "string" ? fromModule(thrown) : (thrown as Error);
    // A panic, a trap, or the end of the stack, which is a RangeError or, in Firefox, an InternalError.
    if (error.name === "InternalError" || thrown instanceof WebAssembly.RuntimeError || thrown instanceof RangeError) {
      const advice = "unless it ran out of memory, this is a bug, so please report it";
      throw (failure ??= new InternalError(`Railmask failed (${error.message}); ${advice}`, { cause: error }));
    }
    throw error;
  }
}

/** An object that holds WebAssembly memory. The garbage collector frees that, but does not know how large it is. */
export abstract class Handle {
  #native: { free(): void } | undefined;

  /** @internal */
  protected hold(native: { free(): void }): void {
    this.#native = native;
  }

  /** @internal */
  protected get held(): unknown {
    if (!this.#native) throw new TypeError(`this ${this.constructor.name} has been freed`);
    return this.#native;
  }

  /** Frees its memory now. What was made from it stays usable. */
  free(): void {
    const native = this.#native;
    this.#native = undefined;
    if (!failure) native?.free();
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
