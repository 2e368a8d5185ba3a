// What is too large for localStorage, kept in IndexedDB: the documents, a vocabulary and a model.

const TABLE = "kept";

export const KEPT_MODEL = "railmask.model.v1";

function settled<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error ?? new Error("the browser's storage failed"));
  });
}

let opened: Promise<IDBDatabase> | undefined;

function database(): Promise<IDBDatabase> {
  if (!opened) {
    const request = indexedDB.open("railmask", 1);
    request.onupgradeneeded = () => request.result.createObjectStore(TABLE);
    opened = settled(request);
  }
  return opened;
}

export async function recall(key: string): Promise<unknown> {
  return settled<unknown>((await database()).transaction(TABLE).objectStore(TABLE).get(key));
}

/** A transaction that reads and writes, during which no other tab can do either. */
export interface Table {
  get(key: string): Promise<unknown>;
  /** The values of all keys with this start. */
  under(prefix: string): Promise<unknown[]>;
  /** Stores a value; `undefined` removes it. */
  set(key: string, value: unknown): void;
}

/** Resolves once the changes are on disk: a full disk fails the transaction, not the request. */
export async function transact<T>(work: (table: Table) => T | Promise<T>): Promise<T> {
  const transaction = (await database()).transaction(TABLE, "readwrite");
  const store = transaction.objectStore(TABLE);
  const written = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? new Error("the browser's storage failed"));
  });
  const result = work({
    get: (key) => settled<unknown>(store.get(key)),
    under: (prefix) => settled<unknown[]>(store.getAll(IDBKeyRange.bound(prefix, `${prefix}\uffff`))),
    set: (key, value) => void (value === undefined ? store.delete(key) : store.put(value, key)),
  });
  // Work that only writes is committed at once, so that it lands even as the tab closes.
  if (!(result instanceof Promise)) transaction.commit();
  return (await Promise.all([result, written]))[0];
}

export function keep(key: string, value: unknown): Promise<void> {
  return transact((table) => table.set(key, value));
}
