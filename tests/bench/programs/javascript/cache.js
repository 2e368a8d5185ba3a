import { EventEmitter } from "node:events";

const DEFAULTS = { capacity: 500, lifetime: 60_000 };

/**
 * A cache that drops the entry that was used longest ago.
 * A Map keeps its keys in order of insertion, so the first key is that entry.
 */
export class Cache extends EventEmitter {
  #entries = new Map();
  static created = 0;

  constructor(options = {}) {
    super();
    const { capacity, lifetime } = { ...DEFAULTS, ...options };
    if (!Number.isInteger(capacity) || capacity <= 0) {
      throw new RangeError(`capacity must be a positive integer, not ${capacity}`);
    }
    Object.assign(this, { capacity, lifetime });
    Cache.created++;
  }

  get size() {
    return this.#entries.size;
  }

  lookUp(key) {
    const entry = this.#entries.get(key);
    this.#entries.delete(key);
    if (entry === undefined || entry.expires < Date.now()) return null;
    this.#entries.set(key, entry); // now the newest
    return entry.value;
  }

  store(key, value) {
    this.#entries.set(key, { value, expires: Date.now() + this.lifetime });
    while (this.size > this.capacity) {
      const [oldest] = this.#entries.keys();
      this.#entries.delete(oldest);
      this.emit("evict", oldest);
    }
    return value;
  }

  *[Symbol.iterator]() {
    for (const [key, { value }] of this.#entries) yield [key, value];
  }
}

export const memoize = (compute, cache = new Cache()) => (key) => cache.lookUp(key) ?? cache.store(key, compute(key));
