// llama.cpp's module, with the functions that `runner/src/llama.rs` imports.

type Exported =
  | "malloc"
  | "free"
  | "result_address"
  | "take_errors"
  | "load"
  | "facts"
  | "metadata"
  | "piece"
  | "attributes"
  | "ends_generation"
  | "tokenize"
  | "decode"
  | "logits"
  | "first_position"
  | "cut"
  | "share"
  | "wipe";

/** What Emscripten makes of `llama/bridge.cpp`. */
type Bridge = Record<`_${Exported}`, (...numbers: number[]) => number> & {
  HEAPU8: Uint8Array;
  FS: {
    filesystems: { WORKERFS: unknown };
    mkdir(path: string): void;
    mount(type: unknown, options: unknown, path: string): void;
  };
};

const FOLDER = "/models";
const FILE = "model.gguf";

export class Llama {
  static async load(file: Blob, threads: number): Promise<Llama> {
    const script = new URL(threads > 1 ? "llama-threads.js" : "llama-single.js", import.meta.url).href;
    const { default: start } = (await import(script)) as { default(options: object): Promise<Bridge> };
    const bridge = await start({ spareThreads: threads - 1 });
    // This file system reads from the file as it is asked, so the model is in memory only once.
    bridge.FS.mkdir(FOLDER);
    bridge.FS.mount(bridge.FS.filesystems.WORKERFS, { blobs: [{ name: FILE, data: file }] }, FOLDER);
    const llama = new Llama(bridge);
    if (llama.withText(`${FOLDER}/${FILE}`, (path) => bridge._load(path, threads))) return llama;
    const cause = llama.errors();
    throw new Error(/failed to allocate|bad_alloc/.test(cause) ? "it does not fit in this tab's memory" : cause);
  }

  private constructor(private readonly bridge: Bridge) {}

  facts = (): string => this.text(this.bridge._facts());
  /** The first line is the cause, and the others its consequences. */
  errors = (): string => this.text(this.bridge._take_errors()).replace(/^\w+: |\n.*/gs, "");
  piece = (token: number): Uint8Array => this.result(this.bridge._piece(token));
  attributes = (token: number): number => this.bridge._attributes(token);
  endsGeneration = (token: number): boolean => this.bridge._ends_generation(token) !== 0;
  logits = (entry: number): Float32Array => new Float32Array(this.result(this.bridge._logits(entry)).buffer);
  firstPosition = (slot: number): number => this.bridge._first_position(slot);
  cut = (slot: number, length: number): boolean => this.bridge._cut(slot, length) !== 0;
  share = (from: number, to: number): unknown => this.bridge._share(from, to);
  wipe = (): unknown => this.bridge._wipe();

  metadata(key: string): string | undefined {
    const length = this.withText(key, (address) => this.bridge._metadata(address));
    return length < 0 ? undefined : this.text(length);
  }

  tokenize(text: string, special: boolean): Uint32Array {
    const length = this.withText(text, (address, bytes) => this.bridge._tokenize(address, bytes, Number(special)));
    return new Uint32Array(this.result(length).buffer);
  }

  /** `entries` has four numbers for each token. */
  decode(entries: Uint32Array): number {
    const bytes = new Uint8Array(entries.buffer, entries.byteOffset, entries.byteLength);
    return this.withBytes(bytes, (address) => this.bridge._decode(address, entries.length / 4));
  }

  /** A copy of what the last call gave. */
  private result(length: number): Uint8Array {
    const address = this.bridge._result_address() >>> 0;
    return this.bridge.HEAPU8.slice(address, address + length);
  }

  private text(length: number): string {
    return new TextDecoder().decode(this.result(length));
  }

  private withText(text: string, call: (address: number, length: number) => number): number {
    const bytes = new TextEncoder().encode(`${text}\0`);
    return this.withBytes(bytes, (address) => call(address, bytes.length - 1));
  }

  private withBytes(bytes: Uint8Array, call: (address: number) => number): number {
    const address = this.bridge._malloc(bytes.length) >>> 0;
    if (address === 0) throw new Error("this tab is out of memory");
    this.bridge.HEAPU8.set(bytes, address);
    const value = call(address);
    this.bridge._free(address);
    return value;
  }
}
