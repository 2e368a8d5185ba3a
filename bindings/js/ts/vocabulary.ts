import * as wasm from "../wasm/railmask.js";
import { type TokenId, asBytes, asCount, asList, asText, asTokens, checkOptions, concat, show } from "./arguments.js";
import { VocabularyError } from "./errors.js";
import { Handle, call, fileSystem } from "./module.js";

/** The first look at a file, which holds the whole header of most models. */
const FIRST_READ = 4 << 20;
const MAX_FILE_BYTES = 256 << 20;

export interface VocabularyOptions {
  /** The tokens that end generation, by id or name, in place of those that are recognised. */
  endTokens?: Iterable<TokenId | string> | undefined;
}

/** What is needed of a transformers.js tokenizer. */
export interface Tokenizer {
  eos_token_id?: number | undefined;
}

const ofTokenizer = new WeakMap<Tokenizer, wasm.Vocabulary>();

/** A model's tokens as bytes. Make it once for a model. */
export class Vocabulary extends Handle {
  private constructor(native: wasm.Vocabulary) {
    super();
    if (!(native instanceof wasm.Vocabulary)) throw new TypeError("use Vocabulary.fromFile, or another `from` method");
    this.hold(native);
  }

  /** @internal */
  get native(): wasm.Vocabulary {
    return this.held as wasm.Vocabulary;
  }

  /**
   * From a `tokenizer.json` or a GGUF file, of which only the start is read. A string is a path in Node, and a URL
   * in a browser.
   */
  static async fromFile(file: string | URL | Blob | Response, options: VocabularyOptions = {}): Promise<Vocabulary> {
    const reader = (await open(file)).getReader();
    const chunks: Uint8Array[] = [];
    try {
      for (let size = 0, wanted = FIRST_READ; ;) {
        const { value, done } = await reader.read();
        if (done) break;
        chunks.push(value);
        if ((size += value.length) < wanted) continue;
        if (!needsMore(concat(chunks))) break;
        wanted = Math.min(2 * size, MAX_FILE_BYTES);
      }
    } finally {
      await reader.cancel();
    }
    return Vocabulary.fromBytes(concat(chunks), options);
  }

  /** From the contents of a `tokenizer.json`, or of a GGUF file or its start. */
  static fromBytes(contents: Uint8Array | ArrayBuffer | string, options: VocabularyOptions = {}): Vocabulary {
    const bytes = asBytes(contents, "the file's contents");
    // A whole model would not fit in the module's memory.
    let size = FIRST_READ;
    while (size < bytes.length && needsMore(bytes.subarray(0, size))) size *= 2;
    return Vocabulary.#make(() => wasm.Vocabulary.read(bytes.subarray(0, size)), options);
  }

  /** From a transformers.js tokenizer. Each is read once. Its own end token joins those with the usual names. */
  static fromTransformers(tokenizer: Tokenizer, options: VocabularyOptions = {}): Vocabulary {
    const json = (tokenizer as { _tokenizerJSON?: object } | undefined)?._tokenizerJSON;
    if (!json) {
      const help = "help: pass what AutoTokenizer gives, or use Vocabulary.fromFile with the model's tokenizer.json";
      throw new TypeError(`${show(tokenizer)} is not a tokenizer of transformers.js 4; ${help}`);
    }
    const read = ofTokenizer.get(tokenizer) ?? Vocabulary.fromBytes(JSON.stringify(json)).native;
    ofTokenizer.set(tokenizer, read);
    const own = typeof tokenizer.eos_token_id === "number" ? [tokenizer.eos_token_id] : [];
    return Vocabulary.#make(() => read.with_end_tokens(asTokens([...read.end_tokens(), ...own])), options);
  }

  /** From each token's bytes, with ids from 0. Its forced tokens are cut by longest match. */
  static fromTokens(
    tokens: Iterable<Uint8Array | string>,
    options: VocabularyOptions & { /** The ids of the control tokens. */ specialTokens?: Iterable<TokenId> } = {},
  ): Vocabulary {
    checkOptions(options, ["endTokens", "specialTokens"]);
    const parts = asList(tokens, "the tokens").map((token, id) => asBytes(token, `token ${id}`));
    const [lengths, special] = [Uint32Array.from(parts, (part) => part.length), asTokens(options.specialTokens ?? [])];
    const make = () => wasm.Vocabulary.from_tokens(concat(parts), lengths, special);
    return Vocabulary.#make(make, { endTokens: options.endTokens });
  }

  static #make(make: () => wasm.Vocabulary, options: VocabularyOptions): Vocabulary {
    checkOptions(options, ["endTokens"]);
    const made = new Vocabulary(call(make));
    if (options.endTokens === undefined) return made;
    try {
      return made.withEndTokens(options.endTokens);
    } finally {
      made.free();
    }
  }

  /** Another vocabulary, in which exactly these tokens end generation. If they are special, the two share their tables. */
  withEndTokens(tokens: Iterable<TokenId | string>): Vocabulary {
    const ids = asList(tokens, "the end tokens").map((token) => {
      const id = typeof token === "string" ? this.specialToken(token) : token;
      if (id === null) throw new VocabularyError(`there is no special token ${show(token)}`);
      return id;
    });
    return new Vocabulary(call(() => this.native.with_end_tokens(asTokens(ids))));
  }

  /** The number of tokens. */
  get size(): number {
    return call(() => this.native.size());
  }

  /** The number of 32-bit words in a mask. */
  get maskWords(): number {
    return call(() => this.native.mask_words());
  }

  get endTokens(): number[] {
    return [...call(() => this.native.end_tokens())];
  }

  /** Builds now the tables that the first guide would otherwise wait for. */
  prepare(): void {
    call(() => this.native.prepare());
  }

  /** A token's bytes, which need not be whole characters; for a special token, its name. Null past the last id. */
  tokenBytes(token: TokenId): Uint8Array | null {
    return call(() => this.native.token_bytes(asCount(token, "the token"))) ?? null;
  }

  /** The id of the special token of this name, such as `<|im_start|>`. */
  specialToken(name: string): number | null {
    return call(() => this.native.special_token(asText(name, "the name"))) ?? null;
  }

  /** The ordinary tokens that spell exactly this text. */
  tokenize(text: string | Uint8Array): number[] {
    return [...call(() => this.native.tokenize(asBytes(text, "the text")))];
  }
}

function needsMore(start: Uint8Array): boolean {
  if (!call(() => wasm.Vocabulary.needs_more_of_file(start.subarray(0, MAX_FILE_BYTES)))) return false;
  if (start.length < MAX_FILE_BYTES) return true;
  throw new VocabularyError("a tokenizer.json, or the header of a GGUF file, must be under 256 MiB");
}

async function open(file: string | URL | Blob | Response): Promise<ReadableStream<Uint8Array>> {
  if (typeof file === "string" || file instanceof URL) {
    if (!fileSystem || /^https?:/.test(String(file))) return open(await fetch(file));
    const { Readable } = process.getBuiltinModule("node:stream");
    return Readable.toWeb(fileSystem.createReadStream(file)) as ReadableStream<Uint8Array>;
  }
  if (file instanceof Blob) return file.stream();
  if (!(file instanceof Response)) {
    throw new TypeError(`the file must be a path, a URL, a Blob or a Response, not ${show(file)}`);
  }
  if (!file.ok || !file.body) throw new VocabularyError(`${file.url} could not be fetched: status ${file.status}`);
  return file.body;
}
